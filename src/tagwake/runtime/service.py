"""Runs services until a signal, or until any of their tasks dies: nothing stays up doing nothing.

`serve` starts the services, and then the listener. On SIGTERM or SIGINT the listener closes first, and then each
service is cancelled and drains. A process that has not ended twenty seconds later exits anyway.
"""

import asyncio
import contextlib
import os
import signal
import ssl
from collections.abc import Coroutine, Sequence
from typing import Any, Protocol

import structlog
from aiohttp import web

from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.runtime.http import host_and_port, listening
from tagwake.runtime.loop import measure_lag

STOP_SECONDS = 20

log = structlog.get_logger()


class Service(Protocol):
    """Something that `serve` can run: the indexer, the reactor, the notifier or the webhook."""

    def routes(self) -> Sequence[web.RouteDef]: ...

    def ready(self) -> bool: ...

    async def run(self) -> None:
        """Run until it is cancelled, then drains."""


async def together(*jobs: Coroutine[Any, Any, object]) -> None:
    """Run the jobs until all are done or one fails.

    Not a TaskGroup, which carries on without a task that a library's stray CancelledError has ended.
    """
    tasks = pending = {asyncio.create_task(job) for job in jobs}
    try:
        while pending:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                if task.cancelled():
                    raise RuntimeError(f"{task} was cancelled from within")
                task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def until_first(*jobs: Coroutine[Any, Any, object]) -> None:
    """Run the jobs until one is done or fails."""
    tasks = {asyncio.create_task(job) for job in jobs}
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def serve(services: Sequence[Service], address: tuple[str, int], tls: ssl.SSLContext | None = None) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    routes = [route for service in services for route in service.routes()]
    work = asyncio.create_task(together(measure_lag(SYSTEM_CLOCK), *(service.run() for service in services)))
    work.add_done_callback(lambda _: stop.set())
    try:
        # The listener closes first, so that every event it accepted is there for the services to drain.
        async with listening(address, routes, lambda: all(service.ready() for service in services), tls):
            log.info("listening", address=host_and_port(*address))
            await stop.wait()
            log.info("stopping")
            asyncio.get_running_loop().call_later(STOP_SECONDS, _give_up)
    finally:
        work.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await work


def _give_up() -> None:
    log.error("did not stop in time", seconds=STOP_SECONDS)
    os._exit(2)
