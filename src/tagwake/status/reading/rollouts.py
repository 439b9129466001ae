"""Finds out each workload's health: from the indexer where there is one, and otherwise by one look at its pods."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.looks import Looker, Subject
from tagwake.model.entry import Entry
from tagwake.model.health import ROLLING, Health
from tagwake.model.workload import Container
from tagwake.rules.health.case import Case, Look, serving_images
from tagwake.rules.health.one_look import judge_by_one_look, needs_a_look
from tagwake.rules.health.progress import read_progress
from tagwake.runtime.clock import Clock
from tagwake.status.reading import OnWarning
from tagwake.status.reading.workloads import Found
from tagwake.wire.answers import WorkloadHealth, load_health

_LOOKS_AT_ONCE = 8


class Rollout(NamedTuple):
    """An entry that has its health, and the images of its ready pods where those are known."""

    entry: Entry
    serving: Mapping[Container, list[str]]


class RolloutReader:
    """Judges workloads by one look each time, with the indexer's rule. `on_warning` hears once of unreadable pods."""

    def __init__(self, cluster: Cluster, clock: Clock, on_warning: OnWarning | None = None) -> None:
        self._looker, self._clock, self._on_warning = Looker(cluster, clock, self._on_right), clock, on_warning
        self._slots = asyncio.Semaphore(_LOOKS_AT_ONCE)
        self._soaking: dict[str, Case] = {}

    async def rollouts(
        self, found: Sequence[Found], judged: Mapping[str, WorkloadHealth] | None = None
    ) -> list[Rollout]:
        """Return each workload's rollout. A health in `judged`, which is the indexer's, counts before any look."""
        subjects, wanted = [], defaultdict(list)
        for entry, live in found:
            known = health_by_indexer(entry, (judged or {}).get(entry.key)) or entry.observed.health
            subjects.append(subject := Subject(entry.with_health(known), read_progress(entry.workload.kind, live)))
            if needs_a_look(*subject):
                wanted[entry.workload.namespace].append(subject)
        now, looks = self._clock.now(), dict[str, Look]()
        for some in await asyncio.gather(*(self._look(*each) for each in wanted.items())):
            looks |= some
        return [self._rollout(entry, looks.get(entry.key, Look(progress, None)), now) for entry, progress in subjects]

    async def serving(self, found: Sequence[Found]) -> dict[str, Mapping[Container, list[str]]]:
        """Return the images of each workload's ready pods, by key. Only those that lack some pods need a look."""
        rollouts = await self.rollouts([Found(entry.with_health(ROLLING), live) for entry, live in found])
        return {each.entry.key: each.serving for each in rollouts}

    def _rollout(self, entry: Entry, look: Look, now: datetime) -> Rollout:
        if entry.observed.health is None:
            entry = entry.with_health(judge_by_one_look(entry, look, now, self._soaking))
        return Rollout(entry, serving_images(entry, look))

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


def health_by_indexer(entry: Entry, judged: WorkloadHealth | None) -> Health | None:
    """Return the indexer's health for a workload, or None if that is of another object or other images."""
    is_of_it = judged and (judged.uid, judged.images) == (entry.workload.uid, entry.images_by_label)
    return load_health(judged.health) if judged and is_of_it else None
