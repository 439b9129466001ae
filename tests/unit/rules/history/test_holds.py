"""`gated`, and a freeze that runs out."""

import json

from tagwake.model.names import PAUSE_LABEL, ROLLOUT
from tests.support import D1, D2, D3, R, at
from tests.unit.rules.gated_story import HOUR
from tests.unit.rules.history.chronicle import Chronicle
from tests.unit.rules.story import prod


def on_d1(rules, **options):
    story = Chronicle(rules="", **options).proves(D1).annotate(ROLLOUT, rules)
    story.outcomes.clear()
    return story


def gates(story):
    return [(each.gate, each.image) for each in story.holds_checked().told if each.type == "gated"]


def test_an_approval_is_due_once_the_gates_before_it_have_opened():
    story = on_d1("minAge: 1h\napproval: required").push(D2)
    assert gates(story) == [("min-age", prod(D2))]
    assert gates(story) == []
    (due,) = story.waits(HOUR).holds_checked().told
    assert (due.gate, due.before, due.after) == ("approval", {"web": prod(D1)}, {"web": prod(D1)})
    assert "tagwake approve deploy/web -n shop" in due.cause
    assert gates(story.push(D3).waits(HOUR)) == [("approval", prod(D3))]


def test_a_hold_that_time_alone_ends_says_when():
    assert on_d1("minAge: 1h").push(D2).holds_checked().told[0].until == at(2 + HOUR)


def test_a_nightly_window_a_pause_and_a_new_leader_retell_no_hold():
    story = on_d1("windows: 09:00-17:00\napproval: required").push(D2)
    assert gates(story) == [("window", prod(D2))]
    assert [gate for _ in range(6) for gate, _ in gates(story.waits(12 * HOUR))] == ["approval"]
    assert gates(story.label(PAUSE_LABEL, "true")) == gates(story.label(PAUSE_LABEL, None).listed()) == []


def test_a_hold_that_is_found_again_has_the_same_id():
    story = on_d1("approval: required").push(D2)
    (first,) = story.holds_checked().told
    story.published = None
    assert [each.id for each in story.waits(60).listed().holds_checked().told] == [first.id]


def test_neither_a_missing_fact_nor_a_rejection_is_told_as_a_hold():
    assert gates(on_d1("signedBy: release").push(D2)) == []
    assert gates(on_d1("approval: required").rule(D2, "rejected").push(D2)) == []


def test_many_held_containers_are_each_told_once_and_the_cursor_stays_small():
    story = on_d1("approval: required", images={f"c{n}": f"{R}:prod" for n in range(12)})
    for content in (D2, D3):
        assert len(gates(story.push(content))) == 12
        assert gates(story) == []
    assert len(story.published.cursor.holds) == 18


def test_a_freeze_that_runs_out_is_told_once():
    story = on_d1("").in_namespace(freeze=json.dumps({"until": at(HOUR).isoformat()}))
    assert story.told[0].until == at(HOUR)
    (end,) = story.waits(HOUR).holds_checked().holds_checked().in_namespace().told
    assert (end.type, end.cause) == ("unfrozen", "its namespace's freeze ran out at 2025-01-01T01:00:00Z")
