"""The rollouts that are on trial, and when each must next be looked at. Any other costs nothing here."""

import heapq
from collections.abc import Callable, Collection
from datetime import datetime

from tagwake.model.checks import Reading
from tagwake.model.entry import Entry
from tagwake.model.health import Health, HealthState
from tagwake.model.pod import Pod
from tagwake.model.workload import Workload
from tagwake.rules.health.case import Case, Look, settled_health
from tagwake.rules.health.kubelet import has_failed
from tagwake.rules.health.progress import may_be_run_by_rollout, read_progress


class Trials:
    """The open cases. The indexer and `replay` each keep one, so that they judge alike."""

    def __init__(self) -> None:
        self.cases: dict[str, Case] = {}
        self.is_upstream: Callable[[str], bool] = lambda key: False  # some `after` names this workload
        self.may_have_rollouts: Callable[[str], bool] = lambda namespace: False  # Argo's
        self.on_checks_due: Callable[[Case], None] = lambda case: None  # at each change of a case whose checks run
        self._timers: list[tuple[datetime, str]] = []  # a heap; an item counts only while it is its case's `due`
        self._needing_pods: dict[str, dict[str, set[str]]] = {}  # keys, by namespace and their pods' `workload_name`
        self._names: dict[str, str] = {}  # under which each key stands there
        # By namespace, workload and uid. A pod's news can overtake its workload's, and its next may be minutes away.
        self._failing_pods: dict[str, dict[str, set[str]]] = {}

    def see(self, entry: Entry, workload: Workload, now: datetime) -> Entry:
        """Return the entry with its present health. It comes with its last health, if its images are the same."""
        if health := settled_health(entry):  # as nearly all are
            self.forget(entry.key)
            return entry.with_health(health)
        progress, case = read_progress(entry.workload.kind, workload), self.cases.get(entry.key)
        may_be_run = may_be_run_by_rollout(entry.workload.kind, progress) and self.may_have_rollouts(
            entry.workload.namespace
        )
        if case and entry.continues_rollout_of(case.entry):
            case.follow(entry)
            case.see_status(progress, now)
            wants_look = False
        elif progress.unproven and not may_be_run:
            self.forget(entry.key)
            return entry.with_health(Health(HealthState.UNPROVEN, progress.unproven))
        else:
            case = Case.open(entry, progress, now, case)
            # Old pods are the control for a rollback, and may be gone in a moment.
            wants_look = may_be_run or (case.rules.rolls_back and progress.selector is not None)
        self._keep(case)
        failing = self._failing_pods.get(entry.workload.namespace, {})
        has_failing_pods = case.needs_pods and progress.is_seen and bool(failing.pop(entry.workload.name, ()))
        if wants_look or has_failing_pods:
            self.look_at(entry.key, now)
        return case.entry

    def rules_changed(self, entry: Entry) -> None:
        """Take an entry whose Namespace's rules have changed. A look that is now overdue is due at once."""
        if case := self.cases.get(entry.key):
            case.follow(entry)
            self._keep(case)

    def looked(self, key: str, look: Look, now: datetime) -> Health:
        """Judges a case by what was just read of it."""
        case = self.cases[key]
        case.see_look(look, now)
        self._keep(case)
        return case.health

    def checked(self, key: str, name: str, reading: Reading, in_a_row: int, now: datetime) -> None:
        """Judge a case by one more reading of a check."""
        case = self.cases[key]
        if case.see_reading(name, reading, in_a_row, now):
            self.look_at(key, now)
        self._keep(case)

    def pod_changed(self, pod: Pod, now: datetime, *, is_gone: bool = False) -> None:
        namespace, name = pod.metadata.namespace, pod.workload_name
        failing = self._failing_pods.setdefault(namespace, {})
        if has_failed(pod) and not (is_gone or pod.has_ended):
            failing.setdefault(name, set()).add(pod.metadata.uid)
        elif uids := failing.get(name):
            uids.discard(pod.metadata.uid)
        for key in self._needing_pods.get(namespace, {}).get(name, ()):
            if self.cases[key].see_pod(pod, now, is_gone=is_gone):
                self.look_at(key, now)

    def forget_pods(self, namespace: str) -> None:
        """Forget a namespace's failing pods, once they are no longer watched."""
        self._failing_pods.pop(namespace, None)

    def look_at(self, key: str, time: datetime) -> None:
        if case := self.cases.get(key):
            case.is_wanted = True
            self._set_timer(case, time)

    def next_due(self) -> datetime | None:
        while self._timers:
            time, key = self._timers[0]
            if key in self.cases and self.cases[key].due == time:
                return time
            heapq.heappop(self._timers)
        return None

    def take_due(self, now: datetime) -> str | None:
        """Return the key of a case whose look is due. The caller must answer with `looked` or `look_at`."""
        while (due := self.next_due()) and due <= now:
            _, key = heapq.heappop(self._timers)
            case = self.cases[key]
            case.due, time = None, case.next_look
            if case.is_wanted or (time and time <= now):
                case.is_wanted = False
                return key
            self._set_timer(case, time)  # progress has put its deadline off
        return None

    def namespaces_needing_pods(self) -> Collection[str]:
        return self._needing_pods.keys()

    def forget(self, key: str) -> None:
        if case := self.cases.pop(key, None):
            self._note_need(case, needs_pods=False)

    def _keep(self, case: Case) -> None:
        key = case.entry.key
        case.is_upstream = self.is_upstream(key)
        case.entry = case.entry.with_health(case.health)
        if case.trial.state.state is HealthState.HEALTHY or (_is_only_a_question(case) and case.trial.looked_at):
            self.forget(key)
            return
        self.cases[key] = case
        self._note_need(case, needs_pods=case.needs_pods)
        self._set_timer(case, case.next_look)
        if case.checks.records:
            self.on_checks_due(case)

    def _set_timer(self, case: Case, time: datetime | None) -> None:
        if time and (case.due is None or time < case.due):
            case.due = time
            heapq.heappush(self._timers, (time, case.entry.key))

    def _note_need(self, case: Case, *, needs_pods: bool) -> None:
        key, workload = case.entry.key, case.entry.workload
        if name := self._names.pop(key, None):
            by_name = self._needing_pods[workload.namespace]
            by_name[name].discard(key)
            if not by_name[name]:
                del by_name[name]
            if not by_name:
                del self._needing_pods[workload.namespace]
        if needs_pods:
            self._names[key] = name = case.trial.progress.run_by or workload.name
            self._needing_pods.setdefault(workload.namespace, {}).setdefault(name, set()).add(key)


def _is_only_a_question(case: Case) -> bool:
    """Whether it has never had pods, and is a case only until a look has found no Argo Rollout that runs them."""
    trial = case.trial
    return trial.stopped_at == trial.began_at and trial.headway.desired is None and not trial.progress.run_by
