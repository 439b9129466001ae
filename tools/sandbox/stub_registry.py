"""A registry of fixed latency that holds only tags and digests, for more tags than are quick to push to a real one."""

import asyncio
import bisect
from collections import defaultdict
from typing import Self

from aiohttp import web

from tools.sandbox.process import Sandbox
from tools.sandbox.proxy import Proxy


class StubRegistry:
    """Answers HEAD for a manifest, and tag lists in pages. It lives on the caller's loop until the sandbox closes."""

    host: str

    def __init__(self) -> None:
        self.latency = 0.0
        self.asked: set[str] = set()  # the tags, as full names
        self._digests: defaultdict[str, dict[str, str]] = defaultdict(dict)

    @classmethod
    async def start(cls, sandbox: Sandbox) -> Self:
        self, server = cls(), await Proxy.start(sandbox, upstream="")
        self.host, server.intercept = server.host, self._answer
        return self

    def put(self, name: str, digest: str) -> None:
        """`name` is HOST/PATH:TAG."""
        repository, _, tag = name.rpartition(":")
        self._digests[repository][tag] = digest

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        await asyncio.sleep(self.latency)
        repository, _, tag = f"{self.host}{request.path.removeprefix('/v2')}".partition("/manifests/")
        if digest := self._digests[repository].get(tag):
            self.asked.add(f"{repository}:{tag}")
            return web.Response(headers={"Docker-Content-Digest": digest})
        if not repository.endswith("/tags/list"):
            return web.Response(status=404)
        tags, size = sorted(self._digests[repository.removesuffix("/tags/list")]), int(request.query.get("n", 1000))
        rest = tags[bisect.bisect(tags, request.query.get("last", "")) :]
        link = {"Link": f'<{request.path}?n={size}&last={rest[size - 1]}>; rel="next"'} if len(rest) > size else {}
        return web.json_response({"tags": rest[:size]}, headers=link)
