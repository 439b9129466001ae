from datetime import UTC, datetime

import pytest

from tagwake.model.arrivals import Arrivals, Seen
from tagwake.model.source import SourceKey
from tagwake.rules.tables.tags import TagTable
from tagwake.rules.tables.triggers import TriggerCache
from tagwake.status.followers import count_followers
from tests.support import R, deployment, entry_of
from tools.sandbox.objects import PAUSED


@pytest.mark.parametrize(
    ("document", "counts"),
    [
        (deployment(f"web={R}:1.2.0"), (1, 0)),
        (deployment(f"web={R}:prod"), (0, 0)),
        (deployment(f"web={R}-next:1.2.0"), (0, 0)),
        (deployment(f"web={R} semver:1.x"), (1, 0)),
        (deployment(f"web={R} semver:2.x"), (0, 0)),
        (deployment(f"a={R}:1.2.0\nb={R} semver:1.x", {"a": "x", "b": "x"}), (1, 0)),
        (deployment(f"a={R}-next semver:1.x\nb={R} semver:2.x", {"a": "x", "b": "x"}), (0, 0)),
        (deployment(f"web={R}:1.2.0", labels={PAUSED: "true"}), (1, 1)),
        (deployment(f"web={R}:1.2.0", kind="Job"), (0, 0)),
    ],
)
def test_a_workload_counts_once_if_the_tag_can_reach_it(document, counts):
    cache, entry = TriggerCache(), entry_of(document)
    cache.put(entry.key, entry)
    found = count_followers(cache, TagTable(), SourceKey.named(f"{R}:1.2.0"))
    assert (found.workloads, found.paused) == counts


@pytest.mark.parametrize(("tag", "past"), [("sha-old", 1), ("sha-a", 1), ("sha-b", 0), ("sha-new", 0)])
def test_it_counts_those_whose_newest_is_past_the_tag(tag, past):
    cache, tags, entry = TriggerCache(), TagTable(), entry_of(deployment(f"web={R} newest:^sha-.*$"))
    cache.put(entry.key, entry)
    first, second, third = (datetime(2026, 1, day, tzinfo=UTC) for day in (1, 2, 3))
    seen, recent = Seen().with_tags(["sha-old", "sha-a", "sha-b"]), {"sha-a": second, "sha-b": third}
    arrivals = Arrivals(SourceKey.named(f"{R}:{tag}").without_tag(), "^sha-.*$", first, seen, recent)
    tags.note_arrivals(arrivals.key, arrivals)
    found = count_followers(cache, tags, SourceKey.named(f"{R}:{tag}"))
    assert (found.workloads, found.past) == (1, past)
