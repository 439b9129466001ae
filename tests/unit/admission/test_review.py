import pytest

from tagwake.delivery.patch import apply_patch
from tagwake.model.kinds import kind_of
from tagwake.model.names import PAUSE_LABEL, REVISION_LABEL, ROLLOUT, STAMP
from tagwake_admission.review import complete, review
from tests.support import D1, D2, NO_SITE, R, at, deployment, react, table
from tests.unit.rules.story import RULES, Story, prod, verdict_label
from tools.sandbox.objects import images_of

FOLLOW, PINNED = f"web={R}:prod", f"{R}:prod@{D1}"
TAGS = table((f"{R}:prod", D1), (f"{R}:next", D2), (f"{R}:1.4.0", D1))
PAUSED = {PAUSE_LABEL: "true"}


def admit(submitted, stored=None, tags=TAGS):
    verdict = review(kind_of(submitted["apiVersion"], submitted["kind"]), "shop", submitted, stored, NO_SITE, at(0))
    complete(verdict, tags, at(0))
    return apply_patch(submitted, verdict.operations), verdict


@pytest.mark.parametrize("kind", ["Deployment", "Job"])
@pytest.mark.parametrize(
    ("image", "result"), [("", PINNED), (" ", PINNED), (f"{R}:prod", PINNED), (f"{R}@{D2}", f"{R}@{D2}")]
)
def test_on_create_a_blank_or_unpinned_image_is_filled(kind, image, result):
    admitted, _ = admit(deployment(FOLLOW, image, kind=kind))
    assert images_of(admitted) == [result]
    assert admit(admitted)[1].operations == []


@pytest.mark.parametrize(("follow", "image"), [(FOLLOW, "placeholder"), (FOLLOW, " "), ("*", f"{R}:prod"), ("*", " ")])
def test_on_update_the_image_and_the_stamp_are_kept_without_a_look_up(follow, image):
    stored = react(deployment(follow, f"{R}:prod"), TAGS)
    admitted, verdict = admit(deployment(follow, image), stored)
    assert admitted == stored
    assert (verdict.to_check, verdict.rejections) == (None, [])
    assert "keeps its image" in verdict.warnings[0]
    assert admit(admitted, stored)[1].operations == []


def test_under_a_star_a_new_tag_is_a_changed_trigger():
    stored = react(deployment("*", f"{R}:prod"), TAGS)
    assert images_of(admit(deployment("*", f"{R}:next"), stored)[0]) == [f"{R}:next@{D2}"]


@pytest.mark.parametrize(
    ("tag", "kept"), [("1.0.0", True), ("1.4.0", True), ("latest", True), ("1.5.0", False), ("2.0.0", False)]
)
def test_with_a_policy_only_a_later_version_passes(tag, kept):
    stored = react(deployment("web semver:minor", f"{R}:1.0.0"), TAGS)
    admitted, _ = admit(deployment("web semver:minor", f"{R}:{tag}"), stored)
    assert images_of(admitted) == (images_of(stored) if kept else [f"{R}:{tag}"])


def test_a_different_digest_passes_with_a_warning():
    admitted, verdict = admit(deployment(FOLLOW, f"{R}@{D2}"), react(deployment(FOLLOW), TAGS))
    assert images_of(admitted) == [f"{R}@{D2}"]
    assert "will be set back" in verdict.warnings[0]


@pytest.mark.parametrize(("image", "result"), [(" ", PINNED), (f"{R}:prod", PINNED), (f"{R}:hotfix", f"{R}:hotfix")])
def test_on_a_paused_workload_a_persons_choice_wins(image, result):
    stored = deployment(FOLLOW, PINNED, labels=PAUSED)
    assert images_of(admit(deployment(FOLLOW, image, labels=PAUSED), stored)[0]) == [result]


def test_an_update_that_writes_a_new_stamp_is_left_alone():
    submitted = deployment(FOLLOW, "other:1", annotations={STAMP: "{}"})
    assert admit(submitted, react(deployment(FOLLOW), TAGS))[1].operations == []


def test_new_problems_are_all_rejected_and_old_ones_only_warned_of():
    broken = f"wbe={R}:prod\nlgo={R}:prod"
    assert len(admit(deployment(broken))[1].rejections) == 2
    _, verdict = admit(deployment(broken, {"web": "a", "sidecar": "b"}), deployment(broken))
    assert (verdict.rejections, len(verdict.warnings)) == ([], 2)
    assert len(admit(deployment(broken), deployment(f"wbe={R}:prod"))[1].rejections) == 1


def test_a_missing_source_is_a_warning():
    admitted, verdict = admit(deployment(FOLLOW), tags=table())
    assert (images_of(admitted), verdict.rejections) == (["placeholder"], [])
    assert "was not found" in verdict.warnings[0]


