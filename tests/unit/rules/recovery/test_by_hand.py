"""`rollback`, `reject` and `resume` in the life of one workload."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagwake.actions.digests import chosen_fingerprint, chosen_images, ruled_last
from tagwake.actions.pause import will_return
from tagwake.delivery.patch import apply_patch, build_patch
from tagwake.errors import BadInput
from tagwake.model.health import HEALTHY
from tagwake.model.labels import fingerprint_of
from tagwake.model.names import PAUSE_LABEL, STAMP
from tagwake.model.reference import digest_of
from tagwake.model.release import RegistryProblem
from tagwake.model.source import SourceKey
from tagwake.rules.reasons import Reason
from tagwake.rules.recovery.destination import Basis, Destination, find_destination, released_apart
from tagwake.rules.recovery.followers import containers_of, newest_release
from tests.support import D1, D2, D3, R, at
from tests.unit.rules.story import FAILED, Story, prod
from tools.sandbox.objects import digest, images_of

D4 = digest(4)
either_way = pytest.mark.parametrize("rules", [None, "onFailure: stay"])


class Incident(Story):
    """A story in which people run commands."""

    def __init__(self, follow="*", images=f"{R}:prod", rules=None):
        super().__init__(follow, images, rules)

    def rollback(self, to=None):
        entry = self.entry
        chosen = to and Destination.of(entry, Basis.CHOSEN, chosen_images(entry, entry.triggers, to))
        return self._goes_to(chosen or self._destination(), (), pauses=True)

    def reject(self):
        destination = self._destination()
        return self._goes_to(destination, destination.digests_left(self.entry), pauses=False)

    def resume(self):
        return self.label(PAUSE_LABEL, None).reacts()

    def rollback_as_released(self, image):
        """Format version 1's command leaves the stamp as it is."""
        return self.label(PAUSE_LABEL, "true").sets(image)

    def _destination(self):
        revisions = (images_of({"spec": json.loads(spec)}) for spec in reversed(self._replica_sets))
        containers = containers_of(self.entry.triggers)
        history = [dict(zip((each.label for each in containers), images, strict=True)) for images in revisions]
        return find_destination(self.entry, containers, history)

    def _goes_to(self, destination, rejected, *, pauses):
        self.basis, edit = destination.basis, destination.edit(self.entry, rejected, at(self.now), pauses=pauses)
        return self._store(apply_patch(self.live, build_patch(self.entry, edit).operations))


def short(content):
    return content.removeprefix("sha256:")[:12]


@either_way
def test_after_two_bad_pushes_it_goes_to_the_last_healthy_image(rules):
    story = Incident(rules=rules).proves(D1).fails(D2).fails(D3).rollback()
    assert (story.images, story.basis) == ([prod(D1)], Basis.HEALTHY)


@either_way
def test_after_a_bad_push_and_then_a_sidecars_both_go_back(rules):
    story = Incident(images={"web": f"{R}:prod", "proxy": f"{R}:proxy"}, rules=rules)
    story.push(D1).proves(D2, f"{R}:proxy").fails(D3).fails(D4, f"{R}:proxy").rollback()
    assert story.images == [prod(D1), f"{R}:proxy@{D2}"]


@either_way
def test_where_nothing_was_healthy_it_takes_the_previous_image_and_says_so(rules):
    story = Incident(rules=rules).releases(D1).releases(D2).rollback()
    assert (story.images, story.basis) == ([prod(D1)], Basis.PREVIOUS)


@either_way
@pytest.mark.parametrize("to", [None, D1, D2])
def test_a_second_rollback_goes_no_further_and_never_forward(rules, to):
    story = Incident(rules=rules).proves(D1).proves(D2).proves(D3).rollback(to).becomes(HEALTHY).reacts().rollback()
    assert (story.images, story.basis) == ([prod(to or D2)], Basis.SAME)


@either_way
def test_an_image_that_was_rolled_back_from_is_no_way_back_for_a_later_release(rules):
    story = Incident(rules=rules).proves(D1).proves(D2).rollback().push(D3).resume().rollback()
    assert story.images == [prod(D1)]


@either_way
@pytest.mark.parametrize("to", [D1, short(D1), f"{R}@{D1}", f"api:prod@{short(D1)}", f"sha256:{short(D1)}", prod(D1)])
def test_a_chosen_digest_keeps_the_tag_however_it_is_spelt(rules, to):
    story = Incident(rules=rules).proves(D1).proves(D2).rollback(to)
    assert story.images == [prod(D1)]
    assert story.push(D3).resume().images == [prod(D3)]


@pytest.mark.parametrize(
    ("to", "error"),
    [
        (short(D4), "no digest that is remembered"),
        (short(D2), "is rejected"),
        (D2, "is rejected"),
        ("v1.2.3", "no tag and no digest"),
        ("api:prod", "write the name in full"),
        (" ", "image"),
    ],
)
def test_a_choice_that_is_unclear_or_rejected_is_refused(to, error):
    story = Incident().proves(D1).proves(D2).rule(D2, "rejected")
    with pytest.raises(BadInput, match=error):
        story.rollback(to)


