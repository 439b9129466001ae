import pytest

from tagwake.model.health import HEALTHY
from tagwake.model.kinds import kind_of
from tagwake.model.site import Site
from tagwake.model.workload import read_workload
from tagwake.rules.health.trials import Trials
from tagwake.rules.indexing.index import index
from tests.support import R, at
from tools.bench.crowd import Follower, current


@pytest.mark.parametrize("follower", [Follower(f"{R}:prod"), Follower(f"{R}:1.0.0", "semver:^1")])
def test_a_stub_workload_is_healthy_and_not_on_trial(follower: Follower) -> None:
    kind, trials = kind_of("apps/v1", "Deployment"), Trials()
    workload = read_workload(current("web", "shop", follower, at(0)), kind.pod_spec)
    entry = index(kind, workload, None, Site(), at(1), trials=trials).entry
    assert entry
    assert (entry.observed.health, trials.cases) == (HEALTHY, {})
