"""Which release a gated workload takes, and the writes that are not releases."""

import pytest

from tagwake.model.base import replace
from tagwake.model.health import HEALTHY
from tagwake.model.names import ROLLOUT
from tagwake.rules.deciding.step import Purpose
from tagwake.rules.gates import approval, signature, window
from tagwake.rules.reasons import Reason, State
from tests.support import D1, D2, D3, R, at, image_event
from tests.unit.rules.gated_story import HOUR, GatedStory, digits, on_d1
from tests.unit.rules.story import FAILED, RULES, prod
from tools.sandbox.objects import digest

D4 = digest(4)
APPROVAL, BARE = "approval: required", f"{R}:prod"
SHUT = f"{APPROVAL}\nminAge: 1h\nwindows: Sat\nafter: staging"


def test_it_takes_the_newest_that_passes_while_the_tag_is_ahead():
    story = on_d1("after: staging").pushes(D2, D3, D4).has_proof(D2, D3)
    assert (story.runs, len(story.patches)) == (D3, 1)
    assert story.decision.gated.image == prod(D4)


def test_one_digest_must_pass_every_gate():
    story = on_d1(f"after: staging\n{APPROVAL}").pushes(D2, D3).has_proof(D2).rule(D3, "approved")
    assert story.runs == D1


def test_it_shows_the_release_that_is_nearest_to_passing():
    story = on_d1(f"after: staging\n{APPROVAL}").pushes(D2, D3).has_proof(D2)
    assert (story.reason, story.decision.gated.image, story.decision.newest) == (
        approval.Reasons.NOT_APPROVED,
        prod(D2),
        prod(D3),
    )


def test_a_withdrawn_digest_is_passed_over():
    assert on_d1("after: staging").pushes(D2, D3, D4).has_proof(D2, withdrawn=digits(D3)).runs == D2


@pytest.mark.parametrize(("later", "runs"), [(9, D2), (10, D1)])
def test_only_the_last_ten_digests_are_candidates(later, runs):
    story = on_d1(APPROVAL).pushes(D2, *map(digest, range(10, 10 + later)))
    assert story.rule(D2, "approved").runs == runs


def test_a_return_drops_those_in_between():
    story = on_d1(APPROVAL).pushes(D2, D3, D2, D4)
    assert story.rule(D3, "approved").runs == D1
    assert story.rule(D2, "approved").runs == D2


@pytest.mark.parametrize("rules", ["minAge: 1h", "signedBy: release"])
def test_without_after_or_approval_only_the_newest_is_a_candidate(rules):
    assert on_d1(rules).push(D2).is_signed(D2).waits(HOUR).push(D3).runs == D1


def test_it_takes_nothing_older_than_its_release_even_once_the_tag_has_dropped_that():
    story = on_d1(APPROVAL).pushes(D2, D3, D4).rule(D4, "approved").reacts()
    assert story.push(D3).rule(D2, "approved").runs == D4


@pytest.mark.parametrize("written", [prod(D3), f"mirror.example/api:prod@{D3}"])
@pytest.mark.parametrize("pushes", [(D2, D3), (D2, D3, D4)])
def test_it_takes_nothing_older_than_someone_gave_it(written, pushes):
    assert GatedStory(images=written, rules=APPROVAL).pushes(*pushes).rule(D2, "approved").runs == D3


def test_a_rejected_newest_does_not_hide_an_earlier_one():
    story = on_d1(APPROVAL).pushes(D2, D3).rule(D3, "rejected")
    assert story.reason is approval.Reasons.NOT_APPROVED
    assert story.rule(D2, "approved").runs == D2
    assert story.reason is Reason.REJECTED


def test_a_digest_that_it_went_back_from_returns_once_approved_though_the_tag_is_ahead():
    story = on_d1(f"{RULES}\n{APPROVAL}").rule(D2, "approved").push(D2).fails(D2)
    assert story.push(D3).runs == D1
    assert story.rule(D2, "approved").runs == D2


def versions(rules, image=f"{R}:1.0.0@{D1}"):
    return GatedStory(f"web={R} semver:^1", image, rules).push(D1, f"{R}:1.0.0")


def test_a_policy_takes_the_highest_version_that_is_old_enough_and_comes_back_for_the_next():
    story = versions("minAge: 1h").push(D3, f"{R}:1.2.0").push(D2, f"{R}:1.1.0").waits(HOUR).push(D4, f"{R}:1.3.0")
    assert story.decision.until == at(story.now + HOUR)
    assert story.runs == D3
    assert story.waits(HOUR).runs == D4


def test_a_policy_takes_an_approved_version_and_never_a_lower_one():
    story = versions(APPROVAL).push(D2, f"{R}:1.1.0").push(D3, f"{R}:1.2.0").push(D4, f"{R}:1.3.0")
    assert story.rule(D3, "approved").runs == D3
    assert story.rule(D2, "approved").runs == D3


@pytest.mark.parametrize("is_highest", [True, False])
def test_a_policy_never_works_its_way_down_from_a_rejected_version(is_highest):
    story = versions("minAge: 1h").push(D2, f"{R}:1.1.0").push(D3, f"{R}:1.2.0").waits(HOUR).rule(D3, "rejected")
    assert (story if is_highest else story.push(D4, f"{R}:1.3.0")).runs == D1


def test_a_new_version_of_the_same_digest_is_a_release():
    story = versions(None, f"{R}:1.0.0").reacts().in_namespace(freeze="{}").push(D1, f"{R}:1.1.0")
    assert story.reacts().images == [f"{R}:1.0.0@{D1}"]
    assert story.in_namespace().reacts().images == [f"{R}:1.1.0@{D1}"]


