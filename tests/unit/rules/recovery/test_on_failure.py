import pytest

from tagwake.model.base import replace
from tagwake.model.health import HEALTHY, ROLLING, Health, HealthState
from tagwake.model.names import FOLLOW, PAUSE_LABEL, ROLLOUT
from tagwake.rules.deciding.step import Purpose
from tagwake.rules.reasons import Reason
from tagwake.rules.recovery.on_failure import why_it_stays
from tagwake.rules.releases.workload import healthy_sets
from tests.support import D1, D2, D3, R, at, image_event, indexed, others_labels
from tests.unit.rules.story import FAILED, RULES, Story, prod
from tools.sandbox.objects import digest

SIDE = f"{R}:side"
S1, S2 = digest(11), digest(12)


def pair():
    story = Story(f"web={R}:prod\nside={SIDE}", {"web": "placeholder", "side": "placeholder"})
    return story.push(S1, SIDE).proves(D1)


def purposes(story):
    return [patch.purpose for patch in story.patches]


def stays(story):
    """Why a failure changes no image."""
    assert purposes(story.becomes(FAILED).reacts()) in ([], [Purpose.RULES])
    return why_it_stays(story.entry)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "Rollout", "Service"])
def test_one_patch_takes_a_failed_release_back_and_rejects_it_and_the_next_push_rolls(kind):
    story = Story(kind=kind).proves(D1).fails(D2)
    assert (story.images, story.rejected, purposes(story)) == ([prod(D1)], {D2}, [Purpose.ROLLBACK])
    assert (story.entry.observed.stamp["web"].image, story.reason) == (prod(D1), Reason.REJECTED)
    assert story.releases(D3).images == [prod(D3)]


def test_with_rules_one_patch_that_leaves_the_template_alone_records_health():
    story = Story().releases(D1).becomes(HEALTHY)
    patch = story.patch
    assert len(story.reacts().patches) == 1
    assert all(each["path"].startswith("/metadata/") for each in patch.edits)
    assert healthy_sets(patch.after) == [{"web": prod(D1)}]


def test_without_rules_the_healthy_set_is_written_with_the_next_release():
    story = Story(rules=None).proves(D1)
    assert story.patches == []
    assert healthy_sets(story.releases(D2).entry) == [{"web": prod(D1)}]
    assert others_labels(story.live) == {}


def test_two_bad_pushes_go_back_to_the_last_healthy_one():
    story = Story().proves(D1).releases(D2).fails(D3)
    assert (story.images, story.rejected) == ([prod(D1)], {D3})


def test_a_bad_push_and_then_a_sidecars_go_back_together():
    story = pair().releases(D2).fails(S2, SIDE)
    assert (story.images, story.rejected) == ([prod(D1), f"{SIDE}@{S1}"], {D2, S2})
    assert purposes(story) == [Purpose.ROLLBACK]


def test_a_container_that_did_not_change_is_not_rejected():
    assert pair().fails(D2).rejected == {D2}


def test_a_healthy_set_with_a_rejected_digest_is_passed_over():
    story = Story().proves(D1).proves(D2).releases(D3).rule(D2, "rejected")
    assert story.becomes(FAILED).reacts().images == [prod(D1)]


def test_a_bare_tag_that_ran_well_does_not_displace_the_healthy_digest():
    story = Story().proves(D1).sets(f"{R}:prod").becomes(HEALTHY).fails(D2)
    assert story.images == [prod(D1)]


def test_a_policy_goes_back_and_waits_while_its_highest_version_is_rejected():
    story = Story(f"web={R} semver:>=1", f"{R}:1.0.0").proves(D1, f"{R}:1.0.0").push(D2, f"{R}:1.1.0")
    story.fails(D3, f"{R}:1.2.0")
    assert (story.images, story.reason) == ([f"{R}:1.0.0@{D1}"], Reason.REJECTED)
    assert story.releases(S1, f"{R}:1.2.1").images == [f"{R}:1.2.1@{S1}"]


@pytest.mark.parametrize("rules", [None, "", "onFailure: stay"])
def test_it_stays_unless_the_rules_say_rollback(rules):
    assert "onFailure: rollback" in stays(Story().proves(D1).releases(D2).annotate(ROLLOUT, rules))


def test_with_unreadable_rules_it_stays_and_names_the_slip():
    why = stays(Story().proves(D1).releases(D2).annotate(ROLLOUT, f"{RULES}\nsoke: 1m"))
    assert '"soke" is unknown' in why
    assert "does not say" not in why


def test_a_paused_workload_stays_until_it_is_resumed():
    story = Story().proves(D1).releases(D2).label(PAUSE_LABEL, "true")
    assert "paused" in stays(story)
    assert story.label(PAUSE_LABEL, None).reacts().images == [prod(D1)]


def test_a_failure_that_is_not_the_images_rejects_nothing():
    story = Story().proves(D1).releases(D2).becomes(Health(HealthState.FAILED, "it cannot be scheduled"))
    assert story.reacts().patches == []


def test_a_way_back_that_fails_goes_no_further():
    assert "went back to" in stays(Story().proves(D1).proves(D2).fails(D3))


def test_a_release_that_was_healthy_is_never_on_trial_again():
    story = Story().proves(D1).proves(D2)
    assert "healthy before" in stays(story)
    assert "healthy before" in stays(story.sets("placeholder").reacts())


