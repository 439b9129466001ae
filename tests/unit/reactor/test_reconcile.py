import copy
import json

import pytest

from tagwake.errors import Unavailable
from tagwake.kube.client import ApiError
from tagwake.model.names import OVERRIDES
from tagwake.rules.deciding import step
from tagwake.rules.deciding.blockers import FREE_ROUNDS
from tagwake.rules.reasons import Reason, State
from tagwake.topics import Record
from tagwake.topics.views import image_record
from tagwake_reactor.result import Attempt
from tests.support import D1, D2, D3, R, at, deployment, image_event, indexed, others_labels
from tests.unit.reactor.rig import KEY, OneObject, Rig
from tools.sandbox.clock import MovableClock
from tools.sandbox.objects import PAUSED, images_of, pod_spec

TAG = f"{R}:prod"
LABEL_OVERRIDE = {OVERRIDES: json.dumps({"labelsOverrider": [{"operator": "add", "value": {"version": "{tag}"}}]})}


class Scene(Rig):
    """A follower of TAG that is due for D1."""

    def __init__(self, per_minute=0, **options):
        self.api = OneObject(deployment(f"web={TAG}", **options))
        super().__init__(self.api, MovableClock(at(0)), per_minute)
        self.watch()
        self.push(D1)

    def watch(self):
        self.entries.apply([self.stored(Record(KEY, indexed(self.api.live).value))])

    def push(self, digest):
        self.clock.skip(0.001)
        self.tags.apply([self.stored(image_record(image_event(TAG, digest)))])

    def undo(self, **metadata):
        self.api.live = copy.deepcopy(self.api.live)
        self.api.live["metadata"] |= metadata
        pod_spec(self.api.live)["containers"][0]["image"] = "placeholder"
        self.watch()

    def calls(self):
        calls, self.api.calls = self.api.calls, []
        return calls

    def refuse(self, *errors, method="PATCH"):
        left = list(errors)
        self.api.refuse = lambda sent, _: left.pop(0) if sent == method and left else None


def states(result):
    return [each.state for each in result.decisions]


def test_a_patch_takes_one_step_and_one_call_and_its_echo_takes_none(monkeypatch):
    scene, steps, decide = Scene(), [], step.decide
    monkeypatch.setattr(step, "decide", lambda *arguments: steps.append(arguments) or decide(*arguments))
    result = scene.reconcile()
    scene.watch()
    assert (result.attempts, states(result)) == ((Attempt.APPLIED,), [State.CURRENT])
    assert (len(steps), scene.calls(), scene.queued) == (1, ["PATCH"], False)


def test_an_echo_that_overtakes_the_answer_takes_no_step_either():
    scene = Scene()
    while not scene.api.calls:
        scene.advance()
    scene.watch()
    assert (scene.reconcile().applied is not None, scene.queued) == (True, False)


def test_a_record_that_says_more_than_the_echo_is_queued():
    scene = Scene()
    scene.reconcile()
    scene.api.live["metadata"]["labels"] = {PAUSED: "true"}
    scene.watch()
    assert (scene.queued, states(scene.reconcile())) == (True, [State.PAUSED])


def test_a_repeated_event_before_the_echo_writes_nothing():
    scene = Scene()
    scene.reconcile()
    scene.push(D1)
    assert (states(scene.reconcile()), scene.calls()) == ([State.CURRENT], ["PATCH"])


def test_a_repeated_event_wakes_only_a_follower_that_lacks_its_image():
    scene = Scene()
    scene.reconcile()
    scene.push(D1)
    assert not scene.queued
    scene.undo()
    scene.queued = False
    scene.push(D1)
    assert scene.queued


