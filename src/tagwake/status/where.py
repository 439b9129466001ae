"""Where each version is: services across their stages, and the places of one version."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from graphlib import CycleError, TopologicalSorter

from tagwake.model.base import Value
from tagwake.model.entry import WorkloadId
from tagwake.model.group import GROUP
from tagwake.model.kinds import WorkloadKey
from tagwake.model.labels import Verdict, fingerprint_of
from tagwake.rules.gates.table import GateName
from tagwake.status.groups import GroupSummary, summaries
from tagwake.status.published import version_in_words
from tagwake.status.versions import images_named, starts_digest
from tagwake.status.workload import TriggerStatus, WorkloadStatus

Stages = Mapping[str, WorkloadStatus]  # by namespace


class Presence(StrEnum):
    """What a release is to one workload. Users' scripts match these."""

    RUNS = "runs"
    WAITS = "waits"
    REJECTED = "rejected"
    REPLACED = "replaced"  # by a later release


class Place(Value):
    """One release, at one container."""

    workload: WorkloadId
    container: str | None
    image: str
    version: str | None
    presence: Presence
    word: str  # its health, or what it waits for
    reason: str
    group: WorkloadId | None = None  # the named one that the container moves with


def stage_order(statuses: Sequence[WorkloadStatus]) -> list[str]:
    """Return the namespaces, each after those that its workloads' `after` names, and otherwise by name."""
    earlier: dict[str, set[str]] = {each.workload.namespace: set() for each in statuses}
    for each in statuses:
        named = {key.namespace for key in map(WorkloadKey.parse, each.after) if not key.peer}
        earlier[each.workload.namespace] |= (named & earlier.keys()) - {each.workload.namespace}
    sorter, order = TopologicalSorter(earlier), list[str]()
    with suppress(CycleError):  # it still gives those before the cycle
        sorter.prepare()
    while ready := sorted(sorter.get_ready()):
        order += ready
        sorter.done(*ready)
    return order + sorted(earlier.keys() - order)


def services(statuses: Sequence[WorkloadStatus]) -> dict[str, Stages]:
    """Return each service's workloads. Those of one name are one service, and so are those of one promotion."""
    by_key, found = {each.workload.key: each for each in statuses}, defaultdict[str, dict[str, WorkloadStatus]](dict)

    def first_of(status: WorkloadStatus) -> WorkloadId:
        seen = {status.workload.namespace}
        repositories = _repositories(status)
        while True:
            upstreams = (by_key[key] for key in status.after if key in by_key)
            same = (
                each for each in upstreams if each.workload.namespace not in seen and repositories & _repositories(each)
            )
            if (upstream := next(same, None)) is None:
                return status.workload
            status = upstream
            seen.add(status.workload.namespace)

    firsts = {key: first_of(each).short for key, each in by_key.items()}
    for key in sorted(
        by_key, key=lambda key: firsts[key] != by_key[key].workload.short
    ):  # a row is first its own name's
        workload = by_key[key].workload
        name = workload.short if workload.namespace in found[firsts[key]] else firsts[key]
        found[f"{name} in {workload.namespace}" if workload.namespace in found[name] else name][workload.namespace] = (
            by_key[key]
        )
    return dict(sorted(found.items()))


def places_of(typed: str, statuses: Sequence[WorkloadStatus]) -> list[Place]:
    """Return where the releases are that a version or the start of a digest names, in the order of the stages."""
    versions = {image: version for each in statuses for image, version in each.versions.items() if version}
    images = {image for each in statuses for trigger in each.triggers for image in trigger.images}
    named = [
        *images_named(typed, versions),
        *(image for image in images if starts_digest(typed.rpartition("@")[2], image)),
    ]
    # By digest, so that a workload which does not know the version is found too.
    wanted = {fingerprint_of(image) or image: versions.get(image) for image in reversed(named)}
    for group in summaries(statuses).values():  # a release's own digest stands for those of its images
        for release in (each for each in group.releases if starts_digest(typed, f"@{each.digest}")):
            wanted |= dict.fromkeys(release.fingerprints, group.version_of(release))
    stages = {namespace: position for position, namespace in enumerate(stage_order(statuses))}
    in_order = sorted(statuses, key=lambda each: (stages[each.workload.namespace], each.workload.key))
    return [place for status in in_order for place in _places(status, wanted)]


def _places(status: WorkloadStatus, wanted: Mapping[str, str | None]) -> Iterator[Place]:
    rejected = {each.fingerprint for each in status.verdicts if each.verdict is Verdict.REJECTED}
    shown = set()
    for trigger in status.triggers:
        for fingerprint, image in {fingerprint_of(each) or each: each for each in reversed(trigger.images)}.items():
            if fingerprint in wanted and (found := _presence(status, trigger, image, fingerprint in rejected)):
                shown.add(fingerprint)
                group = named_group(status) if trigger.is_in_group else None
                yield Place(status.workload, trigger.container, image, wanted[fingerprint], *found, group)
    # A member also keeps the rejections of the other members' digests.
    for fingerprint in sorted((rejected & wanted.keys()) - shown - _of_other_members(status)):
        image = next((each for each in status.versions if fingerprint_of(each) == fingerprint), fingerprint)
        yield Place(status.workload, None, image, wanted[fingerprint], *_rejection(status, image))


def _presence(
    status: WorkloadStatus, trigger: TriggerStatus, image: str, is_rejected: bool
) -> tuple[Presence, str, str] | None:
    if image == trigger.running:
        health = status.health
        return Presence.RUNS, health.state if health else "", health.message if health else ""
    if group := GroupSummary.of([status]) if trigger.is_in_group else None:
        with_it = [each for each in group.releases if fingerprint_of(image) in each.fingerprints]
        if with_it and all(map(group.rejects, with_it)):
            return Presence.REJECTED, "", f"to lift that, run: {group.id.command('approve')} {with_it[0].digest}"
    if is_rejected:
        return _rejection(status, image)
    if held := next((each for each in trigger.offers if each.image == image), None):
        return (
            Presence.WAITS,
            ",".join(dict.fromkeys(each.gate for each in held.gates)),
            "; ".join(each.reason for each in held.gates),
        )
    if image in trigger.proven:
        return Presence.WAITS, GateName.APPROVAL, "its upstreams have proven it, and it is on offer once it is approved"
    if image == trigger.next:
        return Presence.WAITS, trigger.state, trigger.message
    if image in (trigger.previous, trigger.last_healthy) and fingerprint_of(image):  # a first pin replaces no release
        return Presence.REPLACED, "", f"it now runs {version_in_words(status, trigger.running)}"
    return None


def _rejection(status: WorkloadStatus, image: str) -> tuple[Presence, str, str]:
    approve = status.workload.command("approve", fingerprint_of(image) or image)
    return Presence.REJECTED, "", f"to lift that, run: {approve}"


def named_group(status: WorkloadStatus) -> WorkloadId | None:
    return status.group.id if status.group and status.group.id.kind == GROUP else None


def _of_other_members(status: WorkloadStatus) -> set[str]:
    group = GroupSummary.of([status])
    return {fingerprint for each in group.releases for fingerprint in each.fingerprints} if group else set()


def _repositories(status: WorkloadStatus) -> set[str]:
    return {each.source.key.repository for each in status.triggers if each.source}
