"""How each workload's rollout goes: by the indexer's word with `--server`, and otherwise by one look."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.looks import Looker, Subject
from tagwake.model.entry import Entry, Trigger
from tagwake.model.health import Health
from tagwake.model.workload import Container
from tagwake.rules.health.case import Look
from tagwake.rules.health.one_look import Judgement, judge_by_one_look, needs_a_look, serving_images
from tagwake.rules.health.progress import read_progress
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.wire.answers import WorkloadHealth, load_health
from tagwake_cli.inputs.indexer import judged_workloads
from tagwake_cli.inputs.workloads import Found
from tagwake_cli.render.terminal import warn

_LOOKS_AT_ONCE = 8


class Rollout(NamedTuple):
    """An entry that has its health, and the images of its ready pods where those are known."""

    entry: Entry
    serving: Mapping[Container, list[str]]
    until: datetime | None = None  # when time alone may change its health

    def serving_in(self, trigger: Trigger) -> list[str] | None:
        return self.serving.get(trigger.container) if trigger.container else None


class RolloutReader:
    """Judges workloads by one look each time, with the indexer's rule. `on_warning` hears once of unreadable pods."""

    def __init__(self, cluster: Cluster, clock: Clock, on_warning: Callable[[str], None] | None = None) -> None:
        self._looker, self._clock, self._on_warning = Looker(cluster, clock, self._on_right), clock, on_warning
        self._slots = asyncio.Semaphore(_LOOKS_AT_ONCE)

    async def rollouts(
        self, found: Sequence[Found], judged: Mapping[str, WorkloadHealth] | None = None
    ) -> list[Rollout]:
        """`judged` has the indexer's verdicts, which count before any look."""
        subjects, wanted = [], defaultdict(list)
        for entry, live in found:
            known = health_by_indexer(entry, (judged or {}).get(entry.key))
            subjects.append(subject := Subject(entry.with_health(known), read_progress(entry.workload.kind, live)))
            if needs_a_look(*subject):
                wanted[entry.workload.namespace].append(subject)
        now, looks = self._clock.now(), dict[str, Look]()
        for some in await asyncio.gather(*(self._look(*each) for each in wanted.items())):
            looks |= some
        return [_rollout(entry, looks.get(entry.key, Look(progress, None)), now) for entry, progress in subjects]

    async def _look(self, namespace: str, subjects: Sequence[Subject]) -> dict[str, Look]:
        try:
            async with self._slots:
                return await self._looker.look(namespace, subjects)
        except ApiError as error:
            self._on_right("", namespace, error)
            return {}

    def _on_right(self, resource: str, namespace: str, error: ApiError | None) -> None:
        if error and resource != "nodes" and self._on_warning:
            self._on_warning(
                f"pods are left out, so a rollout may show as rolling or soaking whatever came of it: {error}"
            )
            self._on_warning = None


async def rollouts_of(cluster: Cluster, found: Sequence[Found], namespace: str, server: str | None) -> list[Rollout]:
    judged = {each.key: each for each in await judged_workloads(server, namespace)} if server else {}
    return await RolloutReader(cluster, SYSTEM_CLOCK, lambda text: warn(f"warning: {text}")).rollouts(found, judged)


def _rollout(entry: Entry, look: Look, now: datetime) -> Rollout:
    health, until = Judgement(entry.observed.health) if entry.observed.health else judge_by_one_look(entry, look, now)
    return Rollout(entry.with_health(health), serving_images(entry, look), until)


def health_by_indexer(entry: Entry, judged: WorkloadHealth | None) -> Health | None:
    is_of_it = judged and (judged.uid, judged.images) == (entry.workload.uid, entry.images_by_label)
    return load_health(judged.health) if judged and is_of_it else None
