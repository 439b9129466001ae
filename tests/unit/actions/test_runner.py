"""How an action fans out over its targets."""

import asyncio
from types import SimpleNamespace

import pytest

from tagwake.actions.runner import Done, Failure, Runner
from tagwake.errors import Unavailable
from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import kind_of
from tagwake.rules.events import EventReason

API, WEB = (SimpleNamespace(id=WorkloadId(kind_of("apps/v1", "Deployment"), "shop", name)) for name in ("api", "web"))


class Cluster:
    def __init__(self, *, is_away=False):
        self.events, self._is_away = [], is_away

    async def call(self, method, path, body):
        return b'{"status": {"userInfo": {"username": "release-manager"}}}'

    async def create(self, path, event):
        if self._is_away:
            raise Unavailable("no answer")
        self.events.append(event["regarding"]["name"])


async def pause(target, changes=("paused: no -> yes",)):
    return Done(target=target.id, summary="paused", changes=changes, event=EventReason.PAUSED, event_note="paused")


def ignore(_):
    pass


async def test_one_failure_does_not_stop_the_others():
    async def act(target):
        if target is API:
            raise Unavailable("no answer")
        return await pause(target)

    cluster = Cluster()
    assert await Runner(cluster, ignore, pytest.fail).run([API, WEB], act) == [
        Failure(API.id, "no answer"),
        await pause(WEB),
    ]
    assert cluster.events == ["web"]


async def test_results_are_reported_as_they_come_and_returned_in_order():
    reported = asyncio.Queue()

    async def act(target):
        if target is API:
            assert (await reported.get()).target == WEB.id
        return await pause(target)

    results = await Runner(Cluster(), reported.put_nowait, pytest.fail).run([API, WEB], act)
    assert [each.target for each in results] == [API.id, WEB.id]


@pytest.mark.parametrize(("dry_run", "changes"), [(True, ("paused: no -> yes",)), (False, ())])
async def test_only_a_real_change_leaves_an_event(dry_run, changes):
    cluster = Cluster()
    await Runner(cluster, ignore, pytest.fail, dry_run=dry_run).run([WEB], lambda target: pause(target, changes))
    assert cluster.events == []


async def test_events_that_cannot_be_written_are_one_warning_and_no_failure():
    warnings = []
    results = await Runner(Cluster(is_away=True), ignore, warnings.append).run([API, WEB], pause)
    assert [type(each) for each in results] == [Done, Done]
    assert warnings == ["the change is made, but it has no Event: no answer"]
