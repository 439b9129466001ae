"""Reads what a branch and the pods say of its workloads, and turns that into reports. It writes nothing."""

import asyncio
from collections.abc import Collection, Mapping, Sequence

from tagwake.kube.client import ApiError, Cluster
from tagwake.model.entry import Entry
from tagwake.model.git import GitReport, LineChange
from tagwake.model.workload import Container
from tagwake.rules.deciding.through_git import needs_adoption
from tagwake_committer.branch import Branch, Sighting
from tagwake_committer.places import Source
from tagwake_committer.pods import serving_digest
from tagwake_committer.subjects import Subject, preview_requests

_AT_ONCE = 8


class Survey:
    """What is known of one branch's workloads, by their keys."""

    def __init__(self, branch: Branch, cluster: Cluster) -> None:
        self._branch, self._cluster = branch, cluster
        self.sightings: dict[str, Sighting] = {}
        self._serving: dict[tuple[str, str, str | None], str] = {}  # by a workload's uid, a label and a bare image
        self._previews: dict[str, tuple[LineChange, ...] | str] = {}

    async def look(self, subjects: Sequence[Subject]) -> None:
        self.sightings = await self._branch.look((each.entry, each.place) for each in subjects)

    async def ask_pods(self, subjects: Sequence[Subject]) -> None:
        """Find the digest behind each bare tag, once."""
        bare = {_pod_key(each.entry, c): (each.entry, c) for each in subjects for c in _unadopted(each.entry)}
        slots = asyncio.Semaphore(_AT_ONCE)

        async def ask(entry: Entry, container: Container) -> str:
            async with slots:
                try:
                    return await serving_digest(self._cluster, entry, container)
                except ApiError as error:
                    if error.status != 404:
                        raise
                    return ""

        new = [key for key in bare if key not in self._serving]
        answers = await asyncio.gather(*(ask(*bare[key]) for key in new), return_exceptions=True)
        self._serving = {key: digest for key, digest in self._serving.items() if key in bare}
        for key, answer in zip(new, answers, strict=True):
            if isinstance(answer, BaseException):
                raise answer
            self._serving[key] = answer

    async def preview(self, subjects: Sequence[Subject], others: Collection[Source]) -> None:
        """Work out the commit that these workloads' next images would need."""
        self._previews = {}
        if requests := preview_requests(subjects, self.sightings):
            plan = await self._branch.plan(requests, others)
            self._previews = {**await self._branch.lines(requests, plan), **plan.refused}

    def report(self, subject: Subject) -> GitReport:
        entry, place = subject.entry, subject.place
        sighting, preview = self.sightings[entry.key], self._previews.get(entry.key, ())
        asked = {each.label: self._serving.get(_pod_key(entry, each)) for each in _unadopted(entry)}
        serving: Mapping[str, str] = {label: digest for label, digest in asked.items() if digest is not None}
        return GitReport(
            place.repository,
            place.branch,
            (sighting.source or place.sources[-1]).path,
            problem=sighting.problem,
            images=sighting.images,
            serving={} if sighting.problem else serving,
            changes=() if isinstance(preview, str) else preview,
            no_edit=preview if isinstance(preview, str) else None,
        )


def _unadopted(entry: Entry) -> list[Container]:
    return [each.container for each in entry.triggers if each.container and needs_adoption(entry, each)]


def _pod_key(entry: Entry, container: Container) -> tuple[str, str, str | None]:
    return entry.workload.uid, container.label, entry.image(container)
