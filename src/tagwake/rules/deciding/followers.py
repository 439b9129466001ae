"""Which triggers follow an image, a repository or a tag."""

from collections.abc import Iterable

from tagwake.errors import BadInput
from tagwake.model.entry import Entry, Trigger
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import Reference, is_pinned, parse_reference, try_reference
from tagwake.model.source import SourceKey
from tagwake.model.stamp import Applied
from tagwake.model.workload import Container
from tagwake.rules.deciding.candidate import arrivals_for, policy_of
from tagwake.rules.releases.questions import released_fingerprint
from tagwake.rules.tables.tags import TagTable
from tagwake.rules.tables.triggers import TriggerCache
from tagwake.wire.answers import Followers


def following(entry: Entry, image: str) -> list[Trigger]:
    """The triggers that follow a repository, a tag or a stream tag. A digest keeps those that run it."""
    wanted = parse_reference(image)

    def follows(trigger: Trigger) -> bool:
        if not (source := trigger.source):
            return False
        running = try_reference(entry.image(trigger.container))
        repository = wanted.spelling if source.key.is_stream else wanted.repository
        tag = (running and running.tag) if source.policy else source.key.tag
        digest = running and running.digest
        return source.key.repository == repository and wanted.tag in (None, tag) and wanted.digest in (None, digest)

    return list(filter(follows, entry.triggers))


def following_repository(entry: Entry, wanted: Reference) -> list[Trigger]:
    """Whatever their tags. A stream's repository is that of the image which it gave."""

    def follows(trigger: Trigger) -> bool:
        if not (source := trigger.source):
            return False
        if not source.key.is_stream:
            return source.key.repository == wanted.repository
        running = try_reference(entry.image(trigger.container))
        return source.key.repository == wanted.spelling or bool(running and running.repository == wanted.repository)

    return list(filter(follows, entry.triggers))


def containers_of(triggers: Iterable[Trigger]) -> list[Container]:
    return list(dict.fromkeys(trigger.container for trigger in triggers if trigger.container))


def last_release(entry: Entry, container: Container) -> str:
    """The fingerprint of what a container has or, if it has gone back since, of what it left."""
    fingerprint, applied = released_fingerprint(entry, container), entry.applied(container)
    if applied and applied.left and fingerprint == fingerprint_of(applied.image):
        return applied.left
    if applied and has_previous_image(entry, container):
        return fingerprint_of(applied.image)
    return fingerprint


def has_previous_image(entry: Entry, container: Container) -> bool:
    """It went back and the stamp does not say so: by `kubectl rollout undo`, or by format version 1's `rollback`."""
    applied, running = entry.applied(container), entry.image(container)
    return applied is not None and is_pinned(running) and running == applied.previous and running != applied.image


def newest_release(entries: Iterable[Entry], image: str) -> str | None:
    """The fingerprint of the image that tagwake applied last among an image's followers. None if it applied none."""
    stamped = [
        (applied, last_release(entry, container))
        for entry in entries
        for container in containers_of(following(entry, image))
        if (applied := entry.applied(container))
    ]

    def recency(item: tuple[Applied, str]) -> tuple[object, ...]:
        applied, fingerprint = item
        # A first pin is as recent as its workload, and says nothing of when its image was pushed.
        is_release = (
            is_pinned(applied.previous) or applied.left is not None or fingerprint != fingerprint_of(applied.image)
        )
        return is_release, applied.order, fingerprint != fingerprint_of(applied.image)

    return max(stamped, key=recency)[1] if stamped else None


def count_followers(cache: TriggerCache, tags: TagTable, tag: SourceKey) -> Followers:
    workloads = paused = past = 0
    for key in set(cache.affected_by(tag)):
        entry = cache.entries[key]
        triggers = [trigger for trigger in entry.triggers if _follows(entry, trigger, tag)]
        if triggers and not entry.observed.ignored:
            workloads += 1
            paused += entry.asked.paused or all(trigger.paused for trigger in triggers)
            arrivals = [arrivals_for(trigger, policy_of(entry, trigger), tags) for trigger in triggers]
            past += all(each and each.is_past(tag.tag) for each in arrivals)
    return Followers(workloads=workloads, paused=paused, past=past)


def _follows(entry: Entry, trigger: Trigger, tag: SourceKey) -> bool:
    if trigger.source is None or trigger.source.key not in (tag, tag.without_tag()):
        return False
    try:
        policy = policy_of(entry, trigger)
    except BadInput:
        return False
    return policy is None or policy.rank(tag.tag) is not None
