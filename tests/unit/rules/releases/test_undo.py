import pytest

from tagwake.model.names import PAUSE_LABEL, REVISION_LABEL, ROLLOUT
from tagwake.rules.deciding.step import Purpose
from tagwake.rules.reasons import Reason
from tagwake.rules.releases.undo import is_undone
from tests.support import D1, D2, D3, R, others_labels
from tests.unit.rules.story import FAILED, RULES, Story, prod


@pytest.mark.parametrize("loses_the_log", [False, True])
def test_an_undo_is_kept_and_the_digest_that_it_left_is_rejected(loses_the_log):
    story = Story().proves(D1).proves(D2).undo()
    (story.loses_the_log() if loses_the_log else story).reacts()
    assert [patch.purpose for patch in story.patches] == [Purpose.UNDO]
    assert (story.releases(D2).images, story.rejected, is_undone(story.entry)) == ([prod(D1)], {D2}, False)
    assert story.releases(D3).images == [prod(D3)]


def test_an_undo_over_two_releases_rejects_only_the_one_that_it_left():
    story = Story().proves(D1).proves(D2).proves(D3).undo(2).reacts()
    assert (story.images, story.rejected) == ([prod(D1)], {D3})


def test_an_undo_is_a_way_back_and_so_is_never_rolled_back():
    story = Story().proves(D1).releases(D2).releases(D3).undo().reacts()
    assert story.becomes(FAILED).reacts().images == [prod(D2)]


@pytest.mark.parametrize("rules_at_first", [RULES, None])
def test_an_undo_after_a_set_back_is_kept(rules_at_first):
    story = Story(rules=rules_at_first).proves(D1).releases(D2).annotate(ROLLOUT, RULES).sets(prod(D1)).reacts()
    assert story.images == [prod(D2)]
    assert (story.undo().reacts().images, story.rejected) == ([prod(D1)], {D2})


@pytest.mark.parametrize("first", ["a rollback", "an undo"])
def test_an_undo_onto_a_rejected_digest_is_set_back(first):
    story = Story().proves(D1).releases(D2)
    (story.undo() if first == "an undo" else story.becomes(FAILED)).reacts()
    assert story.undo().images == [prod(D2)]
    assert (story.reacts().images, story.rejected, is_undone(story.entry)) == ([prod(D1)], {D2}, False)


def test_an_undo_onto_a_bare_tag_is_set_back():
    story = Story(images=f"{R}:prod").proves(D1).undo().reacts()
    assert (story.images, story.rejected, is_undone(story.entry)) == ([prod(D1)], set(), False)


def test_an_old_digest_that_is_applied_is_no_undo():
    story = Story().proves(D1).proves(D2).sets(prod(D1)).reacts()
    assert (story.images, story.rejected) == ([prod(D2)], set())


def test_an_undo_during_a_pause_is_kept_once_that_ends():
    story = Story().proves(D1).proves(D2).label(PAUSE_LABEL, "true").undo()
    assert story.reacts().patches == []
    assert (story.label(PAUSE_LABEL, None).reacts().images, story.rejected) == ([prod(D1)], {D2})


def without_its_rules():
    story = Story(rules=None).proves(D1).releases(D2).annotate(ROLLOUT, RULES).proves(D2).undo()
    assert (story.reacts().patches, story.reason) == ([], Reason.UNDO_DROPPED_RULES)
    return story


def test_an_undo_that_dropped_the_rules_is_kept_when_they_return():
    story = without_its_rules().annotate(ROLLOUT, RULES).reacts()
    assert (story.images, story.rejected) == ([prod(D1)], {D2})


def test_an_undo_that_dropped_the_rules_is_forgotten_with_the_label():
    story = without_its_rules().label(REVISION_LABEL, None).reacts()
    assert (story.images, others_labels(story.live)) == ([prod(D2)], {})
