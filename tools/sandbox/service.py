"""A tagwake service as its own process."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tools.sandbox.cluster import Json
from tools.sandbox.process import Process, Sandbox, answers, free_port

TAGWAKE = Path(sys.executable).with_name("tagwake")
TOKEN = "sandbox-token"
HOOK_SECRET = "sandbox-hook-secret"
IN_MEMORY = {"TAGWAKE_IN_MEMORY": "true"}  # not the flag, which the last release would refuse
AS_HOOK = {"Authorization": f"Bearer {HOOK_SECRET}"}


class Endpoint:
    """The HTTP side of a service."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self.session = session
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"

    async def is_ready(self) -> bool:
        return await answers(f"{self.url}/readyz")

    async def announce(self, name: str, digest: str, time: str | None = None) -> str:
        """Returns the image that the tag's followers should get."""
        event: Json = {"name": name, "image": f"{name.rpartition(':')[0]}@{digest}", "time": time}
        async with self.session.post(f"{self.url}/v1/images", json=event) as response:
            response.raise_for_status()
        return f"{name}@{digest}"

    async def metric(self, name: str, **labels: str) -> float:
        async with self.session.get(f"{self.url}/metrics") as response:
            families = text_string_to_metric_families(await response.text())
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


async def client_session(sandbox: Sandbox) -> aiohttp.ClientSession:
    # A request would be lost on a connection that the service is just closing, as it does after 10 idle seconds.
    connector, headers = aiohttp.TCPConnector(keepalive_timeout=5), {"Authorization": f"Bearer {TOKEN}"}
    session = aiohttp.ClientSession(connector=connector, headers=headers, timeout=aiohttp.ClientTimeout(20))
    return await sandbox.enter_async_context(session)


class Service(Endpoint):
    process: Process

    @classmethod
    async def start(
        cls,
        sandbox: Sandbox,
        command: str,
        kubeconfig: Path | None,
        *flags: object,
        env: Mapping[str, str] | None = None,
        program: Sequence[object] = (TAGWAKE,),
    ) -> Self:
        self = cls(await client_session(sandbox))
        env = {
            "TAGWAKE_TOKEN": TOKEN,
            "TAGWAKE_HOOK_SECRET": HOOK_SECRET,
            # These keep the user's own logins, credential helpers and state out of the sandbox.
            "DOCKER_CONFIG": str(sandbox.folder),
            "XDG_STATE_HOME": str(sandbox.subfolder("state")),
            **(env or {}),
        }
        options = (*(("--kubeconfig", kubeconfig) if kubeconfig else ()), "--listen", self.address, *flags)
        self.process = sandbox.spawn(command, *program, command, *options, env=env)
        sandbox.push(self._show_log_on_failure)
        await self.ready()
        return self

    def _show_log_on_failure(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception):
            print(
                f"--- the end of the log of {self.process.log.stem}\n{self.process.output()[-3000:]}", file=sys.stderr
            )

    async def ready(self) -> None:
        await self.process.wait_for(self.is_ready)
