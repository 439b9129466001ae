"""What the reconciler does differently for a workload with gates, and what the metrics then show."""

from prometheus_client import REGISTRY

from tagwake.model.facts import FactKey, Facts, Proof
from tagwake.model.labels import fingerprint_of
from tagwake.model.source import SourceKey
from tagwake.rules.gates.table import GateName
from tagwake.rules.reasons import Reason, State
from tagwake.rules.tables.moves import after_release
from tagwake_reactor.result import Result
from tagwake_reactor.sinks.metrics import GateMetrics
from tagwake_reactor.sinks.reporter import Reporter
from tests.support import D1, D2, D3, R
from tests.unit.reactor.rig import KEY
from tests.unit.reactor.test_reconcile import TAG, Scene
from tools.sandbox.objects import images_of

SOURCE = SourceKey.named(TAG)


class Gated(Scene):
    """It has been given D1, as its first pin."""

    def __init__(self, rules, per_minute=0):
        self.facts = Facts()
        super().__init__(per_minute, image=TAG, annotations={"tagwake.dev/rollout": rules})
        self.reconciler.facts = lambda: self.facts
        assert self.reconcile().applied

    def push(self, digest):
        super().push(digest)
        moves = after_release(self.facts.moves(SOURCE), self.tags.table.latest(SOURCE))
        self.facts.known[FactKey.moves(SOURCE)] = moves


def test_a_patch_that_waits_for_its_turn_is_not_sent_once_the_window_has_closed():
    scene = Gated("windows: [Mon-Sun 00:00-00:01]", per_minute=1)
    scene.clock.skip(55)
    scene.push(D2)
    assert scene.reconcile().awaits_turn
    scene.clock.skip(6)
    assert scene.woken == [KEY]
    assert [each.state for each in scene.reconcile().decisions] == [State.GATED]
    assert images_of(scene.api.live) == [f"{TAG}@{D1}"]


def test_after_a_patch_a_newer_release_is_still_told_as_held():
    scene = Gated("after: staging")
    scene.push(D2)
    scene.push(D3)
    scene.facts.known[FactKey.proof("deployments.apps/staging/web")] = Proof(proven=(fingerprint_of(f"{R}@{D2}"),))
    result = scene.reconcile()
    assert images_of(scene.api.live) == [f"{TAG}@{D2}"]
    assert [each.gated.image for each in result.decisions] == [f"{TAG}@{D3}"]


def test_the_metrics_count_every_gate_that_holds_and_the_longest_wait():
    def shown(name):
        values = {gate: REGISTRY.get_sample_value(name, {"gate": gate}) for gate in GateName}
        return {gate: round(value) for gate, value in values.items() if value}

    scene = Gated("minAge: 1h\napproval: required")
    reporter = Reporter([GateMetrics(scene.clock)], scene.clock)
    scene.push(D2)
    for seconds, waits in ((600, {"min-age": 600, "approval": 600}), (3600, {"approval": 4200})):
        scene.clock.skip(seconds)
        reporter.emit(scene.reconcile(), 0)
        assert (shown("tagwake_gated_triggers"), shown("tagwake_gate_wait_seconds")) == (dict.fromkeys(waits, 1), waits)
    reporter.emit(Result(KEY), 0)
    assert shown("tagwake_gated_triggers") == shown("tagwake_gate_wait_seconds") == {}


def test_a_reactor_that_has_lost_the_broker_opens_no_gate():
    scene = Gated("minAge: 1m")
    scene.push(D2)
    scene.clock.skip(61)
    scene.reconciler.unheard = lambda _: Reason.OUT_OF_TOUCH.format()
    result = scene.reconcile()
    assert ([each.state for each in result.decisions], result.retry) == ([State.HELD], True)
    scene.reconciler.unheard = lambda _: None
    assert scene.reconcile().applied
