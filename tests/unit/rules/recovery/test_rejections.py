import pytest

from tagwake.model.names import PAUSE_LABEL, ROLLOUT, STAMP
from tagwake.rules.deciding.step import Purpose
from tagwake.rules.reasons import Reason
from tests.support import D1, D2, D3, R
from tests.unit.rules.story import FAILED, Story, prod, verdict_label


def rolled_back():
    return Story().proves(D1).fails(D2)


@pytest.mark.parametrize("loses_the_log", [False, True])
@pytest.mark.parametrize("image", [f"{R}:prod", R, " ", prod(D2), f"{R}@{D2}"])
def test_whatever_stands_for_a_rejected_digest_is_set_back(image, loses_the_log):
    story = rolled_back().loses_the_log() if loses_the_log else rolled_back()
    assert story.sets(image).reacts().images == [prod(D1)]
    assert [patch.purpose for patch in story.patches] == [Purpose.SET_BACK]


@pytest.mark.parametrize("image", [f"{R}:prod", R, " "])
def test_so_is_a_bare_tag_over_an_undo_onto_a_rejected_digest_while_no_tag_is_known(image):
    story = rolled_back().undo().sets(image).loses_the_log()
    assert (story.reacts().images, story.rejected) == ([prod(D1)], {D2})


def test_setting_another_digest_back_does_not_forget_what_the_bare_tag_stands_for():
    story = rolled_back().sets(prod(D3)).reacts()
    assert story.loses_the_log().sets(f"{R}:prod").reacts().images == [prod(D1)]


def test_keeping_a_rejected_digest_out_does_not_end_another_releases_trial():
    story = rolled_back().releases(D3).push(D2).sets(prod(D2)).reacts()
    assert story.images == [prod(D3)]
    assert story.becomes(FAILED).reacts().images == [prod(D1)]


def test_a_rejection_outlasts_the_stamp_the_rules_and_the_tags_return():
    story = rolled_back().annotate(ROLLOUT, None).releases(D3).annotate(STAMP, None).releases(D2)
    assert (story.images, story.reason) == ([prod(D3)], Reason.REJECTED)


@pytest.mark.parametrize("verdict", ["approved", "approved-now"])
def test_an_approved_digest_rolls_and_is_on_trial_again(verdict):
    story = rolled_back().rule(D2, verdict).reacts()
    assert (story.images, story.patches[0].purpose) == ([prod(D2)], Purpose.RELEASE)
    assert (story.becomes(FAILED).reacts().images, story.rejected) == ([prod(D1)], {D2})


@pytest.mark.parametrize("text", ["", "true", "aproved", "approvedly.1"])
def test_a_verdict_that_cannot_be_read_keeps_the_digest_out(text):
    assert Story().proves(D1).label(verdict_label(D2), text).releases(D2).images == [prod(D1)]


def test_a_running_digest_that_gets_the_label_is_left_for_a_healthy_one():
    story = Story().proves(D1).releases(D2).releases(D3).rule(D3, "rejected")
    assert story.reacts().images == [prod(D1)]


def test_where_every_known_image_is_rejected_it_stays_and_says_so():
    story = Story().proves(D1).proves(D2).rule(D1, "rejected").rule(D2, "rejected")
    assert (story.reacts().patches, story.reason) == ([], Reason.RUNS_REJECTED)


def test_a_bare_tag_is_not_pinned_to_a_rejected_digest():
    story = Story(images=f"{R}:prod").rule(D1, "rejected").releases(D1)
    assert (story.images, story.reason) == ([f"{R}:prod"], Reason.RUNS_REJECTED)


def test_on_a_paused_workload_the_return_of_the_bad_tag_is_only_reported():
    story = rolled_back().label(PAUSE_LABEL, "true").sets(f"{R}:prod")
    assert (story.reacts().patches, story.reason) == ([], Reason.ROLLBACK_UNDONE)


def test_broken_rules_hold_a_release_and_no_set_back():
    story = rolled_back().annotate(ROLLOUT, "soak: soon").sets(f"{R}:prod").reacts()
    assert story.images == [prod(D1)]
    assert (story.releases(D3).patches, story.reason) == ([], Reason.RULES_BROKEN)


def test_a_bare_tag_that_is_applied_over_a_pause_is_reported_and_a_chosen_digest_is_not():
    story = Story().proves(D1).label(PAUSE_LABEL, "true").sets(f"{R}:prod")
    assert (story.reacts().patches, story.reason) == ([], Reason.PAUSE_UNDONE)
    assert story.sets(prod(D2)).reason is Reason.PAUSED_BY_LABEL
