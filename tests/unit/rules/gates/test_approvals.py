"""How Approvals become verdicts, and what their statuses say."""

import pytest

from tagwake.model.approval import Approval
from tagwake.model.labels import Verdict, fingerprint_of, verdict_text
from tagwake.model.names import VERDICT_LABELS
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.step import step
from tagwake.rules.gates.approvals import rejection_of, verdicts_due
from tagwake.rules.history.people import approvers_of, how_it_passed
from tagwake.status.approvals import standing
from tests.support import D1, D2, at
from tests.unit.rules.story import Story, prod

WAITING = fingerprint_of(prod(D2))


def approval(by="first-approver", seconds=100, **fields):
    return Approval(f"{by}-{seconds}", at(seconds), (WAITING,), by, **{"is_verified": True, **fields})


def with_approvals(story, *approvals):
    return story.entry.with_approvals(approvals)


def held(rules="approval: required"):
    return Story(images=prod(D1), rules=rules).push(D2)


def verdict(entry):
    return verdicts_due(entry).get(WAITING, "").partition(".")[0]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, "approved"), ({"now": True}, "approved-now"), ({"now": True, "is_verified": False}, "approved")],
)
def test_now_is_believed_only_where_the_policy_checked_it(fields, expected):
    assert verdict(with_approvals(held(), approval(**fields))) == expected


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (approval("second-approver"), "approved"),
        (approval(seconds=101), ""),
        (approval("system:serviceaccount:shop:default"), ""),
        (approval("second-approver", is_verified=False), ""),
    ],
    ids=["another person", "the same again", "a ServiceAccount", "unchecked"],
)
def test_two_approvals_take_two_people(second, expected):
    assert verdict(with_approvals(held("approvals: 2"), approval(), second)) == expected


@pytest.mark.parametrize("label", ["approved", "approved-now"])
def test_an_applied_now_lasts_only_as_long_as_its_verdict(label):
    earlier, later = approval(now=True, is_applied=True), approval("second-approver", 200)
    assert verdict(with_approvals(held().rule(D2, label), earlier, later)) == label


def test_history_says_who_gave_now_and_who_gave_which_reason():
    both = approval(reason="tested"), approval("second-approver", 200, now=True, reason="urgent")
    entry = with_approvals(held().rule(D2, "approved-now"), *both)
    assert how_it_passed(entry, prod(D2), at(300)).endswith("second-approver approved, second-approver with --now")
    assert approvers_of(entry, WAITING).reason == "first-approver: tested; second-approver: urgent"


def test_the_label_is_not_enough_under_approvals():
    story = held("approvals: 2").rule(D2, "approved-now")
    (decision,) = step(story.entry, story.tags, NO_MEMORY, at(200)).decisions
    assert "needs the Approvals of 2 people, and has none" in decision.message


def test_an_approval_lifts_only_a_rejection_that_came_before_it():
    story = held().label(VERDICT_LABELS + WAITING, verdict_text(Verdict.REJECTED, at(5)))
    seen = (rejection_of(story.entry, WAITING),)
    assert verdict(with_approvals(story, approval(lifts=seen))) == "approved"
    assert verdict(with_approvals(story, approval(seconds=10**6, lifts=()))) == ""  # whatever the clocks say
    assert verdict(with_approvals(story, approval(lifts=seen, is_applied=True))) == ""
    assert [verdict(with_approvals(story, approval(seconds=each))) for each in (-(10**6), 10**6)] == ["", "approved"]


@pytest.mark.parametrize(
    ("story", "given", "on_offer", "state", "words"),
    [
        (None, approval(), (), "NoEffect", "no workload or group of that name"),
        (held("approvals: 2"), approval(), (WAITING,), "Waiting", "1 of 2 people"),
        (held("approvals: 1"), approval("system:admin"), (WAITING,), "NoEffect", "system:admin is no person"),
        (held().rule(D2, "rejected"), approval(lifts=()), (), "Outdated", "rejected since"),
        (held().rule(D2, "approved"), approval(is_applied=True), (WAITING,), "Applied", "may take it"),
        (held().rule(D2, "approved"), approval(is_applied=True), (), "Waiting", "is not on offer"),
        (Story().proves(D2).proves(D1), approval(is_applied=True), (), "NoEffect", "a later release"),
    ],
)
def test_an_approval_says_what_came_of_it(story, given, on_offer, state, words):
    said = standing(given, story and with_approvals(story, given), on_offer)
    assert (said.state, words in said.message) == (state, True)
