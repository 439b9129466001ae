import pytest

from tagwake.actions.digests import chosen_images
from tagwake.delivery.patch import apply_patch, build_patch
from tagwake.errors import BadInput
from tagwake.rules.recovery.destination import find_destination
from tagwake.rules.recovery.followers import containers_of, following
from tests.support import D1, D2, D3, R, at, deployment, entry_of, react, table
from tools.sandbox.objects import images_of, pod_spec


def rolled_back(document, history=()):
    entry = entry_of(document)
    edit = find_destination(entry, containers_of(entry.triggers), history).edit(entry, (), at(99), pauses=True)
    return apply_patch(document, build_patch(entry, edit).operations)


def test_only_the_containers_of_the_last_patch_go_back_and_a_second_rollback_stays_there():
    document = deployment("*", {"a": f"{R}:a@{D1}", "b": f"{R}:b@{D1}"})
    document = react(react(document, table((f"{R}:a", D2, 9))), table((f"{R}:b", D2, 1)))
    once = rolled_back(document)
    assert images_of(once) == images_of(rolled_back(once)) == [f"{R}:a@{D2}", f"{R}:b@{D1}"]
    assert entry_of(once).asked.paused


def test_a_release_that_ci_wrote_itself_goes_back_one_step():
    document = react(deployment("*", f"{R}:a@{D1}"), table((f"{R}:a", D2)))
    pod_spec(document)["containers"][0]["image"] = f"{R}:a@{D3}"
    history = [{"web": f"{R}:a@{each}"} for each in (D3, D2, D1)]
    assert images_of(rolled_back(document, history)) == [f"{R}:a@{D2}"]


@pytest.mark.parametrize("tags", [table(), table((f"{R}:a", D1))])
def test_a_tag_is_no_previous_digest(tags):
    with pytest.raises(BadInput, match="no previous digest"):
        rolled_back(react(deployment("*", f"{R}:a"), tags))


def test_a_chosen_image_goes_to_the_container_of_its_repository():
    entry = entry_of(deployment("*", {"a": f"{R}:a", "b": "other:1"}))
    triggers = entry.triggers
    assert [each.label for each in chosen_images(entry, triggers, f"{R}@{D1}")] == ["a"]
    assert list(chosen_images(entry, triggers[:1], D1).values()) == [f"{R}:a@{D1}"]
    for ambiguous in (D1, "third:1"):
        with pytest.raises(BadInput, match="which"):
            chosen_images(entry, triggers, ambiguous)


@pytest.mark.parametrize(("image", "count"), [(R, 2), (f"{R}:a", 1), (f"{R}:1.2.0", 1), (f"{R}@{D1}", 1), ("other", 0)])
def test_followers_of_an_image(image, count):
    entry = entry_of(deployment("a\nb semver:1.x", {"a": f"{R}:a@{D1}", "b": f"{R}:1.2.0"}))
    assert len(following(entry, image)) == count
