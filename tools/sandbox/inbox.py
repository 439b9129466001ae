"""A server on loopback that keeps what is posted to it, and answers as a test says."""

import json
import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from aiohttp import web

from tools.sandbox.process import Sandbox, free_port, until


@dataclass(frozen=True)
class Post:
    path: str  # with its query, as it was sent
    headers: Mapping[str, str]
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


class Inbox:
    def __init__(self, scheme: str) -> None:
        self.port = free_port()
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        self.attempts: list[Post] = []
        self.taken: list[Post] = []
        # Gives an answer to refuse the post with, or None to take it.
        self.refuse: Callable[[Post], Awaitable[web.Response | None]] | None = None

    @classmethod
    async def start(cls, sandbox: Sandbox, tls: ssl.SSLContext | None = None) -> Self:
        self = cls("https" if tls else "http")
        app = web.Application()
        app.router.add_post("/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        sandbox.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", self.port, ssl_context=tls).start()
        return self

    def answer(self, status: int | None, headers: Mapping[str, str] | None = None) -> None:
        async def refuse(_: Post) -> web.Response:
            return web.Response(status=status or 200, headers=headers)

        self.refuse = refuse if status else None

    async def has(self, count: int) -> list[Any]:
        await until(lambda: len(self.taken) >= count, f"{count} posts")
        return [each.json for each in self.taken]

    async def _handle(self, request: web.Request) -> web.Response:
        self.attempts.append(post := Post(request.raw_path, dict(request.headers), await request.read()))
        if self.refuse and (refusal := await self.refuse(post)) is not None:
            return refusal
        self.taken.append(post)
        return web.Response(text="ok")
