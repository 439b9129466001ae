"""An undo can take a workload's own rules away, and leave it its Namespace's weaker ones."""

from tagwake.model.health import HEALTHY
from tagwake.model.names import ROLLOUT
from tagwake.model.rollout import NamespaceRules
from tagwake.rules.deciding.reasons import Reason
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
    assert (story.runs, story.reason, story.rejected) == (D1, Reason.NOT_APPROVED, {D2})


def test_rules_that_were_removed_on_purpose_are_not_missed():
    story = on_d2().annotate(ROLLOUT, None).waits(60).reacts().undo().push(D3)
    assert (story.runs, story.rejected) == (D3, {D2})