@either_way
def test_a_version_that_was_pushed_by_mistake_and_deleted_holds_nothing_back(rules):
    story = Incident("web semver:1.x", f"{R}:1.5.0", rules).proves(D1, f"{R}:1.5.0").proves(D2, f"{R}:1.99.0")
    story.tags.report(RegistryProblem(SourceKey.named(f"{R}:1.99.0"), "no such tag", missing=True))
    assert story.rollback().images == [f"{R}:1.5.0@{D1}"]
    assert story.push(D3, f"{R}:1.5.1").resume().images == [f"{R}:1.5.1@{D3}"]


@either_way
def test_when_ci_writes_the_images_itself_it_goes_back_one_step(rules):
    story = Incident(rules=rules).proves(D1)
    for each in (D2, D3, D4):
        story.push(each).sets(prod(each)).becomes(FAILED if each == D4 else HEALTHY).reacts()
    assert story.rollback().rollback().images == [prod(D3)]


def test_without_its_revisions_that_is_refused():
    entry = Incident().proves(D1).sets(prod(D2)).sets(prod(D3)).entry
    with pytest.raises(BadInput, match="someone else wrote its image"):
        find_destination(entry, containers_of(entry.triggers))


@either_way
def test_an_apply_of_the_bare_tag_after_a_rollback_is_reported_and_reject_mends_it(rules):
    story = Incident(rules=rules).proves(D1).proves(D2).rollback().sets(f"{R}:prod").reacts()
    assert story.reason is Reason.ROLLBACK_UNDONE
    assert (story.reject().images, story.rejected) == ([prod(D1)], {D2})
    assert story.resume().sets(f"{R}:prod").reacts().images == [prod(D1)]


@either_way
def test_reject_goes_back_keeps_following_and_may_be_run_twice(rules):
    story = Incident(rules=rules).proves(D1).proves(D2).proves(D3).reject().reacts().reject().reacts()
    assert (story.images, story.rejected, story.reason) == ([prod(D2)], {D3}, Reason.REJECTED)
    assert story.releases(D4).images == [prod(D4)]


@either_way
@pytest.mark.parametrize("first", [Incident.rollback, Incident.reject, lambda story: story])
def test_a_rollback_by_the_released_version_is_understood(rules, first):
    story = Incident(rules=rules).proves(D1).proves(D2).proves(D3).rollback_as_released(prod(D2))
    assert will_return(story.entry, story.tags, at(9))[0] == {fingerprint_of(prod(D3))}
    assert first(story.becomes(HEALTHY).reacts()).images == [prod(D2)]
    assert (story.reject().resume().images, story.rejected) == ([prod(D2)], {D3})


@either_way
@pytest.mark.parametrize("command", [Incident.rollback, Incident.reject])
def test_after_its_rollback_to_a_chosen_image_none_leads_to_the_image_that_it_left(rules, command):
    story = Incident(rules=rules).proves(D1).proves(D2).proves(D3).rollback_as_released(prod(D1))
    with pytest.raises(BadInput, match="may have been rolled back from"):
        command(story.becomes(HEALTHY).reacts())


@either_way
@pytest.mark.parametrize(
    ("then", "certain", "possible"),
    [
        (lambda story: story, {D2}, set()),
        (Incident.loses_the_log, set(), {D2}),
        (lambda story: story.sets(f"{R}:prod"), {D2}, set()),
        (lambda story: story.push(D3), set(), set()),
        (Incident.reject, set(), set()),
        (lambda story: story.resume().label(PAUSE_LABEL, "true"), set(), set()),
    ],
)
def test_resume_knows_whether_the_same_image_returns(rules, then, certain, possible):
    story = then(Incident(rules=rules).proves(D1).proves(D2).rollback())
    expected = tuple({fingerprint_of(prod(each)) for each in digests} for digests in (certain, possible))
    assert will_return(story.entry, story.tags, at(9)) == expected


@pytest.mark.parametrize(("rules", "pushed"), [("minAge: 1h", D2), ("approval: required", D3)])
def test_resume_knows_that_an_image_may_return_through_a_gate(rules, pushed):
    story = Incident().proves(D1).proves(D2).rollback().annotate("tagwake.dev/rollout", rules).push(pushed)
    assert will_return(story.entry, story.tags, at(9)) == (set(), {fingerprint_of(prod(D2))})


def test_the_newest_release_is_not_that_of_a_paused_follower_or_of_a_newcomer():
    production, staging, newcomer = Incident().proves(D1).proves(D2), Incident().proves(D1).proves(D2), Incident()
    newcomer.now = 99
    stories = production, staging.proves(D3), newcomer.proves(D2)
    assert newest_release((each.entry for each in stories), R) == fingerprint_of(prod(D3))
    staging.rollback()
    assert newest_release((each.entry for each in stories), R) == fingerprint_of(prod(D3))


@pytest.mark.parametrize("typed", [D2, short(D2), prod(D2), f"api:prod@{short(D2)}", D2.removeprefix("sha256:")])
def test_approve_reads_a_digest_that_only_a_label_remembers(typed):
    story = Incident().proves(D1).proves(D2).reject().annotate(STAMP, None)
    assert chosen_fingerprint(story.entry, typed) == fingerprint_of(prod(D2))


