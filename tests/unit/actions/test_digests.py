"""What `approve` means without a digest, or with a short one."""

import pytest

from tagwake.actions.digests import chosen_fingerprint, meant_without_a_digest
from tagwake.errors import BadInput
from tagwake.model.labels import Verdict, fingerprint_of
from tests.support import D1, D2, D3, at
from tests.unit.rules.story import Story, prod

APPROVAL, NOW = "approval: required", Verdict.APPROVED_NOW


def meant(story, *waiting, verdict=Verdict.APPROVED, seconds=5, is_complete=True):
    found = meant_without_a_digest(story.entry, list(map(prod, waiting)), verdict, at(seconds), is_complete=is_complete)
    return [each for each in (D1, D2, D3) if fingerprint_of(prod(each)) in found]


def gated(rules=APPROVAL):
    return Story(images=prod(D1), rules=rules)


def test_what_waits_goes_before_a_rejection():
    assert meant(gated().rule(D2, "rejected"), D3) == [D3]


@pytest.mark.parametrize("verdict", [Verdict.APPROVED, NOW])
def test_a_second_run_repeats_the_first_and_never_approves_the_next_release(verdict):
    story = gated().rule(D2, verdict)
    assert meant(story, D2, verdict=verdict) == meant(story, verdict=verdict) == [D2]
    with pytest.raises(BadInput, match=f"has just been approved, and now {prod(D3)} waits; .* {D3}$"):
        meant(story, D3, verdict=verdict)
    assert meant(story, D3, verdict=verdict, seconds=601) == [D3]


def test_now_can_follow_a_plain_approval_only_while_that_digest_waits():
    story = gated().rule(D2, "approved")
    assert meant(story, D2, verdict=NOW) == [D2]
    with pytest.raises(BadInput, match="no release is waiting"):
        meant(story, verdict=NOW)


def test_an_old_approval_is_not_reported_as_if_it_were_this_one():
    with pytest.raises(BadInput, match="no release is waiting"):
        meant(gated().rule(D2, "approved"), seconds=601)


def test_blind_it_lifts_a_rejection_only_where_that_cannot_bring_back_an_earlier_digest():
    assert meant(gated("minAge: 1h").rule(D2, "rejected"), is_complete=False) == [D2]
    for story, verdict in (
        (gated(), Verdict.APPROVED),
        (gated().rule(D2, "rejected"), Verdict.APPROVED),
        (gated("minAge: 1h").rule(D2, "rejected"), NOW),
    ):
        with pytest.raises(BadInput, match="not known what is waiting"):
            meant(story, verdict=verdict, is_complete=False)


def test_a_short_digest_may_be_one_that_waits():
    entry, short = gated().entry, D2[7:19]
    assert chosen_fingerprint(entry, short, [prod(D3), prod(D2)]) == fingerprint_of(prod(D2))
