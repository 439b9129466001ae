"""A replace, a rename and a re-creation get past no gate, no rejection and no pause."""

import pytest

from tagwake.model.names import FOLLOW, PAUSE_LABEL, STAMP
from tagwake.rules.deciding.step import Purpose
from tagwake.rules.reasons import State
from tests.support import D1, D2, D3, R
from tests.unit.rules.gated_story import GatedStory, on_d1
from tests.unit.rules.story import FAILED, prod, verdict_label

BARE = f"{R}:prod"
LOSSES = {
    "replace": lambda story: story.is_replaced(),
    "re-creation": lambda story: story.is_replaced(uid="another"),
    "rename": lambda story: story.renames("app", BARE),
}
each_loss = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
stamp_is_lost = pytest.mark.parametrize("uid", [None, "another"])


def bare(rules=""):
    return on_d1(rules, follow="*", images=BARE)


@each_loss
def test_a_release_that_awaits_approval_still_waits(loss):
    story = loss(bare("approval: required").releases(D2))
    assert (story.runs, len(story.patches), story.decision.state) == (D1, 1, State.GATED)
    assert story.rule(D2, "approved").runs == D2


@each_loss
def test_a_freeze_still_holds(loss):
    assert loss(bare().in_namespace(freeze="true").releases(D2)).runs == D1


@each_loss
def test_a_rejection_still_holds(loss):
    story = loss(bare("onFailure: rollback").releases(D2).becomes(FAILED).reacts())
    assert (story.runs, story.rejected, len(story.patches)) == (D1, {D2}, 1)
    assert story.releases(D3).runs == D3


@stamp_is_lost
@pytest.mark.parametrize("image", [BARE, prod(D2)], ids=["bare", "filled in by the webhook"])
def test_a_pause_comes_back_with_the_image(uid, image):
    story = bare().label(PAUSE_LABEL, "true").releases(D2).is_replaced(uid, web=image)
    assert (story.runs, story.labels[PAUSE_LABEL]) == (D1, "true")
    assert [each.purpose for each in story.patches] == [Purpose.RESTORE]


@stamp_is_lost
def test_a_digest_that_a_person_chose_during_a_pause_stays(uid):
    story = bare().label(PAUSE_LABEL, "true").releases(D2).is_replaced(uid, web=prod(D3))
    assert (story.runs, story.labels[PAUSE_LABEL]) == (D3, "true")


def test_a_rejected_digest_that_the_webhook_filled_in_is_set_back():
    story = bare("onFailure: rollback").releases(D2).becomes(FAILED).reacts().is_replaced("another", web=prod(D2))
    assert (story.runs, story.rejected) == (D1, {D2})


@stamp_is_lost
def test_a_release_that_is_due_shares_the_patch(uid):
    story = bare().rule(D3, "rejected").push(D2).is_replaced(uid)
    assert (story.runs, story.rejected, len(story.patches)) == (D2, {D3}, 1)


def test_a_label_that_a_person_removed_stays_removed():
    story = bare().rule(D2, "rejected").label(PAUSE_LABEL, "true").reacts()
    story.label(verdict_label(D2), None).label(PAUSE_LABEL, None)
    assert (story.reacts().rejected, story.is_replaced().reacts().rejected) == (set(), set())
    assert PAUSE_LABEL not in story.labels


def test_the_memory_outlasts_changes_that_come_before_the_patch():
    story = bare("approval: required").releases(D2).is_replaced().label("team", "shop").is_replaced("another")
    assert story.runs == D1


def test_another_repository_starts_afresh():
    other = f"{R}-next:prod"
    story = bare("approval: required").rule(D3, "rejected").push(D2, other).is_replaced(web=other)
    assert (story.runs, story.rejected) == (D2, set())


def test_a_tag_that_it_never_had_gets_a_first_pin():
    story = bare("approval: required").push(D2, f"{R}:next").is_replaced(web=f"{R}:next")
    assert story.reacts().images == [f"{R}:next@{D2}"]


def test_a_container_that_is_added_on_a_tag_that_it_has_gets_no_first_pin():
    story = GatedStory(f"web={BARE}", {"web": BARE, "worker": BARE}, "approval: required").releases(D1).releases(D2)
    assert story.annotate(FOLLOW, "*").reacts().images == [prod(D1)] * 2


def test_without_a_memory_nothing_is_put_back():
    story = bare("approval: required").releases(D2).is_replaced().loses_the_entry()
    assert (STAMP in story.live["metadata"]["annotations"], story.runs) == (False, D2)