def test_no_gate_holds_a_way_back():
    story = on_d1(RULES).releases(D2).annotate(ROLLOUT, f"{RULES}\n{SHUT}\nsignedBy: release")
    assert story.in_namespace(freeze="{}").becomes(FAILED).runs == D1
    assert [patch.purpose for patch in story.patches] == [Purpose.ROLLBACK]


@pytest.mark.parametrize("rules", [SHUT, "signedBy: release", "windows: Sat", "minAge: soon"])
@pytest.mark.parametrize("written", [BARE, "placeholder", f"{R}:other", prod(D4)])
def test_a_set_back_restores_the_applied_image_and_not_the_newest(rules, written):
    story = on_d1(rules).push(D2).sets(written)
    assert story.reason is Reason.SET_BACK_WHILE_HELD
    assert story.runs == D1
    assert story.patches[0].purpose is Purpose.SET_BACK


def undone_onto_a_rejected_release():
    """The undo rewinds the stamp, which then says that D2 is applied. D3 is held."""
    story = on_d1(f"{RULES}\n{APPROVAL}").rule(D2, "approved").fails(D2)
    return story.push(D3).undo()


@pytest.mark.parametrize("written", [BARE, "placeholder", f"{R}:other", prod(D2)])
def test_where_the_applied_image_is_rejected_a_set_back_restores_the_healthy_one(written):
    story = undone_onto_a_rejected_release().sets(written)
    assert (story.runs, story.rejected, story.reason) == (D1, {D2}, approval.Reasons.NOT_APPROVED)
    assert story.rule(D3, "approved").runs == D3


def test_a_digest_that_someone_wrote_in_place_of_a_rejected_one_stays():
    assert undone_onto_a_rejected_release().sets(prod(D4)).runs == D4


def test_a_set_back_needs_no_facts():
    assert on_d1(SHUT).push(D2).loses_the_facts().sets(BARE).runs == D1


def test_a_later_release_that_someone_wrote_is_not_set_back():
    assert on_d1(APPROVAL).pushes(D2, D3).sets(prod(D2)).runs == D2


def test_unreadable_rules_hold_one_container_and_still_set_back_another():
    story = GatedStory(f"web={BARE}\nside={R}:side", {"web": "placeholder", "side": "placeholder"}).releases(D1)
    story.annotate(ROLLOUT, "minAge: soon").push(D2, f"{R}:side").sets(BARE)
    assert story.reacts().images == [prod(D1), "placeholder"]


def test_the_first_pin_is_not_held_and_is_never_rolled_back():
    story = GatedStory(images=BARE, rules=f"{RULES}\n{SHUT}").in_namespace(freeze="{}")
    assert story.pushes(D1, D2).runs == D2
    assert story.becomes(FAILED).runs == D2


@pytest.mark.parametrize(("origin", "image"), [("api", BARE), ("harbor", BARE), ("poll", prod(D1))])
def test_a_push_long_after_adoption_is_no_first_pin(origin, image):
    story = GatedStory(images=BARE, rules=APPROVAL).waits(HOUR)
    story.tags.observe(replace(image_event(BARE, D1), origin=origin), at(story.now), 1)
    assert story.reacts().images == [image]
    assert story.rule(D1, "approved").runs == D1


def test_replacing_a_placeholder_is_a_release():
    assert GatedStory(rules=APPROVAL).releases(D1).images == ["placeholder"]


def test_a_signature_holds_the_first_pin_and_says_what_that_means():
    story = GatedStory(images=BARE, rules=f"{SHUT}\nsignedBy: release").releases(D1)
    assert (story.images, story.reason) == ([BARE], signature.Reasons.SIGNATURE_UNKNOWN)
    assert "runs unprotected" in story.decision.message
    assert story.is_signed(D1).runs == D1


def test_a_rejection_holds_the_first_pin_and_says_what_that_means():
    story = GatedStory(images=BARE, rules=APPROVAL).pushes(D1, D2).rule(D2, "rejected").reacts()
    assert (story.images, story.decision.state) == ([BARE], State.EXPOSED)


def test_an_earlier_digest_is_no_first_pin():
    story = GatedStory(images=BARE, rules=f"{APPROVAL}\nsignedBy: release").pushes(D1, D2).is_signed(D1)
    assert story.reacts().images == [BARE]
    assert story.rule(D1, "approved").runs == D1


def test_a_bare_tag_over_a_digest_that_ci_wrote_without_its_tag_is_no_first_pin():
    story = on_d1(APPROVAL).push(D2).sets(f"{R}@{D2}").becomes(HEALTHY).reacts()
    assert story.push(D3).sets(BARE).runs == D2


def test_a_new_tag_from_helm_is_a_first_pin():
    story = GatedStory("*", f"{R}:v1", SHUT).releases(D1, f"{R}:v1").push(D2, f"{R}:v2")
    assert story.sets(f"{R}:v2").runs == D2


def test_a_policy_pins_the_version_that_is_named_while_a_higher_one_waits():
    story = versions("windows: Sat", f"{R}:1.0.0").push(D2, f"{R}:1.1.0")
    assert (story.runs, story.reason) == (D1, window.Reasons.OUTSIDE_WINDOWS)


@pytest.mark.parametrize("namespace", [{"rollout": "minAge: soon"}, {"problem": "its Namespace cannot be read"}])
def test_a_namespace_in_doubt_holds_even_a_first_pin_that_is_approved_now(namespace):
    story = GatedStory(images=BARE, rules=None).in_namespace(**namespace).rule(D1, "approved-now").releases(D1)
    assert (story.images, story.reason) == ([BARE], Reason.RULES_BROKEN)
