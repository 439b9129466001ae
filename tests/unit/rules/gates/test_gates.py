"""Each gate alone, between a workload on D1 and a push of D2."""

from collections import Counter
from itertools import chain

import pytest

from tagwake.model.facts import FactKey, Proof, Signature
from tagwake.model.source import SourceKey
from tagwake.rules.gates import after, approval, frozen, min_age, signature, window
from tagwake.rules.gates.after import upstreams_of
from tagwake.rules.gates.table import GATE_NAMES, GATES, GateName
from tagwake.rules.reasons import GateReason, Reason, State
from tests.support import D1, D2, D3, R, at
from tests.unit.rules.gated_story import HOUR, STAGING, GatedStory, digits, on_d1

DEV, OWN = "deployments.apps/dev/web", "deployments.apps/shop/web"
KEYS = {"release": "k", "other": "o"}


def outcome(story):
    """None if D2 rolls, or else why not."""
    if story.runs == D2:
        return None
    assert (story.runs, story.decision.state) == (D1, State.GATED)
    return story.reason


@pytest.mark.parametrize(
    ("age", "reason"), [(0, min_age.Reasons.TOO_YOUNG), (HOUR - 1, min_age.Reasons.TOO_YOUNG), (HOUR, None)]
)
def test_min_age(age, reason):
    story = on_d1("minAge: 1h").push(D2).waits(age)
    assert outcome(story) is reason
    assert story.decision.until == (at(2 + HOUR) if reason else None)


def test_hearing_of_a_digest_again_does_not_restart_its_age():
    assert outcome(on_d1("minAge: 1h").push(D2).waits(HOUR - 1).push(D2)) is None


def test_a_digest_that_comes_back_starts_its_age_again():
    story = on_d1("minAge: 1h").push(D2).waits(HOUR - 9).pushes(D1, D2).waits(HOUR - 1)
    assert outcome(story) is min_age.Reasons.TOO_YOUNG


def test_facts_that_are_behind_the_tag_give_no_age():
    story = on_d1("minAge: 1h").push(D2)
    behind = dict(story.facts.known)
    story.waits(HOUR).pushes(D1, D2).facts.known = behind
    assert outcome(story) is min_age.Reasons.AGE_UNKNOWN


def test_it_says_when_pushes_come_faster_than_the_age():
    assert outcome(on_d1("minAge: 1h").pushes(D3, D2)) is min_age.Reasons.PUSHED_TOO_FAST


@pytest.mark.parametrize(("kept_for", "runs"), [(HOUR - 1, D1), (HOUR, D2)])
def test_a_digest_that_lost_its_tag_too_soon_never_rolls(kept_for, runs):
    story = on_d1("minAge: 1h\napproval: required").push(D2).waits(kept_for - 1).push(D3)
    assert story.rule(D2, "approved").waits(9 * HOUR).runs == runs


@pytest.mark.parametrize(
    ("windows", "hour", "opens"),
    [
        ("Wed 09:00-16:00", 8, 9),
        ("Wed 09:00-16:00", 9, None),
        ("Wed 09:00-16:00", 16, 7 * 24 + 9),
        ("Wed 09:00-16:00 Europe/Berlin", 8, None),
        ("[Fri 09:00-16:00, Thu 01:00-02:00]", 9, 25),
        ("[Fri 09:00-16:00, Tue 22:00-02:00]", 1, None),
    ],
)
def test_windows(windows, hour, opens):
    story = on_d1(f"windows: {windows}").push(D2).waits(hour * HOUR - 2)
    assert outcome(story) is (window.Reasons.OUTSIDE_WINDOWS if opens else None)
    assert story.decision.until == (at(opens * HOUR) if opens else None)


@pytest.mark.parametrize(
    ("freeze", "holds", "until"),
    [
        ("{}", True, None),
        ("true", True, None),
        ('{"until": "2025-01-01T00:00:03Z"}', True, at(3)),
        ('{"until": "2025-01-01T01:00:02+01:00"}', False, None),
        ('{"until": "Monday"}', True, None),
        ('{"until": "2020-01-01T00:00:00"}', True, None),
        ('{"until": 20300101}', True, None),
        ('{"until": "20300101"}', True, None),
        ('{"until": "9999-12-31T23:59:59-10:00"}', True, None),
        ("false", False, None),
    ],
)
def test_a_freeze_holds_even_a_workload_without_rules(freeze, holds, until):
    story = on_d1(None).in_namespace(freeze=freeze).push(D2)
    assert outcome(story) is (frozen.Reasons.FROZEN if holds else None)
    assert story.decision.until == until


@pytest.mark.parametrize(
    ("proof", "reason"),
    [
        (Proof(digits(D1, D2)), None),
        (Proof(digits(D2), problem="it has no replicas"), None),
        (Proof(digits(D2), after=(OWN,)), None),
        (Proof(digits(D1, D3)), after.Reasons.NOT_PROVEN),
        (Proof(digits(D2), withdrawn=digits(D2)), after.Reasons.WITHDRAWN),
        (Proof(problem="it has no replicas"), after.Reasons.CANNOT_PROVE),
        (Proof(after=(OWN,)), after.Reasons.CYCLE),
        (None, after.Reasons.PROOF_UNKNOWN),
    ],
)
def test_after(proof, reason):
    assert outcome(on_d1("after: staging").knows(FactKey.proof(STAGING), proof).push(D2)) is reason


