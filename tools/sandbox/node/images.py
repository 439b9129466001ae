"""Images that really run: busybox and a shell script, in the node's registry."""

import functools
import gzip
import io
import json
import platform
import secrets
import tarfile
from dataclasses import dataclass

from tools.sandbox.cluster import Json
from tools.sandbox.node.needs import busybox
from tools.sandbox.registry import Registry, digest_of

_OCI = "application/vnd.oci.image"
_ELF_MACHINES = {"amd64": 62, "arm64": 183}
NATIVE, FOREIGN = ("arm64", "amd64") if platform.machine() == "aarch64" else ("amd64", "arm64")


@dataclass(frozen=True)
class Release:
    """What an image runs, and how it is pushed."""

    script: str = ""
    program: str = "/bin/sh"
    user: str = "1000"
    architecture: str = NATIVE
    in_index: bool = False
    digest_deleted: bool = False  # the registry still answers for the tag, but nothing can pull the digest


class ReleaseRegistry(Registry):
    async def push_release(self, path: str, tag: str, release: Release) -> str:
        """Returns the image, with its tag and a digest that is new each time."""
        target = {"os": "linux", "architecture": release.architecture}
        unpacked_digest, layer = _layer(release.architecture)
        run = {"Entrypoint": [release.program, "-c", release.script], "User": release.user, "Env": ["PATH=/bin"]}
        rootfs = {"type": "layers", "diff_ids": [unpacked_digest]}
        config = json.dumps({**target, "author": secrets.token_hex(), "config": run, "rootfs": rootfs}).encode()
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_OCI}.manifest.v1+json",
            "config": await self._put_blob(path, "config.v1+json", config),
            "layers": [await self._put_blob(path, "layer.v1.tar+gzip", layer)],
        }
        if release.in_index:
            body = json.dumps(manifest).encode()
            await self.put_manifest(path, digest_of(body), manifest)
            child = _descriptor("manifest.v1+json", body) | {"platform": target}
            manifest = {"schemaVersion": 2, "mediaType": f"{_OCI}.index.v1+json", "manifests": [child]}
        digest = await self.put_manifest(path, tag, manifest)
        if release.digest_deleted:
            await self.delete(path, digest)
        return f"{self.host}/{path}:{tag}@{digest}"

    async def _put_blob(self, path: str, kind: str, content: bytes) -> Json:
        url = f"{self.url}/v2/{path}/blobs/uploads/?digest={digest_of(content)}"
        (await self._session.post(url, data=io.BytesIO(content))).release()
        return _descriptor(kind, content)


def _descriptor(kind: str, content: bytes) -> Json:
    return {"mediaType": f"{_OCI}.{kind}", "digest": digest_of(content), "size": len(content)}


@functools.cache
def _layer(architecture: str) -> tuple[str, bytes]:
    """The digest of a tar file with busybox in it, and that file compressed."""
    program = bytearray(busybox().read_bytes())
    program[18] = _ELF_MACHINES[architecture]  # all that the kernel reads before it refuses a foreign program
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:

        def add(name: str, kind: bytes, mode: int = 0o755, content: bytes = b"", link: str = "") -> None:
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode, entry.size, entry.linkname = kind, mode, len(content), link
            tar.addfile(entry, io.BytesIO(content))

        add("tmp", tarfile.DIRTYPE, mode=0o1777)
        add("bin", tarfile.DIRTYPE)
        add("bin/busybox", tarfile.REGTYPE, content=bytes(program))
        for name in ("dd", "sh", "sleep", "test", "touch", "wc"):
            add(f"bin/{name}", tarfile.SYMTYPE, link="busybox")
    return digest_of(archive.getvalue()), gzip.compress(archive.getvalue(), 1, mtime=0)
