import re

import pytest

from tagwake.delivery.patch import apply_patch, build_patch
from tagwake.model.health import HEALTHY
from tagwake.model.labels import Verdict, fingerprint_of
from tagwake.model.names import OWN_RULES_LABEL, REVISION_LABEL, ROLLOUT, VERDICT_LABELS
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.edit import Edit, verdicts
from tests.support import D1, D2, D3, R, at, others_labels
from tests.unit.rules.story import FAILED, Story, prod, verdict_label
from tools.sandbox.objects import digest

NAME = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"


def test_approvals_never_push_a_rejection_out():
    story = Story().proves(D1).fails(D2)
    for number in range(3, 23):
        edit = Edit(verdicts=verdicts(Verdict.APPROVED, [fingerprint_of(prod(digest(number)))], at(number)))
        story._store(apply_patch(story.live, build_patch(story.entry, edit).operations))
    assert (story.reacts().images, story.rejected) == ([prod(D1)], {D2})
    assert sum(text.startswith("approved") for text in story.labels.values()) == 16


def test_no_rejection_of_a_digest_on_offer_is_dropped():
    tags = [f"{R}:t{number}" for number in range(20)]
    story = Story("*", {f"c{number}": tag for number, tag in enumerate(tags)})
    for tag in tags:
        story.push(D1, tag)
    story.reacts().becomes(HEALTHY).reacts()
    for number, tag in enumerate(tags, 2):
        story.fails(digest(number), tag).becomes(HEALTHY).reacts()
    assert (story.rejected, story.patches[1:]) == (set(map(digest, range(2, 22))), [])
    assert story.images == [f"{tag}@{D1}" for tag in tags]


def test_sixteen_rejections_of_digests_that_are_not_on_offer_are_kept():
    story = Story().proves(D1).label("team", "shop")
    for number in range(2, 22):
        story.fails(digest(number))
    assert story.rejected == set(map(digest, range(5, 22)))
    assert story.labels["team"] == "shop"


def test_a_verdict_replaces_the_digests_last_and_pushes_no_other_out():
    story = Story().proves(D1)
    for number in range(2, 18):
        story.fails(digest(number))
    story.rule(digest(17), "approved").reacts().becomes(FAILED).reacts()
    assert story.rejected == set(map(digest, range(2, 18)))
    assert story.labels[verdict_label(digest(17))] == "rejected.20250101T000017.000000Z"
    assert sum(key.startswith(VERDICT_LABELS) for key in story.labels) == 16


@pytest.mark.parametrize("rules", [None, ""], ids=["no labels", "labels"])
def test_a_rejection_that_races_with_the_release_wins(rules):
    story = Story(rules=rules).proves(D1).push(D2)
    operations = story.patch.operations
    assert apply_patch(story.live, operations)
    assert apply_patch(story.rule(D2, "rejected").live, operations) is None


@pytest.mark.parametrize(("content", "verdict"), [(D1, "rejected"), (D2, "approved")])
def test_a_verdict_that_races_with_a_rollback_wins(content, verdict):
    story = Story().proves(D1).releases(D2).becomes(FAILED)
    operations = story.patch.operations
    assert apply_patch(story.rule(D3, "rejected").live, operations)
    assert apply_patch(story.rule(content, verdict).live, operations) is None


def test_an_approval_that_is_withdrawn_stops_the_release():
    story = Story().proves(D1).fails(D2).rule(D2, "approved")
    operations = story.patch.operations
    assert apply_patch(story.rule(D2, "rejected").live, operations) is None


def test_an_undo_whose_label_is_removed_meanwhile_rejects_nothing():
    story = Story().proves(D1).proves(D2).undo()
    operations = story.patch.operations
    assert apply_patch(story.label(REVISION_LABEL, None).live, operations) is None


def test_without_rules_the_next_release_keeps_the_verdicts_and_says_that_it_has_none():
    story = Story().proves(D1).fails(D2).annotate(ROLLOUT, None).releases(D3)
    assert (list(others_labels(story.live)), story.labels[OWN_RULES_LABEL]) == ([verdict_label(D2)], "none")


def test_every_label_is_valid_beside_a_placeholder_that_looks_like_a_digest():
    long = "c" * 63
    story = Story(f"{long}={R}:prod\nside={R}:side", {long: "placeholder", "side": R + "@sha256:${DIGEST}"})
    assert story.proves(D1).fails(D2).rejected == {D2}
    for key, text in story.labels.items():
        assert re.fullmatch(NAME, key.partition("/")[2])
        assert re.fullmatch(NAME, text)


def test_a_placeholder_that_looks_like_a_digest_does_not_hide_the_release():
    entry = Story().proves(D1).sets(R + "@sha256:${DIGEST}").entry
    assert releases_of(entry, entry.triggers[0].container).fingerprint == fingerprint_of(prod(D1))
