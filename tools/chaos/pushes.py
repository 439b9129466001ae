"""Pushes. Some tags are announced; the others are polled, and half of their pushes also send a hook."""

import asyncio
import contextlib
import itertools
import json
import random
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from datetime import UTC, datetime

import aiohttp

from tools.chaos.stage import PATIENCE, Stage
from tools.sandbox.cluster import Json
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import digest
from tools.sandbox.process import until
from tools.sandbox.registry import digest_of
from tools.sandbox.service import AS_HOOK

SKEW = 3  # how many seconds a clock may be off, either way
_APART = 2 * SKEW + 1
_REPOSITORY = "chaos/app"


class Pushes:
    def __init__(self, stage: Stage, counts: Counter[str]) -> None:
        self._stage, self._counts = stage, counts
        self._numbers = itertools.count(1)
        self.tags: list[str] = []
        self.announced: list[str] = []
        self.events: dict[str, list[Json]] = defaultdict(list)  # of the announced tags, oldest first
        self.locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._delivered: dict[str, float] = defaultdict(float)
        self._acknowledged: list[str] = []

    def new_tag(self, *, is_polled: bool) -> str:
        # The services may contact only the sandbox's registry, so nobody ever looks the other name up.
        tag = f"{self._stage.registry.host if is_polled else 'registry.example'}/{_REPOSITORY}:{len(self.tags)}"
        self.tags.append(tag)
        self.announced += [] if is_polled else [tag]
        return tag

    async def push(self, tag: str, behaviour: Behaviour = Behaviour.READY) -> None:
        async with self.locks[tag]:
            await self._keep_apart(tag)
            self._counts["pushes"] += 1
            self._counts["bad pushes"] += behaviour is not Behaviour.READY
            await (self._announce if tag in self.announced else self._upload)(tag, next(self._numbers), behaviour)
            self._delivered[tag] = time.time()

    @contextlib.asynccontextmanager
    async def stopped(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            for tag in self.tags:
                await stack.enter_async_context(self.locks[tag])
            yield

    async def deliver(self, path: str, body: Json) -> None:
        """To any indexer, again and again until one accepts it, as a registry would."""
        indexers = itertools.cycle(random.sample(self._stage.indexers, len(self._stage.indexers)))

        async def accepted() -> bool:
            indexer, headers = next(indexers), AS_HOOK if path.startswith("/hooks/") else None
            with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                async with (
                    asyncio.timeout(2),
                    indexer.session.post(indexer.url + path, json=body, headers=headers) as response,
                ):
                    return response.status == 200
            return False

        await until(accepted, f"an indexer to accept {body}", PATIENCE, every=0.2)

    async def audit(self) -> None:
        """Whatever was answered 2xx must be on the topic."""
        acknowledged, self._acknowledged = self._acknowledged, []
        stored = b"".join(record.value for record in await self._stage.read("images"))
        self._counts["events answered 2xx, looked for on the topic"] += len(acknowledged)
        self._stage.record.violations += [("lost hook", each) for each in acknowledged if each.encode() not in stored]

    def forget_acknowledged(self) -> None:
        """For when the log has not kept its data."""
        self._acknowledged.clear()

    async def _keep_apart(self, tag: str) -> None:
        """Promise 3 holds while the indexers' clocks agree more closely than pushes follow each other."""
        last = self._delivered[tag]
        if any(skew.is_indexer for skew in self._stage.record.skews_during(last, time.time())):
            await asyncio.sleep(last + _APART - time.time())

    async def _announce(self, tag: str, number: int, behaviour: Behaviour) -> None:
        self._note(tag, new := digest(number), behaviour)
        event = {"version": 1, "kind": "DockerImage", "name": tag, "image": f"{tag.rpartition(':')[0]}@{new}"}
        self.events[tag].append(event | {"time": datetime.now(UTC).isoformat()})
        await self.deliver("/v1/images", self.events[tag][-1])
        self._acknowledged.append(new)

    async def _upload(self, tag: str, number: int, behaviour: Behaviour) -> None:
        registry, name = self._stage.registry, tag.rpartition(":")[2]
        manifest = await registry.build(_REPOSITORY, str(number))
        self._note(tag, new := digest_of(json.dumps(manifest).encode()), behaviour)
        await registry.put_manifest(_REPOSITORY, name, manifest)
        if number % 2:  # the other half is left to the poller
            target = {"repository": _REPOSITORY, "tag": name, "digest": new}
            hook = {"action": "push", "target": target, "request": {"host": registry.host}}
            await self.deliver("/hooks/acr", hook | {"timestamp": datetime.now(UTC).isoformat()})

    def _note(self, tag: str, new: str, behaviour: Behaviour) -> None:
        self._stage.kubelet.behave(new, behaviour)
        self._stage.record.push(f"{tag}@{new}", time.time(), is_bad=behaviour is not Behaviour.READY)
