"""No gate opens early, whatever becomes of the services and their topics."""

import asyncio
from datetime import timedelta

import pytest

from tagwake.model.source import SourceKey
from tagwake.runtime.service import until_first
from tests.integration.rollouts.fleet import topics_on, window_from
from tests.integration.rollouts.support import on_both_logs
from tools.sandbox.broker import admin_client
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.process import until

on_kafka = pytest.mark.parametrize("log", ["kafka"])


@on_both_logs
@pytest.mark.chaos
async def test_no_gate_opens_after_a_restart_a_rebalance_or_a_deleted_topic(fleet, clock, history, log, request):
    rules = {
        "min-age": "minAge: 1h",
        "window": window_from(clock.now(), 3),
        "after": "after: deploy/stuck",
        "approval": "approval: required",
    }
    stuck = await fleet.follower("stuck", "deadline: 1d")
    held = {gate: await fleet.follower(gate, text, of=stuck, replicas=0) for gate, text in rules.items()}
    await fleet.start()
    await stuck.proven(first := await stuck.push())
    for each in held.values():
        await each.gets(first)
    pushed, second = clock.now(), await stuck.push(Behaviour.NEVER_READY)

    async def all_hold():
        """Each has been decided again, and with its facts."""
        saying = {"min-age": "which it is at", "after": "has not been healthy on it"}
        for gate, each in held.items():
            await fleet.holds(each, second, gate, saying=saying.get(gate, ""))

    async def first_seen():
        async def moves():  # a standby has none until it has read the topic
            known = (await fleet.facts()).moves(SourceKey.named(stuck.tag))
            return [move for move in known if move.image.endswith(second.partition("@")[2])]

        return (await until(moves, "the second push's age"))[-1].first_seen

    async def sweep_often():
        while True:
            fleet.app.indexer._leader._sweep.wake()
            await asyncio.sleep(0.5)

    async def delete(topic):
        fleet.forget_decisions()
        async with admin_client(request.getfixturevalue("brokers")) as admin:
            await admin.delete_topics([f"tagwake.{fleet.namespace}.{topic}"])
        await until_first(all_hold(), sweep_often())

    await all_hold()
    if log == "kafka":
        since = await first_seen()
        for change in (fleet.leave, fleet.join):
            fleet.forget_decisions()
            await change()
            await all_hold()
        for topic in ("facts", "images", "triggers"):
            await delete(topic)
    await fleet.start()  # in memory, that loses every topic
    await stuck.announce()
    await all_hold()
    assert await first_seen() >= pushed - timedelta(seconds=1)
    if log == "kafka":
        assert await first_seen() == since, "an age outlives all that"
    assert {tuple(history[gate]) for gate in held} == {(stuck.tag, first)}

    clock.skip(3600)
    await held["min-age"].gets(second)
    assert [await held[gate].image() for gate in ("window", "after", "approval")] == [first] * 3


@on_kafka
async def test_the_facts_topic_is_only_needed_by_gates_and_its_refusal_holds_nothing_else(fleet, broker):
    topic = f"tagwake.{fleet.namespace}.facts"
    plain = await fleet.follower("plain", "onFailure: rollback")
    await fleet.join()
    app = fleet.app
    await plain.proven(first := await plain.push())
    assert (topic in await topics_on(broker.address), (await fleet.facts()).known) == (False, {})

    async def lacks(right):
        return await app.metric("tagwake_missing_rights", resource=right) == 1

    async with broker.deny_access(topic):
        gated = await fleet.follower("gated", "after: deploy/plain", of=plain, replicas=0)
        await gated.gets(first)
        await plain.proven(second := await plain.push())
        await fleet.holds(gated, second, "after", saying=f"{topic} (TopicAuthorizationFailedError)")
        assert (await lacks("facts topic"), app.indexer.ready(), app.reactor.ready()) == (True, True, True)
        assert await app.metric("tagwake_gated_triggers", gate="after") == 1
    await gated.gets(second)
    await until(lambda: app.indexer._state.facts.caught_up, "the topic to be read")
    assert not await lacks("facts topic")