def test_approve_without_a_digest_lists_those_of_the_last_way_back_and_asks():
    story = Incident(images={"web": f"{R}:prod", "proxy": f"{R}:proxy"}).push(D1).proves(D1, f"{R}:proxy")
    with pytest.raises(BadInput, match="rejected no digest"):
        ruled_last(story.entry)
    story.fails(D2).reject().push(D3).fails(D4, f"{R}:proxy").reject()
    assert story.rejected == {D2, D3, D4}
    with pytest.raises(BadInput, match="several digests got its last verdict") as refusal:
        ruled_last(story.entry)
    assert [each[7:19] in str(refusal.value) for each in (D2, D3, D4)] == [False, True, True]


def app_and_sidecar(rules):
    story = Incident(images={"web": f"{R}:prod", "proxy": f"{R}:proxy"}, rules=rules)
    return story.push(digest(11), f"{R}:proxy").proves(D1)


@either_way
@pytest.mark.parametrize("are_apart", [True, False])
@pytest.mark.parametrize(("position", "digests"), [(0, [D1, digest(12)]), (1, [D2, digest(11)])])
def test_one_container_goes_back_alone(rules, are_apart, position, digests):
    story = app_and_sidecar(rules)
    (story.proves(D2) if are_apart else story.push(D2)).proves(digest(12), f"{R}:proxy")
    assert len(released_apart(story.entry)) == 2 * are_apart
    destination = find_destination(story.entry, [story.entry.triggers[position].container])
    story._goes_to(destination, destination.digests_left(story.entry), pauses=False).reacts()
    assert [digest_of(image) for image in story.images] == digests
    assert story.rejected == {[D2, digest(12)][position]}


def test_an_app_on_trial_is_still_taken_back_after_its_sidecar_was_rejected():
    story = app_and_sidecar("onFailure: rollback").push(D2).releases(digest(12), f"{R}:proxy")
    destination = find_destination(story.entry, [story.entry.triggers[1].container])
    story._goes_to(destination, destination.digests_left(story.entry), pauses=False).becomes(FAILED).reacts()
    assert story.rejected == {D2, digest(12)}


@either_way
def test_a_fix_by_hand_after_a_rollback_can_be_rolled_back(rules):
    story = Incident(rules=rules).proves(D1).proves(D2).rollback().sets(prod(D3)).rollback()
    assert story.images == [prod(D1)]


@pytest.mark.parametrize(("outcome", "image"), [(Incident.proves, D2), (Incident.fails, D1)])
def test_from_a_bare_tag_that_may_pull_anything_it_goes_to_the_last_healthy_image(outcome, image):
    story = outcome(Incident(rules="onFailure: stay").proves(D1), D2).label(PAUSE_LABEL, "true").sets(f"{R}:prod")
    assert story.rollback().images == [prod(image)]


_STEPS = ("proves", "fails", "releases", "ci", "apply", "healthy", "rollback", "reject", "resume", "undo")


@settings(max_examples=60)
@given(st.sampled_from([None, "onFailure: stay", "onFailure: rollback"]), st.lists(st.sampled_from(_STEPS), min_size=8))
def test_a_way_back_is_pinned_is_never_rejected_and_is_the_same_when_repeated(rules, steps):
    story = Incident(rules=rules).proves(D1).proves(D2)
    for number, name in enumerate(steps[:14], 3):
        if name in ("rollback", "reject"):
            was_bare = "@" not in story.images[0]
            try:
                once = getattr(story, name)().images, story.rejected
            except BadInput:
                continue
            assert "@" in story.images[0]
            assert not story.entry.is_rejected(story.images[0])
            if not was_bare and story.reacts().images == once[0]:  # or a newer push has arrived
                assert (getattr(story, name)().images, story.rejected) == once
        elif name == "ci":
            story.push(digest(number)).sets(prod(digest(number)))
        elif name == "apply":
            story.sets(f"{R}:prod")
        elif name == "healthy":
            story.becomes(HEALTHY).reacts()
        elif name in ("resume", "undo"):
            getattr(story, name)()
        else:
            getattr(story, name)(digest(number))


def test_a_stamp_that_began_anew_takes_the_previous_digest_from_the_revisions():
    entry = Incident().releases(D2).entry
    history = [{"web": image} for image in (prod(D2), f"{R}:prod", prod(D1))]
    destination = find_destination(entry, containers_of(entry.triggers), history)
    assert (destination.basis, list(destination.images.values())) == (Basis.PREVIOUS, [prod(D1)])
    with pytest.raises(BadInput, match="no previous digest"):
        find_destination(entry, containers_of(entry.triggers), history[:2])


def test_a_short_digest_that_only_a_revision_has_can_be_chosen():
    entry = Incident().proves(D2).proves(D3).entry
    assert list(chosen_images(entry, entry.triggers, short(D1), [{"web": prod(D1)}]).values()) == [prod(D1)]
