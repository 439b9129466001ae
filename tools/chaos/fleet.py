"""Dozens of Deployments with pods and rollout rules, their good and bad pushes, and what people do to them.

Each app is one tag, with three workloads in `dev` and three in each region. A round begins with `close_gates` and ends
with `open_gates`. One region is frozen in each round, and stays so until some time in the next.
"""

import asyncio
import contextlib
import itertools
import json
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from tools.chaos.checker.record import Freeze
from tools.chaos.checker.states import ROLLOUT, VERDICT, State, fingerprint
from tools.chaos.edits import edit, write_image
from tools.chaos.pushes import Pushes
from tools.chaos.stage import PATIENCE, Stage
from tools.sandbox.cluster import Json, in_parallel
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import PAUSED, workload
from tools.sandbox.process import until

T = TypeVar("T")
_REGIONS = ("eu", "us")
_ROLLS_BACK = {"onFailure": "rollback", "deadline": "4s", "soak": "0"}
_BEHAVIOURS = (*[Behaviour.READY] * 4, Behaviour.CRASH_LOOPING, Behaviour.CANNOT_PULL)
_LAST_SECONDS = 4  # of a freeze that is left to run out


def _workloads(app: int) -> Iterator[tuple[str, str, Json]]:
    yield "dev", f"canary-{app}", _ROLLS_BACK | {"soak": "1s"}
    yield "dev", f"stays-{app}", {"onFailure": "stay", "soak": "0"}
    yield "dev", f"aged-{app}", _ROLLS_BACK | {"minAge": "6s"}
    for region in _REGIONS:
        yield region, f"after-{app}", _ROLLS_BACK | {"after": f"dev/deploy/canary-{app}"}
        yield region, f"approved-{app}", _ROLLS_BACK | {"approval": "required"}
        yield region, f"window-{app}", _ROLLS_BACK | {"windows": _window(opens_in=-1)}


def _window(opens_in: int) -> str:
    """For six hours, from that many turns of the minute on."""
    opens = datetime.now(UTC) + timedelta(minutes=opens_in)
    return f"{opens:%H:%M}-{opens + timedelta(hours=6):%H:%M}"


def _decks(choose: random.Random, cards: Sequence[T]) -> Iterator[T]:
    while True:
        yield from choose.sample(cards, len(cards))


