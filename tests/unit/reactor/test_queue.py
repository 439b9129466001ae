import asyncio

from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake_reactor.queue import KeyedQueue
from tests.support import at
from tools.sandbox.clock import MovableClock


async def take(queue):
    key, _ = await asyncio.wait_for(queue.get(), 10)
    return key


async def test_waiting_changes_merge_and_a_key_is_never_in_two_workers():
    queue = KeyedQueue(SYSTEM_CLOCK)
    queue.add("a")
    queue.add("a", "another lane")
    assert (len(queue), await take(queue)) == (1, "a")
    queue.add("a")
    queue.add("b")
    assert await take(queue) == "b"
    queue.done("a")
    assert await take(queue) == "a"
    assert len(queue) == 0


async def test_one_change_does_not_wait_behind_another_tags_followers():
    queue = KeyedQueue(SYSTEM_CLOCK)
    for number in range(1000):
        queue.add(f"big-{number}", "big")
    queue.add("big-999", "small")
    assert [await take(queue) for _ in range(3)] == ["big-0", "big-999", "big-1"]


async def test_a_failure_comes_back():
    queue = KeyedQueue(SYSTEM_CLOCK)
    queue.add("a")
    queue.done(await take(queue), failed=True)
    assert queue.idle.is_set()
    assert await take(queue) == "a"


async def test_a_key_comes_back_at_its_time_and_only_unfinished_work_keeps_its_age():
    clock = MovableClock(at(0))
    queue = KeyedQueue(clock)
    for key in "ab":
        queue.add(key)
        queue.done(await take(queue), awaits_turn=key == "a", again_in=10)
    clock.skip(9)
    assert len(queue) == 0
    clock.skip(1)
    assert [await queue.get(), await queue.get()] == [("a", 0), ("b", 10)]


async def test_waiting_for_a_turn_does_not_reset_the_backoff():
    clock = MovableClock(at(0))
    queue = KeyedQueue(clock)
    for _ in range(10):
        for outcome in ({"awaits_turn": True}, {"failed": True}):
            queue.add("a")
            queue.done(await take(queue), **outcome)
    clock.skip(10)
    assert len(queue) == 0
