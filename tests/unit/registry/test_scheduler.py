"""The queue and its questions, against limits that are played on a stopped clock."""

import asyncio
import contextlib
import math
from collections import Counter

import pytest
from yarl import URL

from tagwake.registry.errors import RegistryError
from tagwake.registry.host import Patience, QueuedRequest
from tagwake.registry.scheduler import CONCURRENCY, MAX_HANGING, Position, Priority, Scheduler, Urgency
from tagwake.registry.transport import Reply
from tests.support import at
from tools.sandbox.clock import MovableClock


class Rig:
    def __init__(self):
        self.clock, self.tasks = MovableClock(at(0)), []
        self.scheduler = Scheduler(self.clock)
        self.allows, self.headers = lambda name: True, {}
        self.answers, self.refusals, self.reported, self.hanging = [], [], [], []

    async def ask(self, name, answered=-math.inf, patience=None):
        async def send():
            allowed = self.allows(name)
            (self.answers if allowed else self.refusals).append((name, self.clock.monotonic()))
            return Reply(200 if allowed else 429, self.headers, b"", None, URL(), False, "")

        async def report(_):
            self.reported.append(name)

        place = Position(answered, name)
        await QueuedRequest("r", self.scheduler, place, patience or Patience(45, report), self.clock).ask(send)

    async def hang(self, repository):
        async with self.scheduler.turn(Position(-math.inf, -1, repository), math.inf):
            self.hanging.append(repository)
            await self.clock.sleep(10)
            raise TimeoutError

    def start(self, work):
        self.tasks.append(asyncio.ensure_future(work))
        return self.tasks[-1]

    async def run(self, seconds):
        for _ in range(seconds * 10):
            for _ in range(5):
                await self.clock.sleep(0)
            self.clock.skip(0.1)


@pytest.fixture
async def rig():
    made = Rig()
    yield made
    for task in made.tasks:
        task.cancel()
    await asyncio.gather(*made.tasks, return_exceptions=True)


async def test_300_tags_at_100_requests_a_minute_share_the_answers(rig):
    used = Counter()

    def allows(_):
        used[minute := rig.clock.monotonic() // 60] += 1
        return used[minute] <= 100

    async def poll(name):
        answered = -math.inf
        while True:
            await rig.ask(name, answered)
            answered = rig.clock.monotonic()
            await rig.clock.sleep(60)

    rig.allows = allows
    for name in range(300):
        rig.start(poll(name))
    await rig.run(12 * 60)
    counts = Counter(name for name, _ in rig.answers)
    assert len(counts) == 300
    assert 3 <= min(counts.values()) <= max(counts.values()) <= 5
    assert len(rig.refusals) < 60
    assert len(set(rig.reported)) <= 3 * CONCURRENCY  # those in flight when a minute's allowance ran out


async def test_the_pace_follows_the_limit_and_recovers(rig):
    rig.allows = lambda _: not rig.answers or rig.clock.monotonic() - rig.answers[-1][1] >= 1
    for name in range(60):
        rig.start(rig.ask(name))
    await rig.run(90)
    assert (len(rig.answers), rig.reported) == (60, [])
    assert len(rig.refusals) < 15
    rig.allows = lambda _: True
    rig.clock.skip(600)
    await asyncio.gather(*map(rig.ask, range(60)))
    assert len(rig.answers) == 120


async def test_the_longest_unanswered_goes_first_and_one_that_leaves_takes_no_slot(rig):
    async with contextlib.AsyncExitStack() as slots:
        for _ in range(CONCURRENCY):
            await slots.enter_async_context(rig.scheduler.turn(Position(0, 0), math.inf))
        leaving = [rig.start(rig.ask(9)) for _ in range(CONCURRENCY)]
        for name, answered in enumerate((30, 10, -math.inf, 20)):
            rig.start(rig.ask(name, answered))
        await rig.run(1)
        for task in leaving:
            task.cancel()
    await rig.run(1)
    assert [name for name, _ in rig.answers] == [2, 1, 3, 0]


async def test_a_question_that_is_always_throttled_is_reported_and_starves_no_other(rig):
    rig.allows = lambda name: name != 0
    for name in range(50):
        rig.start(rig.ask(name))
    await rig.run(90)
    assert (len(rig.answers), set(rig.reported)) == (49, {0})


@pytest.mark.parametrize(("seconds", "reported"), [(60, {0}), (600, {0, 1, 2})])
async def test_those_in_the_queue_are_reported_only_if_it_stalls_and_all_keep_their_places(rig, seconds, reported):
    rig.allows, rig.headers = lambda _: bool(rig.refusals), {"Retry-After": str(seconds)}
    rig.start(rig.ask(0))
    await rig.run(1)
    rig.start(asyncio.gather(rig.ask(2), rig.ask(1)))
    await rig.run(seconds + 10)
    assert set(rig.reported) == reported
    assert [name for name, _ in rig.answers] == [0, 1, 2]
    assert rig.answers[0][1] >= seconds


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "3600"}])
async def test_those_that_cannot_wait_give_up_within_their_patience(rig, headers):
    rig.allows, rig.headers = lambda _: False, headers
    asking = [rig.start(rig.ask(name, patience=Patience(15))) for name in range(10)]
    await rig.run(16)
    for task in asking:
        with pytest.raises(RegistryError, match="throttling"):
            task.result()


async def test_under_a_limit_hooks_go_first_then_new_triggers_and_a_promoted_poll_with_them(rig):
    rig.scheduler.throttled(0, 5)
    priorities = [Priority(), Priority(), Priority(Urgency.NEW_TRIGGER), Priority(Urgency.HOOK)]
    for name, priority in enumerate(priorities):
        rig.start(rig.ask(name, patience=Patience(45, priority=priority)))
    await rig.run(1)
    priorities[1].promote(Urgency.NEW_TRIGGER)
    await rig.run(5)
    assert [name for name, _ in rig.answers] == [3, 1, 2, 0]
    assert not any(priority.queued for priority in priorities)


async def test_twenty_repositories_that_hung_share_slots_of_their_own(rig):
    for number in range(20):
        rig.start(rig.hang(f"r{number}"))
    rig.start(rig.ask(0))
    await rig.run(7)
    assert len(rig.answers) == 1
    await rig.run(10)
    rig.hanging.clear()
    for number in range(20):
        rig.start(rig.hang(f"r{number}"))
    await rig.clock.sleep(0)
    await rig.ask(1)  # while the clock stands still
    assert len(rig.hanging) == CONCURRENCY


async def test_the_requests_that_hang_are_capped(rig):
    for number in range(100):
        rig.start(rig.hang(f"r{number}"))
    await rig.run(10)
    assert len(rig.hanging) == MAX_HANGING + CONCURRENCY
