"""Where `tagwake run` keeps its state when no flag says: a folder for each cluster, and in it one for each scope."""

import hashlib
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tagwake.errors import TagwakeError
from tagwake.model.cluster import ClusterId
from tagwake.topics.sqlite.folder import locked
from tagwake.topics.sqlite.room import SPARE_FILE

_WAY_OUT = "name a folder with --data-dir or XDG_STATE_HOME, or keep nothing across restarts with --in-memory"
_NAMESPACES = "namespaces"  # a file with the folder's scope, which is empty for all


def state_folder(cluster: ClusterId, server: str, namespaces: Collection[str]) -> Path:
    """Make the folder for this cluster and these namespaces, and return it.

    Runs with different `-n` get different folders, since each would delete what the other watches.
    """
    home = _state_home() / "tagwake"
    # One CA may sign for many clusters. A folder of this name stays in use when the uid becomes readable.
    of_cluster = home / _short_hash(server)
    scope = ",".join(sorted(namespaces))
    try:
        if cluster.uid and not of_cluster.exists():
            of_cluster = home / cluster.uid.replace(os.sep, "-")
        folder = of_cluster / (_short_hash(scope) if scope else "all")
        if not folder.exists():
            _take_over(folder, namespaces)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(OSError):  # a full disk must not stop the start
            _note_scope(folder, scope)
    except OSError as error:
        raise TagwakeError(f"cannot keep state in {of_cluster} ({error.strerror or error}); {_WAY_OUT}") from None
    return folder


def _note_scope(folder: Path, scope: str) -> None:
    draft = folder / f"{_NAMESPACES}.new"
    draft.write_text(scope)
    draft.replace(folder / _NAMESPACES)


def _take_over(folder: Path, namespaces: Collection[str]) -> None:
    """Start from the last idle folder that shares a namespace, so that a change of `-n` loses nothing.

    One that has other namespaces too is copied, since this run deletes what it does not watch.
    """
    for file in sorted(folder.parent.glob(f"*/{_NAMESPACES}"), key=os.path.getmtime, reverse=True):
        theirs = set(filter(None, file.read_text().split(",")))
        if not (theirs and namespaces and theirs.isdisjoint(namespaces)):
            with suppress(BlockingIOError), locked(file.parent):
                source = file.parent
                if namespaces and not (theirs and theirs.issubset(namespaces)):
                    left_out = shutil.ignore_patterns(_NAMESPACES, SPARE_FILE)
                    shutil.rmtree(source := folder.with_suffix(".new"), ignore_errors=True)
                    shutil.copytree(file.parent, source, ignore=left_out)
                source.rename(folder)
                return


def _state_home() -> Path:
    if (given := Path(os.environ.get("XDG_STATE_HOME", ""))).is_absolute():  # the standard ignores any other
        return given
    try:
        return Path.home() / ".local/state"
    except RuntimeError:
        raise TagwakeError(f"this user has no home to keep state in; {_WAY_OUT}") from None


def _short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