@pytest.mark.parametrize("status", [400, 403, 422])
@pytest.mark.parametrize("annotations", [None, LABEL_OVERRIDE])
def test_a_refused_patch_is_failing_and_each_retry_costs_the_same_with_overrides(status, annotations):
    scene = Scene(annotations=annotations)
    scene.refuse(*[ApiError(status, "a policy says no")] * 10)
    first = scene.reconcile()
    assert scene.calls() == ["PATCH", "GET", *(["PATCH"] if annotations else [])]
    for result in (first, scene.reconcile()):
        assert (result.attempts, states(result), result.retry) == ((Attempt.FAILED,), [State.FAILING], True)
        assert "a policy says no" in result.decisions[0].message
    assert scene.calls() == ["PATCH", "GET"]

    scene.refuse()
    assert scene.reconcile().skipped == []
    assert others_labels(scene.api.live) == ({"version": "prod"} if annotations else {})


def test_overrides_that_alone_are_refused_are_left_out_even_after_the_whole_was_refused_in_the_same_words():
    scene, refusal = Scene(annotations=LABEL_OVERRIDE), ApiError(403, "denied")
    scene.refuse(refusal, refusal)
    assert scene.reconcile().retry
    scene.api.refuse = lambda _, operations: refusal if '"prod"' in json.dumps(operations) else None
    scene.clock.skip(301)
    assert "the overrides are skipped" in scene.reconcile().skipped[0]
    assert (images_of(scene.api.live), others_labels(scene.api.live)) == ([f"{TAG}@{D1}"], {})


def test_a_passing_conflict_keeps_the_overrides():
    scene = Scene(annotations=LABEL_OVERRIDE)
    scene.refuse(ApiError(409, "try again"))
    assert scene.reconcile().attempts == (Attempt.CONFLICT, Attempt.APPLIED)
    assert others_labels(scene.api.live) == {"version": "prod"}


def test_conflicts_without_end_are_failing():
    scene = Scene()
    scene.refuse(*[ApiError(409, "try again")] * 10)
    assert states(scene.reconcile()) == [State.FAILING]


@pytest.mark.parametrize(("error", "again_in"), [(Unavailable("away"), None), (ApiError(503, "busy", 7), 7)])
def test_a_server_that_fails_is_tried_again_without_a_read(error, again_in):
    scene = Scene()
    scene.refuse(error)
    result = scene.reconcile()
    assert (result.retry, result.again_in, scene.calls()) == (True, again_in, ["PATCH"])


def test_a_workload_that_has_gone_is_forgotten():
    scene = Scene()
    scene.api.live = None
    result = scene.reconcile()
    assert (result.entry, result.attempts, result.retry) == (None, (Attempt.GONE,), False)


def test_a_workload_that_is_created_again_has_no_past():
    scene = Scene()
    for number in range(2 * FREE_ROUNDS):
        assert not scene.reconcile().applied.set_back
        scene.undo(uid=f"new-{number}", annotations=deployment(f"web={TAG}")["metadata"]["annotations"])


@pytest.fixture
def fight():
    scene = Scene()
    for _ in range(1 + FREE_ROUNDS):
        assert scene.reconcile().applied
        scene.undo()
    scene.calls()
    return scene


def test_a_fight_costs_one_read_a_round_and_each_round_waits_twice_as_long(fight):
    for wait in (5, 10, 20):
        results = [fight.reconcile() for _ in range(3)]
        assert [(states(each), each.again_in) for each in results] == [([State.CONTESTED], wait)] * 3
        assert fight.calls() == ["GET"]
        fight.clock.skip(wait)
        assert fight.reconcile().applied.set_back
        fight.undo()
        fight.calls()


def test_a_fight_that_is_long_over_is_forgotten(fight):
    fight.clock.skip(601)
    fight.reconcile()
    fight.undo()
    assert fight.reconcile().applied


@pytest.mark.parametrize(("is_server_limit", "reason"), [(True, Reason.THROTTLED), (False, Reason.NAMESPACE_THROTTLED)])
def test_a_429_during_a_fight_stops_every_call_for_as_long_as_it_asks(fight, is_server_limit, reason):
    fight.refuse(ApiError(429, "slow down", 30, is_server_limit=is_server_limit), method="GET")
    assert fight.reconcile().again_in == 30
    for seconds in (0, 10, 19):
        fight.clock.skip(seconds)
        assert fight.reconcile().decisions[0].reason is reason
    assert fight.calls() == ["GET"]
    fight.clock.skip(2)
    assert fight.reconcile().applied


