import pytest

from tagwake.model.source import SourceKey
from tagwake.rules.tables.followers import count_followers
from tagwake.rules.tables.triggers import TriggerCache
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
    found = count_followers(cache, SourceKey.named(f"{R}:1.2.0"))
    assert (found.workloads, found.paused) == counts
