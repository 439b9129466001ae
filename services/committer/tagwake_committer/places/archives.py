"""Reads a packed chart into files, in memory, so that no name in it can lead anywhere."""

import io
import posixpath
import tarfile
import zlib

from tagwake.errors import BadInput
from tagwake_committer.places import Files
from tagwake_committer.places.tree import MAX_FILES

MAX_BYTES = 64 * 2**20


def as_text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def is_safe_path(path: str) -> bool:
    return not {"", ".", ".."} & set(path.split("/"))


def unpacked(archive: bytes) -> dict[str, str]:
    """Return a chart's regular files, by their paths from its own folder."""
    files, room = {}, MAX_BYTES
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as tar:
            for count, member in enumerate(tar):
                if (room := room - member.size) < 0 or count > MAX_FILES:
                    raise BadInput(f"a chart holds more than {MAX_BYTES // 2**20} MiB, or {MAX_FILES:,} files")
                path = posixpath.normpath(member.name).partition("/")[2]
                if member.isfile() and is_safe_path(path) and (content := tar.extractfile(member)):
                    files[path] = as_text(content.read())
    except (tarfile.TarError, zlib.error, EOFError, OSError):
        raise BadInput("a packed chart cannot be read") from None
    return files


def with_subcharts_unpacked(files: Files, depth: int = 3) -> dict[str, str]:
    """Return the files with each packed subchart as a folder, where its values and its schema can be seen."""
    found: dict[str, str] = {}
    for path, text in files.items():
        if path.endswith(".tgz") and posixpath.basename(posixpath.dirname(path)) == "charts":
            if depth == 0:
                raise BadInput("its packed charts are nested too deeply")
            inner = with_subcharts_unpacked(unpacked(as_bytes(text)), depth - 1)
            found |= {f"{path.removesuffix('.tgz')}/{name}": content for name, content in inner.items()}
        else:
            found[path] = text
        if len(found) > MAX_FILES:
            raise BadInput(f"its charts hold more than {MAX_FILES:,} files")
    return found
