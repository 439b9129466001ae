"""What the parts on the real API server share: contenders that take turns, and the watch that times them."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

from tools.bench.contenders import Stopwatch
from tools.sandbox.cluster import Cluster
from tools.sandbox.objects import digest

T = TypeVar("T")


def fresh_digest() -> str:
    return digest(secrets.token_hex())


def rotated(contenders: Sequence[T], turn: int) -> list[T]:
    turn %= len(contenders)
    return [*contenders[turn:], *contenders[:turn]]


@contextlib.asynccontextmanager
async def stopwatch(cluster: Cluster) -> AsyncIterator[Stopwatch]:
    listed = await cluster.request("GET", "/apis/apps/v1/deployments?limit=1")
    watch = Stopwatch(cluster)
    try:
        async with asyncio.TaskGroup() as group:
            task = group.create_task(watch.run(listed["metadata"]["resourceVersion"]))
            yield watch
            task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None  # so that callers can tell a timeout from a failure
