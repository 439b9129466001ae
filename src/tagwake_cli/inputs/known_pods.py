"""The pods that a recording has told of so far. They stand in for the API server when a rollout is looked at."""

from datetime import datetime

from tagwake.model.health import Health
from tagwake.model.pod import Pod
from tagwake.rules.health.pods import has_images, is_failing, pods_of
from tagwake.rules.health.trials import Trials
from tagwake_cli.inputs.recording import PodsEvent


class KnownPods:
    """A namespace that no event has named counts as one whose pods cannot be read."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._pods: dict[str, dict[str, Pod]] = {}
        self._lost_nodes: dict[str, list[str]] = {}

    def take(self, event: PodsEvent, now: datetime) -> None:
        pods = self._pods.setdefault(event.namespace, {})
        self._lost_nodes[event.namespace] = event.lost_nodes
        pods |= {pod.metadata.name: pod for pod in event.changed}
        gone = [pods.pop(name) for name in event.gone if name in pods]
        for pod in (*event.changed, *gone):
            self._trials.pod_changed(pod, now)

    def show_a_crash(self, key: str) -> bool:
        case = self._trials.cases.get(key)
        if case is None or not case.needs_pods:
            return False
        pods = pods_of(case.trial.progress, self._pods.get(case.entry.workload.namespace, {}).values())
        return any(is_failing(pod) and has_images(pod, case.entry) for pod in pods)

    def look(self, key: str, now: datetime) -> Health:
        case = self._trials.cases[key]
        namespace = case.entry.workload.namespace
        is_readable = namespace in self._pods and case.trial.progress.selector is not None
        pods = self._pods[namespace].values() if is_readable else None
        return self._trials.looked(key, pods, now, self._lost_nodes.get(namespace, ()))
