"""Real OCI registries, and a way to push small images to them."""

import hashlib
import json
import secrets
from typing import Self

import aiohttp
from yarl import URL

from tools.sandbox.cluster import Json
from tools.sandbox.process import Process, Sandbox, answers, free_port
from tools.sandbox.programs import debian_program, program

_OCI = "application/vnd.oci.image"
USER, PASSWORD = "ci", "open-sesame"
_PASSWORD_HASH = "$2y$05$V4O6WThluBr42t1mCmSoBuADUoy0l/460AIzCZQtr8Plh44TF46iS"  # bcrypt


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Registry:
    process: Process
    _session: aiohttp.ClientSession

    def __init__(self) -> None:
        self.host = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.host}"

    @classmethod
    async def start(cls, sandbox: Sandbox) -> Self:
        self = cls()
        self.process = sandbox.spawn("registry", await program("crane"), "registry", "serve", "--address", self.host)
        return await self._connect(sandbox, {})

    @classmethod
    async def start_distribution(cls, sandbox: Sandbox, hook: str, secret: str) -> Self:
        """Debian's docker-registry, with a password and its own notifications."""
        self, folder = cls(), sandbox.subfolder("distribution")
        (folder / "htpasswd").write_text(f"{USER}:{_PASSWORD_HASH}\n")
        endpoint = {
            "name": "tagwake",
            "url": hook,
            "timeout": "10s",
            "headers": {"Authorization": [f"Bearer {secret}"]},
        }
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
            "http": {"addr": self.host},
            "auth": {"htpasswd": {"realm": "sandbox", "path": str(folder / "htpasswd")}},
            "notifications": {"endpoints": [endpoint]},
        }
        (folder / "config.yml").write_text(json.dumps(config))
        self.process = sandbox.spawn("distribution", debian_program("docker-registry"), "serve", folder / "config.yml")
        return await self._connect(sandbox, {"Authorization": aiohttp.encode_basic_auth(USER, PASSWORD)})

    async def _connect(self, sandbox: Sandbox, headers: dict[str, str]) -> Self:
        self._session = await sandbox.enter_async_context(aiohttp.ClientSession(headers=headers, raise_for_status=True))
        await self.process.wait_for(lambda: answers(f"{self.url}/v2/", headers=headers))
        return self

    async def push(
        self, path: str, tag: str, content: str | None = None, created: str | None = None, revision: str = ""
    ) -> str:
        """An image with no layers. The same content gives the same digest."""
        return await self.put_manifest(path, tag, await self.build(path, content, created, revision))

    async def push_index(self, path: str, tag: str, created: str | None = None) -> str:
        children = []
        for architecture in ("amd64", "arm64"):
            child = await self.build(path, created=created)
            body = json.dumps(child).encode()
            await self.put_manifest(path, digest_of(body), child)
            platform = {"os": "linux", "architecture": architecture}
            children.append({**_descriptor(child["mediaType"], body), "platform": platform})
        index = {"schemaVersion": 2, "mediaType": f"{_OCI}.index.v1+json", "manifests": children}
        return await self.put_manifest(path, tag, index)

    async def build(
        self, path: str, content: str | None = None, created: str | None = None, revision: str = ""
    ) -> Json:
        fields: Json = {"os": "linux", "architecture": "amd64", "author": content or secrets.token_hex()}
        if revision:
            fields["config"] = {"Labels": {"org.opencontainers.image.revision": revision}}
        config = json.dumps(fields | ({"created": created} if created else {})).encode()
        async with self._session.post(f"{self.url}/v2/{path}/blobs/uploads/") as started:
            upload = URL(self.url).join(URL(started.headers["Location"])).update_query(digest=digest_of(config))
        (await self._session.put(upload, data=config)).release()
        described = _descriptor(f"{_OCI}.config.v1+json", config)
        return {"schemaVersion": 2, "mediaType": f"{_OCI}.manifest.v1+json", "config": described, "layers": []}

    async def put_manifest(self, path: str, tag: str, manifest: Json) -> str:
        body, headers = json.dumps(manifest).encode(), {"Content-Type": manifest["mediaType"]}
        (await self._session.put(f"{self.url}/v2/{path}/manifests/{tag}", data=body, headers=headers)).release()
        return digest_of(body)

    async def manifest(self, path: str, reference: str) -> Json:
        async with self._session.get(f"{self.url}/v2/{path}/manifests/{reference}") as response:
            manifest: Json = await response.json(content_type=None)
        return manifest

    async def delete(self, path: str, tag: str) -> None:
        (await self._session.delete(f"{self.url}/v2/{path}/manifests/{tag}")).release()


def _descriptor(media_type: str, content: bytes) -> Json:
    return {"mediaType": media_type, "digest": digest_of(content), "size": len(content)}
