"""Where people work: the real commands and kubectl, behind a proxy that notes which versions they wrote."""

from pathlib import Path
from typing import Self

from aiohttp import web

from tools.chaos.checker.record import Author, Record
from tools.sandbox.cluster import Cluster
from tools.sandbox.process import Result, Sandbox, execute
from tools.sandbox.programs import program
from tools.sandbox.proxy import Proxy
from tools.sandbox.service import TAGWAKE


class Desk:
    _kubeconfig: Path

    def __init__(self, cluster: Cluster, record: Record) -> None:
        self._cluster, self._record = cluster, record

    @classmethod
    async def start(cls, sandbox: Sandbox, cluster: Cluster, record: Record) -> Self:
        self, tls = cls(cluster, record), cluster.certificates
        proxy = await Proxy.start(sandbox, cluster.url, tls.client_context(), tls.server_context())
        proxy.intercept, self._kubeconfig = self._note, cluster.write_kubeconfig(url=proxy.url)
        return self

    async def tagwake(self, *arguments: object, may_refuse: bool = False) -> Result:
        env = {"DOCKER_CONFIG": str(self._cluster.folder), "TAGWAKE_SERVER": ""}
        result = await execute(TAGWAKE, *arguments, "--kubeconfig", self._kubeconfig, env=env, check=not may_refuse)
        if "Traceback" in result.err:
            self._record.violations.append(("crash", f"tagwake {arguments[0]}: {result.err}"))
        return result

    async def undo(self, namespace: str, name: str) -> Result:
        """It fails if there is no earlier revision."""
        options = (f"--kubeconfig={self._kubeconfig}", f"--cache-dir={self._cluster.folder / 'kubectl'}")
        undo = ("rollout", "undo", f"deploy/{name}", "-n", namespace)
        return await execute(await program("kubectl"), *options, *undo, check=False)

    async def _note(self, request: web.BaseRequest) -> web.Response | None:
        if request.method != "PATCH" or "/deployments/" not in request.path:
            return None
        headers = {"Content-Type": request.content_type}
        async with self._cluster.session.patch(request.path_qs, data=await request.read(), headers=headers) as response:
            answer = await response.json()
        if response.ok:
            author = Author.UNDO if request.headers.get("User-Agent", "").startswith("kubectl") else Author.COMMAND
            self._record.by_hand[int(answer["metadata"]["resourceVersion"])] = author
        return web.json_response(answer, status=response.status)
