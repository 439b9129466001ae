"""The rest after a round: waits until nothing is owed, or until something has gone wrong for good."""

import asyncio
import itertools
import math
import time
from collections import Counter

from tools.chaos.checker.findings import Findings
from tools.chaos.checker.record import Round
from tools.chaos.checker.verdict import judge, owed
from tools.chaos.checker.writes import lives_of
from tools.chaos.edits import edit, write_image
from tools.chaos.pushes import SKEW, Pushes
from tools.chaos.stage import PATIENCE, Stage
from tools.sandbox.objects import PAUSED, workload
from tools.sandbox.process import until

DEPLOYMENTS = "/apis/apps/v1/deployments"
_BARRIER = "default", "barrier"


class Settling:
    def __init__(self, stage: Stage, pushes: Pushes) -> None:
        self._stage, self._record, self._pushes = stage, stage.record, pushes
        self._counts = Counter[str]()  # of the rests so far
        self._barriers = (f"barrier:{number}" for number in itertools.count())
        self._received_images: set[str | None] = set()
        self._last_rest = time.time()

    async def prepare(self) -> None:
        namespace, name = _BARRIER
        barrier = workload(name, namespace, f"web={self._pushes.announced[0]}", labels={PAUSED: "true"})
        barrier["spec"]["paused"] = True
        await self._stage.cluster.create(barrier)

    async def settle(self) -> Findings:
        """The findings of the whole run so far."""
        deadline, began = time.monotonic() + PATIENCE, time.time()
        await self._stage.all_ready()
        has_passed_barrier = await self._pass_barrier(deadline)
        while True:
            found, due = await self._look()
            if not has_passed_barrier:
                due.violations.append(("lost notification", "the receiver heard of no edit after the faults"))
            if not due.violations:
                due.violations += await self._disagreements()
            if found.violations or not due.violations or time.monotonic() > deadline:
                break
            await asyncio.sleep(1)
        self._counts += due.counts
        found.counts += self._counts
        if not found.violations:
            found.violations += due.violations
        if not found.violations:
            await self._close_round(began)
            found.violations += self._record.violations
        return found

    async def _pass_barrier(self, deadline: float) -> bool:
        """Once the receiver hears of an edit made now, the leader has seen all before it, and the notifier works."""
        written = set()
        while time.monotonic() < deadline:
            written.add(image := next(self._barriers))
            await write_image(self._stage.cluster, *_BARRIER, image)
            for _ in range(10):
                await asyncio.sleep(0.2)
                self._take_mail()
                if written & self._received_images:
                    return True
        return False

    def _take_mail(self) -> None:
        receiver = self._stage.receiver
        for event in (post.json for post in receiver.taken):
            self._record.received.add(event["id"])
            self._received_images.add(event["data"].get("image"))
        receiver.taken.clear()
        receiver.attempts.clear()

    async def _look(self) -> tuple[Findings, Findings]:
        """History is read first, so that it tells of nothing that the watch has yet to show."""
        outcomes = await self._stage.history(since=self._last_rest - 2 * SKEW)
        await self._catch_up()
        self._record.hear(outcomes or [])
        self._take_mail()
        lives = lives_of(self._record)
        found, due = judge(self._record, lives), owed(self._record, lives)
        if outcomes is None:
            due.violations.append(("lost outcome", "history does not answer"))
        return found, due

    async def _catch_up(self) -> None:
        """Writes reach the watch in order, so it has seen them all once it shows one more."""
        version = int((await edit(self._stage.cluster, *_BARRIER))["metadata"]["resourceVersion"])
        await until(lambda: self._record.version >= version, "the checker's own watch", PATIENCE)

    async def _disagreements(self) -> list[tuple[str, str]]:
        stored = {key.partition("/")[2]: value for key, value in await self._stage.read("triggers")}
        entries = {key: value for key, value in stored.items() if value}
        following = {key for key, state in self._record.live.items() if state.follows}
        wrong = entries.keys() ^ following
        for freeze in (each for each in self._record.freezes if each.until == math.inf):
            frozen = (key for key in entries if key.startswith(f"{freeze.namespace}/"))
            wrong |= {key for key in frozen if freeze.reason.encode() not in entries[key]}
        if wrong:
            return [("lost update", f"{key}: the triggers topic and the cluster disagree") for key in wrong]
        if not await self._stage.reactors_have_read():
            return [("lost update", "the reactors have not read the triggers topic")]
        return []

    async def _close_round(self, began: float) -> None:
        await self._pushes.audit()
        start = self._record.version
        await self._catch_up()
        for freeze in (each for each in self._record.freezes if each.until == math.inf):
            freeze.known_from = min(freeze.known_from, self._record.version)
        self._record.rounds.append(Round(start))
        self._last_rest = began
