"""Hundreds of cheap Deployments with no rules and no pods, under a stream of edits, pauses and deletions."""

import asyncio
import contextlib
import itertools
import random
from collections import Counter, defaultdict

from tools.chaos.edits import edit, write_image
from tools.chaos.pushes import Pushes
from tools.sandbox.cluster import Cluster, in_parallel
from tools.sandbox.objects import FOLLOW, PAUSED, workload

NAMESPACE = "crowd"
_EDITS = ("pause", "resume", "resume", "rule", "unfollow", "image", "scale", "again")


class Crowd:
    def __init__(self, cluster: Cluster, pushes: Pushes, counts: Counter[str], seed: int, size: int) -> None:
        self._cluster, self._pushes, self._counts = cluster, pushes, counts
        self._pushing, self._editing = random.Random(f"push {seed}"), random.Random(f"edit {seed}")
        self._numbers = itertools.count(1)
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.names = [f"web-{number}" for number in range(size)]
        self.tags = [pushes.new_tag(is_polled=number >= 12) for number in range(20)]

    async def populate(self) -> None:
        await self._cluster.create_namespace(NAMESPACE)
        await in_parallel(map(self._create, self.names))
        await in_parallel(map(self._pushes.push, self.tags))

    async def push(self) -> None:
        await self._pushes.push(self._pushing.choice(self.tags))

    async def edit(self) -> None:
        name, action = self._editing.choice(self.names), self._editing.choice(_EDITS)
        self._counts["edits"] += 1
        if action == "again":
            await self.replace(name, name)
            return
        async with self._locks[name]:
            if name in self.names:
                await self._edit(name, action)

    async def replace(self, name: str, by: str) -> None:
        async with self._locks[name]:
            if name in self.names:
                self.names[self.names.index(name)] = by
                async with self._locks[by] if by != name else contextlib.nullcontext():
                    await self._cluster.delete(workload(name, NAMESPACE))
                    await self._create(by)

    def new_name(self) -> str:
        return f"new-{next(self._numbers)}"

    async def _create(self, name: str) -> None:
        thing = workload(name, NAMESPACE, self._follow(), {"web": "placeholder", "side": "placeholder"})
        thing["spec"]["paused"] = True  # Kubernetes' own pause, so that its controller makes no ReplicaSet
        await self._cluster.create(thing)

    async def _edit(self, name: str, action: str) -> None:
        where = self._cluster, NAMESPACE, name
        match action:
            case "pause" | "resume":
                await edit(*where, labels={PAUSED: "true" if action == "pause" else None})
            case "rule" | "unfollow":
                await edit(*where, annotations={FOLLOW: self._follow() if action == "rule" else None})
            case "scale":
                await edit(*where, spec={"replicas": self._editing.randrange(9)})
            case "image":
                await write_image(*where, "placeholder")

    def _follow(self) -> str:
        containers = ("web", "side") if self._editing.random() < 0.3 else ("web",)
        return "\n".join(f"{container}={self._editing.choice(self.tags)}" for container in containers)
