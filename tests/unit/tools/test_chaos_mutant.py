"""A mutant that no longer removes its safeguard would let the fault suite pass for the wrong reason."""

from datetime import UTC, datetime, timedelta

import pytest

from tagwake.rules.deciding.step import Update
from tagwake.runtime.clock import SYSTEM_CLOCK
from tests.support import D1, D2, R, table
from tests.unit.rules.story import Story, prod
from tools.chaos.launch import shifted_clock
from tools.chaos.mutant import MUTANTS


def test_without_the_stamp_an_older_event_is_applied():
    story = Story().releases(D2)
    story.tags = table((f"{R}:prod", D1, -1))
    assert not isinstance(story.action, Update)
    with MUTANTS["stamp"]():
        assert isinstance(story.action, Update)


def test_without_the_guards_a_patch_tests_nothing():
    story = Story().push(D1)
    assert story.patch.operations != story.patch.edits
    with MUTANTS["guards"]():
        assert story.patch.operations == story.patch.edits


@pytest.mark.parametrize("name", ["gate", "every-gate"])
def test_without_its_gate_a_release_needs_no_approval(name):
    story = Story(images=prod(D1), rules="approval: required").releases(D2)
    assert story.images == [prod(D1)]
    with MUTANTS[name]():
        assert story.reacts().images == [prod(D2)]


def test_with_a_rejection_forgotten_the_failed_digest_returns():
    story = Story().proves(D1).fails(D2)
    assert story.images == [prod(D1)]
    with MUTANTS["rejection"]():
        assert story.reacts().images == [prod(D2)]


def test_a_shifted_clock_is_the_one_that_services_read():
    with shifted_clock(-3600):
        assert SYSTEM_CLOCK.now() <= datetime.now(UTC) - timedelta(hours=1)
