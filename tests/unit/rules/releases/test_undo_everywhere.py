"""An undo is kept on every kind, with or without rules. No other return to an earlier digest is."""

import pytest

from tagwake.model.names import PAUSE_LABEL, REVISION_LABEL
from tagwake.rules.deciding.step import Purpose
from tests.support import D1, D2, D3
from tests.unit.rules.story import FAILED, Story, prod

each_kind = pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
with_and_without_rules = pytest.mark.parametrize("rules", [None, "onFailure: stay"])


def on_d2(**options):
    return Story(**options).proves(D1).releases(D2)


@each_kind
@with_and_without_rules
@pytest.mark.parametrize("is_watched", [True, False])
def test_an_undo_is_kept_and_rejects_what_it_left(kind, rules, is_watched):
    story = on_d2(kind=kind, rules=rules).undo()
    (story if is_watched else story.loses_the_entry()).reacts()
    assert (story.images, story.rejected) == ([prod(D1)], {D2})
    assert [each.purpose for each in story.patches] == [Purpose.UNDO]
    assert story.releases(D3).images == [prod(D3)]


@each_kind
@with_and_without_rules
@pytest.mark.parametrize("manager", ["helm", "kubectl-client-side-apply", "kubectl-set"])
def test_a_pinned_manifest_that_is_applied_again_is_set_back(kind, rules, manager):
    story = on_d2(kind=kind, rules=rules).sets(prod(D1), manager=manager).reacts()
    assert (story.images, story.rejected) == ([prod(D2)], set())


@each_kind
@with_and_without_rules
def test_any_return_from_a_failed_release_is_kept(kind, rules):
    story = on_d2(kind=kind, rules=rules).becomes(FAILED).sets(prod(D1), manager="helm").label("a", "b").reacts()
    assert (story.images, story.rejected) == ([prod(D1)], {D2})


@pytest.mark.parametrize(("image", "kept"), [(D1, D1), (D3, D2)])
def test_oc_undoes_only_to_a_digest_that_ran_before(image, kept):
    assert on_d2(kind="StatefulSet").sets(prod(image), manager="oc").reacts().images == [prod(kept)]


@each_kind
@with_and_without_rules
def test_an_undo_onto_a_rejected_digest_is_never_kept(kind, rules):
    story = on_d2(kind=kind, rules=rules).rule(D1, "rejected").undo().reacts()
    assert (story.images, story.rejected) == ([prod(D2)], {D1})


@each_kind
def test_an_undo_during_a_pause_is_kept_on_resume(kind):
    story = on_d2(kind=kind, rules=None).label(PAUSE_LABEL, "true").undo().reacts().label(PAUSE_LABEL, None).reacts()
    assert (story.images, story.rejected) == ([prod(D1)], {D2})


@each_kind
def test_an_undo_from_a_digest_that_ci_wrote_rejects_that(kind):
    story = Story(kind=kind, rules=None).releases(D1).push(D2).sets(prod(D2), manager="ci").undo().reacts()
    assert (story.images, story.rejected) == ([prod(D1)], {D2})


def test_an_undo_is_kept_on_a_deployment_that_was_stamped_without_labels():
    story = on_d2(rules=None)
    for key in list(story.labels):
        story.label(key, None)
    assert REVISION_LABEL not in story.labels
    assert (story.undo().reacts().images, story.rejected) == ([prod(D1)], {D2})


@each_kind
def test_a_release_without_rules_is_still_one_patch(kind):
    assert len(Story(kind=kind, rules=None).proves(D1).proves(D2).releases(D3).patches) == 1


@each_kind
@pytest.mark.parametrize("edit", [lambda story: story.sets("placeholder"), lambda story: story.is_replaced("another")])
def test_an_undo_outlasts_an_edit_that_comes_before_tagwake_has_kept_it(kind, edit):
    story = edit(on_d2(kind=kind, rules=None).undo()).reacts()
    assert (story.images, story.rejected) == ([prod(D1)], {D2})


@each_kind
def test_an_undo_onto_a_rejected_digest_goes_back_to_what_it_had(kind):
    story = on_d2(kind=kind, rules=None).releases(D3).undo(2).reacts().undo().reacts()
    assert (story.images, story.rejected) == ([prod(D1)], {D3})