def test_a_release_from_before_the_rules_stays():
    assert "under these rules" in stays(Story(rules=None).proves(D1).releases(D2).annotate(ROLLOUT, RULES))


def test_a_digest_that_ci_wrote_stays():
    assert "no release that tagwake made" in stays(Story().proves(D1).push(D2).sets(prod(D2)))


def test_a_first_pin_stays():
    story = Story().proves(D1).annotate(FOLLOW, f"web={R}:next").sets(f"{R}:next").releases(D2, f"{R}:next")
    assert "no release that tagwake made" in stays(story)


def test_without_a_healthy_set_it_stays_and_says_so():
    assert "known to have been healthy" in stays(Story().releases(D1).releases(D2))


def test_it_does_not_go_back_to_a_tag_that_it_no_longer_follows():
    story = Story().proves(D1).annotate(FOLLOW, f"web={R}:next").releases(D2, f"{R}:next")
    assert "known to have been healthy" in stays(story)


def test_a_digest_that_the_healthy_set_needs_cannot_be_rejected_so_it_stays():
    assert "would roll again" in stays(pair().releases(S1))


def test_a_streams_image_without_a_digest_cannot_be_rejected_so_it_stays():
    triggers = '[{"from": {"kind": "ImageStreamTag", "name": "web:prod"}, "fieldPath": "%s"}]'
    story = Story("").annotate("image.openshift.io/triggers", triggers % "spec.template.spec.containers[0].image")
    story.annotate(FOLLOW, None).proves(prod(D1), "shop/web:prod").releases(f"{R}:v2", "shop/web:prod")
    assert "would roll again" in stays(story)


def test_a_release_that_shares_its_patch_with_a_siblings_way_back_is_on_trial():
    story = pair().proves(S2, SIDE).rule(S2, "rejected").releases(D2)
    assert (story.images, len(story.patches)) == ([prod(D2), f"{SIDE}@{S1}"], 1)
    assert story.becomes(FAILED).reacts().images == [prod(D1), f"{SIDE}@{S1}"]


def test_a_healthy_sibling_is_not_rejected_in_favour_of_an_image_that_someone_wrote():
    story = pair().releases(D2).sets(f"{SIDE}@{S2}", 1).becomes(HEALTHY).reacts()
    assert story.images == [prod(D2), f"{SIDE}@{S1}"]
    assert story.becomes(FAILED).reacts().rejected == set()


def test_going_back_by_hand_during_a_pause_does_not_prove_the_release():
    story = Story().proves(D1).releases(D2).label(PAUSE_LABEL, "true").sets(prod(D1)).becomes(HEALTHY).reacts()
    assert story.label(PAUSE_LABEL, None).reacts().images == [prod(D2)]
    assert story.becomes(FAILED).reacts().images == [prod(D1)]


def test_an_old_failure_is_not_held_against_the_same_digest_once_it_is_approved():
    story = Story().proves(D1).releases(D2).becomes(FAILED)
    old = story.entry
    assert indexed(story.live, old).entry.observed.health == FAILED
    story.reacts().rule(D2, "approved").reacts()
    assert (story.images, indexed(story.live, old).entry.observed.health) == ([prod(D2)], ROLLING)


@pytest.mark.parametrize(
    ("content", "earlier_by", "outcome"), [(D2, 0, prod(D2)), (D2, 1, prod(D1)), (D3, 0, prod(D1))]
)
def test_the_release_that_it_left_can_return_from_a_refilled_topic_but_no_older_one(content, earlier_by, outcome):
    story = Story().proves(D1).fails(D2).loses_the_log()
    story.tags.observe(image_event(f"{R}:prod", content), at(story.now - earlier_by), offset=0)
    assert story.reacts().images == [prod(D1)]
    assert story.rule(D2, "approved").reacts().images == [outcome]


def test_so_can_one_that_it_left_two_ways_back():
    story = Story().proves(D1).proves(D2).fails(D3).rule(D2, "rejected").reacts().loses_the_log()
    assert story.images == [prod(D1)]
    story.tags.observe(image_event(f"{R}:prod", D3), at(story.now), offset=0)
    assert story.rule(D3, "approved").reacts().images == [prod(D3)]


def released_together():
    story = Story(f"web={R}:prod\nproxy={R}:proxy", {"web": "placeholder", "proxy": "placeholder"})
    return story.push(digest(11), f"{R}:proxy").proves(D1).push(digest(12), f"{R}:proxy").releases(D2)


def test_the_set_is_restored_and_only_the_blamed_digest_is_rejected():
    story = released_together().becomes(replace(FAILED, blamed=("web",))).reacts()
    rollback, release = story.patches
    assert list(rollback.edit.images.values()) == [prod(D1), f"{R}:proxy@{digest(11)}"]
    assert (release.purpose, story.rejected) == (Purpose.RELEASE, {D2})
    assert story.images == [prod(D1), f"{R}:proxy@{digest(12)}"]


@pytest.mark.parametrize("blamed", [(), ("a container that did not change",)])
def test_where_no_changed_container_is_blamed_all_their_digests_are_rejected(blamed):
    assert released_together().becomes(replace(FAILED, blamed=blamed)).reacts().rejected == {D2, digest(12)}
