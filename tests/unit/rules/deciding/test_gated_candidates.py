"""The version that a container names bare is polled, checked for a signature and pinned, or none of these."""

import pytest

from tagwake.model.facts import NO_FACTS
from tagwake.model.source import SourceKey
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.deciding.gated_candidates import candidates, named_version
from tagwake.rules.facts.signatures import demands_of, to_check
from tests.support import D1, D2, R
from tests.unit.rules.gated_story import GatedStory


@pytest.mark.parametrize(
    ("image", "is_named"),
    [(f"{R}:1.0.0", True), (f"{R}:1.0.0@{D1}", False), ("mirror.example/api:1.0.0", False), ("busybox:1.0.0", False)],
)
def test_polls_signatures_and_candidates_agree_on_the_named_version(image, is_named):
    story = GatedStory(f"web={R} semver:^1", image, "signedBy: release").push(D1, f"{R}:1.0.0").push(D2, f"{R}:1.1.0")
    entry, trigger, named = story.entry, story.entry.triggers[0], story.tags.latest(SourceKey.named(f"{R}:1.0.0"))
    (demand,) = demands_of(entry)
    awaited, _ = to_check(demand.candidates, story.tags, NO_FACTS)
    offered = [each.release for each in candidates(entry, trigger, policy_of(entry, trigger), story.tags, NO_FACTS)]
    assert (named_version(entry, trigger) is not None, named in awaited, named in offered) == (is_named,) * 3
