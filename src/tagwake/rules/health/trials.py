"""The rollouts that are on trial, and when each must next be looked at. Any other costs nothing here."""

import heapq
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from tagwake.model.entry import Entry
from tagwake.model.health import HEALTHY, Health, HealthState
from tagwake.model.names import ROLLOUT
from tagwake.model.pod import Pod
from tagwake.model.rollout import DEFAULT_RULES, RolloutRules
from tagwake.model.stamp import Standing
from tagwake.model.value import replace
from tagwake.model.workload import Workload
from tagwake.rules.health.pods import has_images, is_failing, read_signs
from tagwake.rules.health.progress import Progress, read_progress
from tagwake.rules.health.trial import Trial, after_look, after_status, begin, next_look
from tagwake.wire.rollout import rules_of

_BETWEEN_LOOKS = timedelta(seconds=2)  # of those that a pod's news asks for


@dataclass(slots=True)
class Case:
    """A trial, and the workload that it is about."""

    entry: Entry
    trial: Trial
    rules: RolloutRules
    due: datetime | None = None
    is_wanted: bool = False  # a look was asked for, whatever the deadline says

    def follow(self, entry: Entry) -> None:
        """Rules that cannot be read leave the last ones in force, so that a slip of the hand ends no soak."""
        self.entry, rules = entry, _rules_of(entry)
        if not rules.problem:
            self.rules = rules

    @property
    def needs_pods(self) -> bool:
        health = self.trial.health
        # Once it has failed, pods could only change who is to blame, and that matters only to a rollback.
        is_open = health.state is not HealthState.FAILED or (self.rules.rolls_back and not health.blames_image)
        return is_open and self.trial.progress.selector is not None


def settled_health(entry: Entry, progress: Progress) -> Health | None:
    """None for a rollout that is still on trial."""
    if _is_healthy(entry) or is_recorded_healthy(entry):
        return HEALTHY
    if entry.observed.ignored or not entry.observed.images:
        return Health(HealthState.UNPROVEN, "tagwake sets none of its images")
    return Health(HealthState.UNPROVEN, progress.unproven) if progress.unproven else None


def is_recorded_healthy(entry: Entry) -> bool:
    for container, image in entry.observed.images.items():
        applied = entry.applied(container)
        if not (applied and applied.standing == Standing.PROVEN and applied.healthy == image):
            return False
    return bool(entry.observed.images) and not entry.is_undone


def _rules_of(entry: Entry) -> RolloutRules:
    """A Namespace that is out of sight holds releases, and must not also cut a soak short."""
    rules, namespace = entry.asked.rules, entry.asked.namespace
    if namespace.problem:
        rules = rules_of(entry.verbatim.annotations.get(ROLLOUT), replace(namespace, problem=None))
    return rules or DEFAULT_RULES


def _is_healthy(entry: Entry) -> bool:
    return entry.observed.health is not None and entry.observed.health.state is HealthState.HEALTHY


class Trials:
    """The indexer, `wait` and `replay` each keep one, so that they judge alike."""

    def __init__(self) -> None:
        self.cases: dict[str, Case] = {}
        self._timers: list[tuple[datetime, str]] = []  # a heap; an item counts only while it is its case's `due`
        self._needing_pods: dict[str, set[str]] = {}  # keys, by namespace
        self._blocked: set[str] = set()  # those of them for which any change of a pod is news
        # By namespace and name. A pod's news can overtake its workload's, and its next may be minutes away.
        self._failing_pods: dict[str, dict[str, Pod]] = {}

    def see(self, entry: Entry, workload: Workload, now: datetime) -> Entry:
        """Takes an entry with the health that it last had, if its images are the same, and gives it today's."""
        if _is_healthy(entry):  # as nearly all are
            self.forget(entry.key)
            return entry
        progress, case = read_progress(entry.workload.kind, workload), self.cases.get(entry.key)
        if health := settled_health(entry, progress):
            self.forget(entry.key)
            return entry.with_health(health)
        was_listening = False
        if case and entry.has_images_of(case.entry):
            case.follow(entry)
            was_listening = entry.key in self._needing_pods.get(entry.workload.namespace, ())
            case.trial = after_status(case.trial, progress, case.rules, now)
        else:
            rules = _rules_of(entry)
            case = Case(entry, begin(entry.observed.health, progress, rules, now), rules)
        case.entry = entry.with_health(case.trial.health)
        self._keep(case)
        if case.needs_pods and not was_listening:
            for pod in self._failing_pods.get(entry.workload.namespace, {}).values():
                self._look_if_news(case, pod, now)
        return case.entry

    def rules_changed(self, entry: Entry) -> None:
        """Its Namespace's have, and the workload is as it was. A look that is now overdue is due at once."""
        if case := self.cases.get(entry.key):
            case.follow(entry.with_health(case.trial.health))
            self._keep(case)

    def looked(self, key: str, pods: Iterable[Pod] | None, now: datetime, lost_nodes: Collection[str] = ()) -> Health:
        """The caller has just read the pods, and has made sure that the case's status is the workload's present one."""
        case = self.cases[key]
        signs = None if pods is None else read_signs(case.entry, case.trial.progress, pods, lost_nodes)
        case.trial = after_look(case.trial, signs, case.rules, now)
        self._keep(case)
        return case.trial.health

    def pod_changed(self, pod: Pod, now: datetime) -> None:
        namespace, fails = pod.metadata.namespace, is_failing(pod)
        if fails and not pod.has_ended:
            self._failing_pods.setdefault(namespace, {})[pod.metadata.name] = pod
        else:
            self._failing_pods.get(namespace, {}).pop(pod.metadata.name, None)
        for key in self._needing_pods.get(namespace, ()) if fails else self._blocked:
            self._look_if_news(self.cases[key], pod, now)

    def forget_pods(self, namespace: str) -> None:
        """No more will be heard of them."""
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
        """The caller must answer with `looked` or `look_at`."""
        while (due := self.next_due()) and due <= now:
            _, key = heapq.heappop(self._timers)
            case = self.cases[key]
            case.due, time = None, next_look(case.trial, case.rules)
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

    def _look_if_news(self, case: Case, pod: Pod, now: datetime) -> None:
        entry, selector, looked_at = case.entry, case.trial.progress.selector, case.trial.looked_at
        is_near = entry.workload.namespace == pod.metadata.namespace
        if is_near and selector and selector.selects(pod.metadata.labels or {}):
            if entry.key in self._blocked or (has_images(pod, entry) and not pod.has_ended):
                self.look_at(entry.key, max(now, looked_at + _BETWEEN_LOOKS) if looked_at else now)

    def _keep(self, case: Case) -> None:
        key = case.entry.key
        if case.trial.health.state is HealthState.HEALTHY:
            self.forget(key)
            return
        self.cases[key] = case
        self._note_need(case, needs_pods=case.needs_pods)
        self._set_timer(case, next_look(case.trial, case.rules))

    def _set_timer(self, case: Case, time: datetime | None) -> None:
        if time and (case.due is None or time < case.due):
            case.due = time
            heapq.heappush(self._timers, (time, case.entry.key))

    def _note_need(self, case: Case, *, needs_pods: bool) -> None:
        key, namespace, trial = case.entry.key, case.entry.workload.namespace, case.trial
        self._blocked.discard(key)
        if needs_pods and (trial.is_obstructed or trial.health.state is HealthState.FAILED):
            self._blocked.add(key)
        if needs_pods:
            self._needing_pods.setdefault(namespace, set()).add(key)
        elif keys := self._needing_pods.get(namespace):
            keys.discard(key)
            if not keys:
                del self._needing_pods[namespace]
