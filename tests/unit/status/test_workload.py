"""The status as a service would build it: from an entry and its decisions, with no command."""

from tagwake.model.health import HEALTHY, HealthState
from tagwake.model.labels import Verdict, fingerprint_of
from tagwake.rules.gates.table import GateName
from tagwake.rules.reasons import State
from tagwake.status.workload import Observations, build_status
from tests.support import D1, D2, at
from tests.unit.rules.story import Story, prod


def test_an_entry_and_its_decisions_are_enough():
    story = Story().proves(D1).proves(D2)
    status = build_status(story.entry, story.action.decisions)
    (trigger,) = status.triggers
    assert (status.workload, status.health.state) == (story.entry.workload, HealthState.HEALTHY)
    assert (trigger.state, trigger.running, trigger.previous) == (State.CURRENT, prod(D2), prod(D1))
    assert (trigger.serving, trigger.written_at, trigger.next, trigger.held) == (None, None, None, None)


def test_a_held_release_has_all_its_gates_and_the_way_through():
    story = Story(images=prod(D1), rules="approval: required\nminAge: 1h").push(D2)
    (trigger,) = build_status(story.entry, story.action.decisions).triggers
    assert [each.gate for each in trigger.held.gates] == [GateName.MIN_AGE, GateName.APPROVAL]
    assert trigger.is_held_by_rules
    assert trigger.way_through.endswith(f"{D2} --now")


def test_a_rejection_is_a_verdict_and_no_hold_by_the_rules():
    story = Story().proves(D1).rule(D2, "rejected").push(D2)
    status = build_status(story.entry, story.action.decisions)
    assert [each[1:] for each in status.verdicts] == [(fingerprint_of(prod(D2)), Verdict.REJECTED)]
    assert (status.triggers[0].held.image, status.triggers[0].is_held_by_rules) == (prod(D2), False)


def test_the_time_since_when_an_image_waits_has_whole_seconds():
    story = Story().proves(D1).push(D2)
    seen = Observations(next_seen_at={story.entry.triggers[0]: at(2.5)})
    assert build_status(story.entry, story.action.decisions, seen).triggers[0].next_since == at(2)


def test_an_image_that_came_pinned_has_no_time_of_release():
    story = Story(images=prod(D1)).becomes(HEALTHY).reacts()
    (trigger,) = build_status(story.entry, story.action.decisions).triggers
    assert (trigger.last_healthy, trigger.released_at) == (prod(D1), None)
