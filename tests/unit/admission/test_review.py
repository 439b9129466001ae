import pytest

from tagwake.model.kinds import kind_of
from tagwake.model.names import PAUSE_LABEL, STAMP
from tagwake.rules.patching.patch import apply_patch
from tagwake_admission.review import complete, review
from tests.support import D1, D2, NO_SITE, R, at, deployment, react, table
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
