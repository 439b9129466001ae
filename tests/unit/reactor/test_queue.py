import asyncio

from tagwake_reactor.queue import KeyedQueue


async def take(queue):
    key, _ = await asyncio.wait_for(queue.get(), 10)
    return key


async def test_waiting_changes_merge_and_a_key_is_never_in_two_workers():
    queue = KeyedQueue()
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
    queue = KeyedQueue()
    for number in range(1000):
        queue.add(f"big-{number}", "big")
    queue.add("big-999", "small")
    assert [await take(queue) for _ in range(3)] == ["big-0", "big-999", "big-1"]


async def test_a_failure_comes_back():
    queue = KeyedQueue()
    queue.add("a")
    queue.done(await take(queue), failed=True)
    assert queue.idle.is_set()
    assert await take(queue) == "a"