class Fleet:
    def __init__(self, stage: Stage, pushes: Pushes, counts: Counter[str], seed: int, apps: int) -> None:
        self._stage, self._record, self._pushes, self._counts = stage, stage.record, pushes, counts
        self._pushing, self._acting = random.Random(f"fleet push {seed}"), random.Random(f"fleet act {seed}")
        self._commanding, self._timing = random.Random(f"fleet command {seed}"), random.Random(f"freeze {seed}")
        self._tags = [pushes.new_tag(is_polled=bool(app % 2)) for app in range(apps)]
        self._behaviours = _decks(self._pushing, _BEHAVIOURS)
        self._next_tags, self._regions = _decks(self._pushing, self._tags), itertools.cycle(_REGIONS)
        self._acts = _decks(self._acting, (*[self._undo, self._apply_bare_tag] * 2, self._pause))
        commands = (self._approve, self._approve_now, self._reject, self._lift_rejection)
        self._commands = _decks(self._commanding, commands)

    @property
    def _states(self) -> list[State]:
        return sorted((each for each in self._record.live.values() if each.rules is not None), key=lambda s: s.key)

    async def populate(self) -> None:
        """They start pinned and healthy, so that each has a way back and none gets a first pin, which no gate holds."""

        def are_recorded() -> bool:
            firsts = [(self._record.timelines[each.uid][0], each) for each in self._states]
            return len(firsts) == len(things) and all(now.is_complete and now.notes != was.notes for was, now in firsts)

        await in_parallel(map(self._stage.cluster.create_namespace, ("dev", *_REGIONS)))
        await in_parallel(map(self._pushes.push, self._tags))
        newest = self._record.newest
        things = [
            workload(name, ns, f"web={tag}", {"web": newest[tag]}, annotations={ROLLOUT: json.dumps(rules)})
            for app, tag in enumerate(self._tags)
            for ns, name, rules in _workloads(app)
        ]
        await in_parallel(map(self._stage.cluster.create, things))
        await self._freeze()
        await until(are_recorded, "the first rollouts to be recorded as healthy", PATIENCE, every=0.2)
        await self._pushes.push(self._tags[0], Behaviour.CRASH_LOOPING)  # so that the faults begin with rejections

    async def push(self) -> None:
        await self._pushes.push(next(self._next_tags), next(self._behaviours))

    async def act(self) -> None:
        await next(self._acts)()

    async def command(self) -> None:
        await next(self._commands)()

    async def close_gates(self) -> None:
        await self._set_windows(opens_in=self._timing.choice((1, 2)))

    async def move_the_freeze(self, stop: asyncio.Event) -> None:
        async def later(seconds: float) -> None:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), seconds)

        earlier = self._record.freezes[-1]
        await later(self._timing.uniform(2, 10))
        await self._freeze()
        await later(self._timing.uniform(5, 25))
        await self._lift(earlier, runs_out=self._timing.random() < 0.5)

    async def open_gates(self) -> None:
        """All but the freeze, and the rejections. These are patches, since dozens of commands would take too long."""
        await self._set_windows(opens_in=-1)
        for state in self._states:
            labels: Json = {PAUSED: None} if state.is_paused else {}
            if state.rule("approval") and not state.verdict_on(newest := self._newest(state)):
                self._counts["approvals"] += 1
                # Only a command keeps the verdicts within their limit, so the earlier approvals go.
                labels |= {VERDICT + digits: None for digits in state.verdicts.keys() - state.rejected}
                labels[VERDICT + fingerprint(newest)] = f"approved.{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z"
            if labels:
                await edit(self._stage.cluster, state.namespace, state.name, labels=labels)

    async def push_fixes(self) -> None:
        """After this and `open_gates`, nothing may be held."""
        await asyncio.gather(self._lift(self._record.freezes[-1], runs_out=False), *map(self._pushes.push, self._tags))

    async def _set_windows(self, opens_in: int) -> None:
        for state in self._states:
            if state.rule("windows"):
                rules = json.dumps(_ROLLS_BACK | {"windows": _window(opens_in)})
                await edit(self._stage.cluster, state.namespace, state.name, annotations={ROLLOUT: rules})

    async def _freeze(self) -> None:
        freeze = Freeze(next(self._regions), f"freeze number {len(self._record.freezes)}.")
        self._record.freezes.append(freeze)
        self._counts["freezes"] += 1
        await self._stage.desk.tagwake("freeze", "-n", freeze.namespace, "--reason", freeze.reason)

    async def _lift(self, freeze: Freeze, *, runs_out: bool) -> None:
        # An end is written in whole seconds.
        freeze.until = math.floor(time.time()) + _LAST_SECONDS if runs_out else time.time()
        command = ("freeze", "--for", f"{_LAST_SECONDS}s") if runs_out else ("unfreeze",)
        await self._stage.desk.tagwake(*command, "-n", freeze.namespace)

    async def _undo(self) -> None:
        """Not where the rules change, since an undo would rewind them, and the workload would be held."""
        state = self._pick(self._acting, lambda each: not each.rule("windows"))
        result = await self._stage.desk.undo(state.namespace, state.name)
        self._counts["undos"] += result.code == 0

    async def _apply_bare_tag(self) -> None:
        state = self._pick(self._acting)
        self._counts["applies of the bare tag"] += 1
        await write_image(self._stage.cluster, state.namespace, state.name, state.follows["web"])

    async def _pause(self) -> None:
        state = self._pick(self._acting)
        await edit(self._stage.cluster, state.namespace, state.name, labels={PAUSED: "true"})

    async def _approve(self) -> None:
        state = self._pick(self._commanding, lambda each: each.rule("approval") and self._waits(each))
        await self._approve_newest(state)

    async def _approve_now(self) -> None:
        state = self._pick(self._commanding, self._waits)
        await self._approve_newest(state, "--now")

    async def _lift_rejection(self) -> None:
        state = self._pick(self._commanding, lambda each: each.rejects(self._newest(each)))
        await self._approve_newest(state)

    async def _reject(self) -> None:
        await self._run("rejections by hand", "reject", self._pick(self._commanding))

    async def _approve_newest(self, state: State, *flags: str) -> None:
        await self._run("approvals", "approve", state, self._newest(state).partition("@")[2], "--offline", *flags)

    async def _run(self, counted: str, verb: str, state: State, *arguments: str) -> None:
        words = (verb, f"deploy/{state.name}", *arguments, "-n", state.namespace)
        result = await self._stage.desk.tagwake(*words, may_refuse=True)
        self._counts[counted] += result.code == 0

    def _pick(self, choose: random.Random, suits: Callable[[State], object] = bool) -> State:
        """One that suits, if there is one."""
        return choose.choice(list(filter(suits, self._states)) or self._states)

    def _newest(self, state: State) -> str:
        return self._record.newest[state.follows["web"]]

    def _waits(self, state: State) -> bool:
        return state.images["web"] != self._newest(state)