def test_scaling_changes_nothing_and_looks_nothing_up():
    stored, scaled = deployment(FOLLOW), deployment(FOLLOW)
    scaled["spec"]["replicas"] = 5
    _, verdict = admit(scaled, stored)
    assert (verdict.operations, verdict.to_check) == ([], None)


@pytest.mark.parametrize("image", [" ", "placeholder", f"{R}:prod"])
def test_on_create_a_rejected_digest_is_not_filled_in(image):
    admitted, verdict = admit(deployment(FOLLOW, image, labels={verdict_label(D1): "rejected"}))
    assert (images_of(admitted), verdict.rejections) == ([image], [])


@pytest.mark.parametrize("is_replace", [False, True])
@pytest.mark.parametrize("image", [" ", f"{R}:prod"])
def test_after_a_rollback_a_manifest_keeps_the_image_and_the_rejection(image, is_replace):
    story = Story().proves(D1).fails(D2)
    manifest = deployment(FOLLOW, image, annotations={ROLLOUT: RULES})
    if not is_replace:
        manifest["metadata"] = story.live["metadata"]
    assert admit(manifest, story.live, story.tags)[0] == story.live


def test_a_replace_that_names_another_tag_of_a_rejected_digest_does_not_get_it():
    story = Story().proves(D1).fails(D2)
    admitted, _ = admit(deployment(f"web={R}:next", f"{R}:next"), story.live)
    assert (images_of(admitted), list(admitted["metadata"]["labels"])) == ([f"{R}:next"], [verdict_label(D2)])


def test_a_replace_keeps_the_pause():
    stored = react(deployment(FOLLOW), TAGS)
    stored["metadata"]["labels"] |= PAUSED
    assert admit(deployment(FOLLOW), stored)[0] == stored


def test_a_renamed_container_keeps_its_image():
    stored, moved_on = react(deployment("*", f"{R}:prod"), TAGS), table((f"{R}:prod", D2))
    assert images_of(admit(deployment("*", {"app": f"{R}:prod"}), stored, moved_on)[0]) == [PINNED]


def test_a_verdict_that_is_removed_by_itself_stays_removed():
    story = Story().proves(D1).fails(D2)
    stored = story.live
    assert admit(story.label(verdict_label(D2), None).live, stored)[1].operations == []


@pytest.mark.parametrize("paused", [False, True])
def test_a_stored_image_that_is_rejected_is_not_written_again(paused):
    story = Story().proves(D1).proves(D2).rule(D2, "rejected").label(PAUSE_LABEL, str(paused))
    stored = story.live
    assert images_of(admit(story.sets(f"{R}:prod").live, stored, story.tags)[0]) == [prod(D1)]


def test_a_person_who_writes_a_rejected_digest_is_told_to_approve_it():
    story = Story().proves(D1).fails(D2)
    stored = story.live
    _, verdict = admit(story.sets(prod(D2)).live, stored)
    assert (verdict.operations, len(verdict.warnings)) == ([], 1)
    assert "tagwake approve deploy/web -n shop" in verdict.warnings[0]


def test_an_undo_to_before_the_first_stamp_is_not_hidden():
    story = Story(images=prod(D1)).releases(D2)
    stored = story.live
    _, verdict = admit(story.undo().live, stored)
    assert (verdict.operations, verdict.warnings) == ([], [])
    assert (story.reacts().images, story.rejected) == ([prod(D1)], {D2})


def test_a_stamp_that_is_removed_by_itself_is_put_back():
    story = Story().proves(D1)
    stored = story.live
    assert REVISION_LABEL in stored["metadata"]["labels"]
    assert admit(story.annotate(STAMP, None).live, stored)[0] == stored


@pytest.mark.parametrize(("rules", "key"), [("onFailur: rollback", "onFailur"), ("soak: 10", "soak")])
def test_bad_rollout_rules_are_rejected_unless_they_were_there_before(rules, key):
    bad = deployment(FOLLOW, annotations={ROLLOUT: rules})
    for stored in (None, deployment(FOLLOW), deployment(FOLLOW, annotations={ROLLOUT: "deadline: soon"})):
        (rejection,) = admit(bad, stored)[1].rejections
        assert rejection.startswith(ROLLOUT)
        assert key in rejection
    _, verdict = admit(bad, bad)
    assert (verdict.rejections, len(verdict.warnings)) == ([], 1)


def test_where_git_says_what_runs_no_image_is_filled_in_or_kept():
    bare = deployment("*", f"{R}:prod", annotations={ROLLOUT: "write: git"})
    stored = react(deployment("*", PINNED, annotations={ROLLOUT: "write: git"}), TAGS)
    assert [images_of(admit(bare, each)[0]) for each in (None, stored)] == [[f"{R}:prod"]] * 2
