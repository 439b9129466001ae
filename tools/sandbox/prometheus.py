"""A real Prometheus, and the small server that it scrapes in place of the pods, which run no program."""

import json
from typing import Self

import aiohttp
from aiohttp import web

from tools.sandbox.kubelet import Kubelet
from tools.sandbox.objects import images_of
from tools.sandbox.process import Process, Sandbox, answers, free_port
from tools.sandbox.programs import program
from tools.sandbox.proxy import Proxy

_REQUESTS_A_SECOND = 10
_ERRORS = 'rate(http_requests_total{code=~"5.."}[2s])'
_RULES = {
    "groups": [
        {"name": "shop", "rules": [{"alert": "HighErrorRate", "expr": f"sum by (namespace, pod) ({_ERRORS}) > 0"}]}
    ]
}

# As in the manual, with seconds in place of minutes.
CHECKS = """\
error-rate:
  query: |
    (sum(rate(http_requests_total{namespace="$namespace",pod=~"$pods",code=~"5.."}[2s])) or vector(0))
    / sum(rate(http_requests_total{namespace="$namespace",pod=~"$pods"}[2s]))
  below: 0.01
  interval: 1s
alerts:
  interval: 1s
"""


class Prometheus:
    """Each running pod serves ten requests a second. It answers 500 if its digest is among `erroring`."""

    process: Process

    def __init__(self, sandbox: Sandbox, kubelet: Kubelet) -> None:
        self._kubelet, self._folder = kubelet, sandbox.subfolder("prometheus")
        self.url, self.checks = f"http://127.0.0.1:{free_port()}", self._folder / "checks.yaml"
        self.erroring: set[str] = set()

    @classmethod
    async def start(cls, sandbox: Sandbox, kubelet: Kubelet) -> Self:
        self, pods = cls(sandbox, kubelet), await Proxy.start(sandbox, upstream="")
        pods.intercept, folder = self._metrics, self._folder
        config = {
            "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
            "rule_files": [str(folder / "rules.json")],
            "scrape_configs": [{"job_name": "pods", "static_configs": [{"targets": [pods.host]}]}],
        }
        for name, text in (
            ("config.json", json.dumps(config)),
            ("rules.json", json.dumps(_RULES)),
            ("checks.yaml", CHECKS),
        ):
            (folder / name).write_text(text)
        self.process = sandbox.spawn(
            "prometheus",
            await program("prometheus"),
            *(f"--config.file={folder / 'config.json'}", f"--storage.tsdb.path={folder / 'data'}"),
            f"--web.listen-address={self.url.removeprefix('http://')}",
        )
        await self.ready()
        return self

    @property
    def flags(self) -> tuple[str, ...]:
        return "--prometheus", self.url, "--checks", str(self.checks)

    async def ready(self) -> None:
        """Waits for its first scrape, which comes some seconds after its start."""
        await self.process.wait_for(lambda: answers(f"{self.url}/-/ready"))
        await self.process.wait_for(self._has_scraped)

    async def _has_scraped(self) -> bool:
        async with aiohttp.request("GET", f"{self.url}/api/v1/query?query=up") as response:
            return bool((await response.json())["data"]["result"])

    async def _metrics(self, _request: web.BaseRequest) -> web.Response:
        lines = []
        for pod, age in self._kubelet.running():
            code = 500 if any(image.partition("@")[2] in self.erroring for image in images_of(pod)) else 200
            labels = 'namespace="{namespace}",pod="{name}"'.format(**pod["metadata"])
            lines.append(f'http_requests_total{{{labels},code="{code}"}} {age * _REQUESTS_A_SECOND:.0f}\n')
        response = web.Response(text="".join(lines))
        response.force_close()  # an open connection would look like a task that a test has leaked
        return response
