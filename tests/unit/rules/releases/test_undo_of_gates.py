"""An undo can take a workload's gates away, and leave it older rules, or its Namespace's."""

import pytest

from tagwake.model.health import HEALTHY, ROLLING
from tagwake.model.names import ROLLOUT
from tagwake.model.rollout import NamespaceRules
from tagwake.rules.gates import approval
from tagwake.rules.reasons import Reason
from tests.support import D1, D2, D3
from tests.unit.rules.gated_story import GatedStory


def on_d2():
    story = GatedStory(rules=None)
    story.namespace = NamespaceRules(rollout="onFailure: rollback")
    return story.proves(D1).proves(D2).annotate(ROLLOUT, "approval: required").reacts()


def test_releases_wait_until_its_own_rules_return():
    story = on_d2().undo().becomes(HEALTHY).push(D3)
    assert (story.runs, story.reason) == (D1, Reason.UNDO_DROPPED_RULES)
    story.annotate(ROLLOUT, "approval: required")
    assert (story.runs, story.reason, story.rejected) == (D1, approval.Reasons.NOT_APPROVED, {D2})


def test_rules_that_were_removed_on_purpose_are_not_missed():
    story = on_d2().annotate(ROLLOUT, None).waits(60).reacts().undo().push(D3)
    assert (story.runs, story.rejected) == (D3, {D2})


@pytest.mark.parametrize("health", [HEALTHY, ROLLING])
def test_an_undo_to_rules_without_the_gate_does_not_roll_forward(health):
    gated = "onFailure: rollback\napproval: required"
    story = GatedStory().proves(D1).releases(D2).becomes(health).reacts().annotate(ROLLOUT, gated).releases(D3).undo()
    assert (story.runs, story.reason) == (D1, Reason.UNDO_DROPPED_RULES)
    assert (story.annotate(ROLLOUT, gated).runs, story.reason) == (D1, approval.Reasons.NOT_APPROVED)


def test_an_undo_that_leaves_the_gates_as_they_are_is_kept():
    story = GatedStory(rules="windows: 00:00-24:00").proves(D1).proves(D2).undo()
    assert (story.runs, story.rejected) == (D1, {D2})