def test_every_upstream_must_have_proved_it():
    story = on_d1("after: [staging, dev, eu:staging]").push(D2).has_proof(D2).has_proof(D2, upstream=DEV)
    assert outcome(story) is after.Reasons.PROOF_UNKNOWN
    assert "eu:staging/deploy/web" in story.decision.message
    assert outcome(story.has_proof(D2, upstream=f"eu:{STAGING}")) is None


@pytest.mark.parametrize("name", ["shop", "deploy/web", "shop/deployment/web"])
def test_a_workload_that_names_itself_is_not_held_by_that(name):
    assert outcome(on_d1(f"after: {name}").push(D2)) is None
    assert outcome(on_d1(f"after: [{name}, staging]").push(D2)) is after.Reasons.PROOF_UNKNOWN


def test_a_workload_in_no_namespace_knows_its_own_name():
    story = GatedStory(rules="after: [deploy/web, deploy/canary]")
    del story.live["metadata"]["namespace"]
    assert upstreams_of(story.entry) == ["deployments.apps/canary"]
    assert "whether deploy/canary has" in story.push(D2).decision.message


def test_a_cycle_is_spelled_out_only_to_those_in_it():
    story = on_d1("after: staging").push(D2).has_proof(after=(DEV,))
    assert outcome(story.has_proof(upstream=DEV, after=(STAGING,))) is after.Reasons.NOT_PROVEN
    message = story.has_proof(upstream=DEV, after=(STAGING, OWN)).decision.message
    assert "shop/deploy/web after staging/deploy/web after dev/deploy/web after shop/deploy/web" in message


@pytest.mark.parametrize(
    ("content", "verdict", "reason"),
    [
        (D2, "approved", None),
        (D2, "approved-now", None),
        (D3, "approved", approval.Reasons.NOT_APPROVED),
        (D2, "rejected", Reason.REJECTED),
        (D2, "aproved", Reason.REJECTED),
    ],
)
def test_approval(content, verdict, reason):
    assert outcome(on_d1("approval: required").push(D2).rule(content, verdict)) is reason


@pytest.mark.parametrize(
    ("content", "found", "reason"),
    [
        (D2, Signature(("other", "release"), KEYS), None),
        (D3, Signature(("release",), KEYS), signature.Reasons.SIGNATURE_UNKNOWN),
        (D2, Signature(("other",), KEYS), signature.Reasons.NOT_SIGNED),
        (D2, Signature(("other",), {"other": "o"}), signature.Reasons.NO_SUCH_KEY),
        (D2, Signature((), KEYS, "the registry answered 503"), signature.Reasons.SIGNATURE_UNCHECKED),
    ],
)
def test_signature(content, found, reason):
    story = on_d1("signedBy: release").knows(FactKey.signature(SourceKey.named(R), content), found)
    assert outcome(story.push(D2)) is reason


def behind_every_gate():
    rules = "minAge: 1h\nwindows: Sat\nafter: staging\napproval: required\nsignedBy: release"
    return on_d1(rules).in_namespace(freeze="{}").push(D2)


def gates_of(story):
    return [GATE_NAMES[hold.why.reason] for hold in story.decision.gated.holds]


def test_it_tells_of_every_gate_that_holds():
    story = behind_every_gate().reacts()
    assert gates_of(story) == ["min-age", "window", "frozen", "after", "approval", "signature"]
    assert f"tagwake approve deploy/web -n shop {D2}" in story.decision.message
    assert story.action.until == at(2 + HOUR)


def test_an_approval_opens_only_its_own_gate():
    story = behind_every_gate().rule(D2, "approved")
    assert gates_of(story) == ["min-age", "window", "frozen", "after", "signature"]


def test_approved_now_skips_all_but_the_signature_and_only_for_that_digest():
    story = behind_every_gate().rule(D2, "approved-now")
    assert gates_of(story) == ["signature"]
    assert story.is_signed(D2).runs == D2
    assert story.push(D3).is_signed(D3).runs == D2


@pytest.mark.parametrize("rules", ["minAge: 1s", "after: staging", "signedBy: release"])
def test_without_its_fact_a_gate_holds(rules):
    story = on_d1(rules).push(D2).has_proof(D2).is_signed(D2).waits(HOUR).loses_the_facts()
    assert outcome(story)
    assert story.facts.absence in story.decision.message


def test_each_gated_reason_is_in_one_row_of_the_table():
    listed = [Reason.REJECTED, *(reason for gate in GATES for reason in gate.reasons)]
    assert Counter(listed) == Counter(
        reason for reason in chain(Reason, *GateReason.__subclasses__()) if reason.state is State.GATED
    )
    assert sorted({GateName.REJECTED, *(gate.name for gate in GATES)}) == sorted(GateName)
