"""The real cosign with a key of its own, kept from the public Sigstore services that its defaults contact."""

from pathlib import Path
from typing import Self

from aiohttp import web

from tools.sandbox.process import Sandbox, execute
from tools.sandbox.programs import SandboxError, program
from tools.sandbox.proxy import Proxy

_OFFLINE = ("--yes", "--use-signing-config=false", "--tlog-upload=false", "--oidc-disable-ambient-providers")


class Cosign:
    """Images are HOST/PATH@DIGEST, on loopback. `version` is 2 or 3: the cosign whose format is written."""

    def __init__(self, folder: Path, outside: Proxy) -> None:
        self._folder, self._outside = folder, outside
        self.private_key, self.public_key = folder / "cosign.key", folder / "cosign.pub"

    @classmethod
    async def start(cls, sandbox: Sandbox, pem: bytes | None = None) -> Self:
        """With a new key, or with this private one."""
        self = cls(sandbox.subfolder("cosign"), await Proxy.start(sandbox, upstream=""))
        self._outside.intercept = _refuse
        if pem:
            (self._folder / "own.pem").write_bytes(pem)
            await self._run("import-key-pair", "--key", "own.pem", "--output-key-prefix", "cosign")
        else:
            await self._run("generate-key-pair")
        return self

    async def sign(self, image: str, version: int = 3, repository: str = "") -> None:
        await self._run("sign", *self._flags(version), image, repository=repository)

    async def attest(self, image: str, version: int = 3) -> None:
        (self._folder / "predicate.json").write_text('{"tests": "passed"}')
        await self._run("attest", *self._flags(version), "--predicate", "predicate.json", image)

    def _flags(self, version: int) -> tuple[object, ...]:
        return *_OFFLINE, "--key", self.private_key, f"--new-bundle-format={str(version == 3).lower()}"

    async def _run(self, *arguments: object, repository: str = "") -> None:
        # Go sends all but loopback through the proxy, which refuses.
        env = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), self._outside.url)
        env |= dict.fromkeys(("NO_PROXY", "no_proxy", "COSIGN_PASSWORD"), "")
        env |= dict.fromkeys(("HOME", "DOCKER_CONFIG"), str(self._folder)) | {"COSIGN_REPOSITORY": repository}
        await execute(await program("cosign"), *arguments, env=env, cwd=self._folder)
        if self._outside.requests:
            raise SandboxError(f"cosign {arguments[0]} tried to leave this machine: {self._outside.requests}")


async def _refuse(_request: web.BaseRequest) -> web.Response:
    return web.Response(status=403)
