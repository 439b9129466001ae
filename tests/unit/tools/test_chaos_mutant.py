"""A mutant that no longer removes its safeguard would let the fault suite pass for the wrong reason."""

from unittest import mock

from tagwake.rules.deciding.step import Patch
from tests.support import D1, D2, R, table
from tests.unit.rules.story import Story
from tools.chaos.mutant import MUTANTS


def mutant(name):
    target, result = MUTANTS[name]
    return mock.patch(target, return_value=result)


def test_without_the_stamp_an_older_event_is_applied():
    story = Story().releases(D2)
    story.tags = table((f"{R}:prod", D1, -1))
    assert not isinstance(story.action, Patch)
    with mutant("stamp"):
        assert isinstance(story.action, Patch)


def test_without_the_guards_a_patch_tests_nothing():
    story = Story().push(D1)
    assert story.action.write.operations != story.action.write.edits
    with mutant("guards"):
        assert story.action.write.operations == story.action.write.edits
