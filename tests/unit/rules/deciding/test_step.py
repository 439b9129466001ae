import pytest

from tagwake.rules.deciding.step import Nothing, Update, Wait
from tagwake.rules.decisions import once_applied
from tagwake.rules.reasons import Reason, State
from tests.support import D1, D2, POLLED, R, at, decide, deployment, entry_of, react, registry_problem, stepped, table

THREE = entry_of(deployment("*", {name: f"{R}:{name}" for name in "abc"}), config=POLLED)


def answers(names):
    return table(*((f"{R}:{name}", D1, 1) for name in names))


def test_a_workload_waits_for_all_its_first_answers():
    waiting = stepped(THREE, answers("ab"), now=1)
    assert (type(waiting), waiting.until) == (Wait, at(30))
    assert [each.reason for each in waiting.decisions] == [*[Reason.SIBLING_WAITS] * 2, Reason.FIRST_ANSWER]
    assert len(stepped(THREE, answers("abc"), now=1).changes) == 3


@pytest.mark.parametrize("now", [30, -30])
def test_but_not_past_a_bound_whichever_way_the_clocks_differ(now):
    assert len(stepped(THREE, answers("ab"), now=now).changes) == 2


def test_a_failure_is_an_answer():
    tags = answers("ab")
    tags.report(registry_problem(f"{R}:c", "down"))
    assert len(stepped(THREE, tags, now=1).changes) == 2


def test_a_tag_that_nobody_polls_is_not_waited_for():
    assert isinstance(stepped(entry_of(deployment("*", {"a": f"{R}:a", "b": f"{R}:b"})), answers("a")), Update)


def test_no_tag_matches_only_once_the_list_has_had_its_time():
    entry = entry_of(deployment(f"web={R} semver:9.x"), config=POLLED)
    early, late = stepped(entry, table(), now=1), stepped(entry, table(), now=30)
    assert (type(early), early.decisions[0].state, early.until) == (Wait, State.WAITING, at(30))
    assert (type(late), late.decisions[0].reason) == (Nothing, Reason.NO_MATCH)


def test_an_answer_from_before_the_trigger_is_not_refused_but_waited_out():
    entry = entry_of(deployment("web semver:*", f"{R}:2.0.0"), config=POLLED, now=5)
    assert decide(entry, table((f"{R}:1.0.0", D1, 1)), now=5)[0].state is State.WAITING
    assert decide(entry, table((f"{R}:1.0.0", D1, 6)), now=6)[0].state is State.REFUSED


@pytest.mark.parametrize("failing", [False, True])
def test_the_decisions_after_a_patch_are_those_of_another_step(failing):
    document = deployment("a\nb semver:*\nc", {"a": f"{R}:a", "b": f"{R}:1.0.0", "c": f"{R}:c"})
    tags = table((f"{R}:a", D1), (f"{R}:1.1.0", D2))
    if failing:
        tags.report(registry_problem(f"{R}:a", "down"))
    assert once_applied(decide(entry_of(document), tags)) == decide(entry_of(react(document, tags)), tags)