def test_a_paced_key_gives_its_worker_back_and_says_why():
    scene = Scene(per_minute=6)
    scene.reconcile()
    scene.push(D2)
    result = scene.reconcile()
    assert (result.awaits_turn, result.decisions[0].reason) == (True, Reason.PACED)
    scene.clock.skip(9.99)
    assert scene.woken == []
    scene.clock.skip(0.01)
    assert scene.woken == [KEY]
    assert (scene.reconcile().applied is not None, len(scene.turns)) == (True, 0)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda record: record | {"version": 2}, "version"),
        (lambda record: record | {"entry": record["entry"] | {"requires": ["gates"], "gates": 1}}, 'requires "gates"'),
        (lambda record: record | {"entry": record["entry"] | {"triggers": 7}}, "entry.triggers"),
        (lambda record: "nothing like it", "object"),
    ],
)
def test_an_entry_that_cannot_be_understood_withdraws_the_one_before_it(damage, cause):
    scene = Scene()
    value = json.dumps(damage(json.loads(indexed(scene.api.live).value))).encode()
    scene.entries.apply([scene.stored(Record(KEY, value))] * 2)
    result = scene.reconcile()
    assert (result.decisions[0].reason, result.entry.workload.uid, scene.calls()) == (
        Reason.ENTRY_UNREADABLE,
        "u-1",
        [],
    )
    assert cause in result.decisions[0].message
    scene.watch()
    assert scene.reconcile().applied


def test_a_field_that_nobody_must_know_is_skipped():
    scene = Scene()
    record = json.loads(indexed(scene.api.live).value)
    record["entry"]["colour"] = "blue"
    scene.entries.apply([scene.stored(Record(KEY, json.dumps(record).encode()))])
    assert scene.reconcile().applied


def test_a_failing_workload_stays_failing_while_its_retry_waits_for_a_turn():
    scene = Scene(per_minute=6)
    scene.refuse(ApiError(403, "a policy says no"))
    failure, waiting = scene.reconcile(), scene.reconcile()
    assert (waiting.awaits_turn, waiting.decisions) == (True, failure.decisions)


def test_a_patch_that_is_undone_before_its_answer_comes_is_made_again():
    scene = Scene()
    scene.reconcile()
    scene.undo()
    scene.calls()
    while not scene.api.calls:
        scene.advance()
    scene.watch()
    scene.undo()  # the very same record as before, as nothing here has a generation
    assert (scene.reconcile().applied is not None, scene.queued) == (True, True)
    assert scene.reconcile().applied


def test_a_first_pin_a_set_back_and_a_retry_are_no_releases_but_a_new_push_is():
    scene, flows = Scene(), []
    take = scene.turns.take
    scene.turns.take = lambda key, place: flows.append(place) or take(key, place)
    scene.reconcile()
    scene.undo()
    scene.reconcile()
    scene.push(D2)
    scene.refuse(*[ApiError(403, "a policy says no")] * 2)
    scene.reconcile()
    scene.reconcile()
    scene.push(D3)
    scene.reconcile()
    assert [place.is_release for place in flows] == [False, False, True, False, True]


@pytest.mark.parametrize(
    ("meanwhile", "digest"), [("nothing", D2), ("a push", D3), ("a pause", D1), ("a lost topic", D1), ("a minute", D2)]
)
def test_a_patch_that_waited_is_decided_again(meanwhile, digest):
    scene = Scene(per_minute=60)
    scene.reconcile()
    scene.push(D2)
    assert scene.reconcile().awaits_turn
    if meanwhile == "a push":
        scene.push(D3)
    elif meanwhile == "a pause":
        scene.api.live["metadata"]["labels"] = {PAUSED: "true"}
        scene.watch()
    elif meanwhile == "a lost topic":
        scene.tags.reset()
    scene.clock.skip(60 if meanwhile == "a minute" else 1)
    scene.reconcile()
    assert images_of(scene.api.live) == [f"{TAG}@{digest}"]
