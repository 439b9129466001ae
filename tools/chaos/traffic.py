"""All that goes on while the faults do. The seed fixes the choices, and not the timing."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable

from tools.chaos.crowd import Crowd
from tools.chaos.fleet import Fleet
from tools.chaos.pushes import Pushes
from tools.chaos.stage import Stage


class Traffic:
    def __init__(self, stage: Stage, seed: int, workloads: int, apps: int) -> None:
        self.counts = Counter[str]()
        self.pushes = Pushes(stage, self.counts)
        self.crowd = Crowd(stage.cluster, self.pushes, self.counts, seed, workloads)
        self.fleet = Fleet(stage, self.pushes, self.counts, seed, apps)

    async def populate(self) -> None:
        await asyncio.gather(self.crowd.populate(), self.fleet.populate())

    async def run(self, stop: asyncio.Event) -> None:
        async def every(seconds: float, act: Callable[[], Awaitable[None]]) -> None:
            while not stop.is_set():
                await act()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), seconds)

        await self.fleet.close_gates()
        await asyncio.gather(
            every(2, self.crowd.push),
            every(0.25, self.crowd.edit),
            every(3, self.fleet.push),
            every(2.5, self.fleet.act),
            every(5, self.fleet.command),
            self.fleet.move_the_freeze(stop),
        )
