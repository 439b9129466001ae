import pytest

from tagwake.indexing.index import index
from tagwake.model.config import IndexerConfig
from tagwake.model.health import HEALTHY
from tagwake.model.kinds import kind_of
from tagwake.model.workload import read_workload
from tagwake.rules.deciding.step import Update
from tagwake.rules.gates.table import GATE_NAMES
from tagwake.rules.health.trials import Trials
from tests.support import R, at, stepped, table
from tools.bench.crowd import CROWD, Follower, current
from tools.bench.held_crowd import GATES, population
from tools.sandbox.objects import digest


@pytest.mark.parametrize("follower", [Follower(f"{R}:prod"), Follower(f"{R}:1.0.0", "semver:^1")])
def test_a_stub_workload_is_healthy_and_not_on_trial(follower: Follower) -> None:
    kind, trials = kind_of("apps/v1", "Deployment"), Trials()
    workload = read_workload(current("web", "shop", follower, at(0)), kind.pod_spec)
    entry = index(kind, workload, None, IndexerConfig(), at(1), trials=trials).entry
    assert entry
    assert (entry.observed.health, trials.cases) == (HEALTHY, {})


@pytest.mark.parametrize(("number", "gate"), list(enumerate(GATES)))
def test_a_gated_stub_workload_is_held_by_its_gate_and_needs_no_patch(number, gate):
    follower, kind = population(len(GATES), at(0), gated=True)[number], kind_of("apps/v1", "Deployment")
    workload = read_workload(current("web", CROWD, follower, at(0)), kind.pod_spec)
    entry = index(kind, workload, None, IndexerConfig(), at(0), trials=Trials()).entry
    action = stepped(entry, table((follower.tag, digest("newer"), 1)), now=2)
    assert not isinstance(action, Update)
    assert [GATE_NAMES[decision.reason] for decision in action.decisions] == [gate]
