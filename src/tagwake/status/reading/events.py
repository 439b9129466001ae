"""Reads the reactor's Kubernetes Events, which hold what only a reactor can know."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from pydantic import AliasPath, Field

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.watch import pages
from tagwake.model.base import replace
from tagwake.model.entry import Entry, Trigger
from tagwake.model.kinds import Kind
from tagwake.model.labels import fingerprint_of
from tagwake.model.names import (
    EVENT_BEFORE,
    EVENT_CONTAINER,
    EVENT_CONTROLLER,
    EVENT_MESSAGE,
    EVENT_REASON,
    EVENT_RUNNING,
    EVENT_WAITING,
)
from tagwake.model.reference import is_pinned
from tagwake.model.workload import Object
from tagwake.rules.decisions import Decision
from tagwake.rules.events import ONLY_A_REACTOR_KNOWS, EventReason
from tagwake.rules.gates import soak
from tagwake.rules.reasons import BaseReason, State, Why
from tagwake.rules.releases.container import releases_of
from tagwake.status.reading import OnWarning

OWN_EVENTS = f"reportingComponent={EVENT_CONTROLLER}"  # a field selector
# Several reasons can share a kind of Event. Its annotation says which, and otherwise the first stands in.
_OBSTACLES = {str(event): reason for reason, event in reversed(ONLY_A_REACTOR_KNOWS.items())}
# Nor can a command know that some `after` names a workload, whose soak then holds a release.
_BY_NAME: dict[str, BaseReason] = {
    reason.name: reason for reason in (*ONLY_A_REACTOR_KNOWS, soak.Reasons.STILL_SOAKING)
}
_SUCCESSES = (EventReason.IMAGE_UPDATED, EventReason.IMAGE_SET_BACK)


class Event(Object):
    """An Event as the core API shows it, which is the view that the `view` role may read."""

    uid: str = Field(default="", validation_alias=AliasPath("involvedObject", "uid"))
    event_time: str | None = None
    reason: str = ""
    message: str = ""

    @property
    def annotations(self) -> dict[str, str]:
        return self.metadata.annotations or {}


async def events_by_uid(cluster: Cluster, namespace: str, on_warning: OnWarning) -> dict[str, list[Event]]:
    found: list[Event] = []
    query = {"fieldSelector": OWN_EVENTS}
    try:
        async for page, _ in pages(cluster, Kind("events", "v1", "Event").path(namespace), Event, query):
            found += page
    except ApiError as error:
        on_warning(f"Events are left out: {error}")
    return by_uid(found)


def by_uid(found: Iterable[Event]) -> dict[str, list[Event]]:
    """Group Events by their workload's uid, the oldest first."""
    events = defaultdict(list)
    for event in sorted(found, key=lambda each: each.event_time or ""):
        events[event.uid].append(event)
    return events


def with_events(decisions: Sequence[Decision], events: Sequence[Event]) -> list[Decision]:
    """Give pending decisions the obstacle that a reactor has reported since its last patch, if there is one."""
    last = next((each for each in reversed(events) if each.reason in _SUCCESSES or _obstacle(each)), None)
    if last is None or (reason := _obstacle(last)) is None:
        return list(decisions)
    message = last.annotations.get(EVENT_MESSAGE, last.message)
    why = Why(reason, message.rpartition(" is held: ")[2] if reason is soak.Reasons.STILL_SOAKING else message)
    return [replace(each, why=why) if each.state is State.PENDING else each for each in decisions]


def _obstacle(event: Event) -> BaseReason | None:
    return _BY_NAME.get(event.annotations.get(EVENT_REASON, "")) or _OBSTACLES.get(event.reason)


def waiting_by_events(entry: Entry, events: Sequence[Event]) -> list[str]:
    """Return the image of each container's last ReleaseGated, unless it has had a release or a new source since."""
    gated = (each.annotations for each in events if each.reason == EventReason.RELEASE_GATED)
    latest, images = {notes.get(EVENT_CONTAINER): notes for notes in gated}, []
    for trigger in entry.triggers:
        if trigger.container and not trigger.paused and (notes := latest.get(trigger.container.label)):
            image, releases = notes.get(EVENT_WAITING, ""), releases_of(entry, trigger.container)
            then = notes.get(EVENT_RUNNING, ""), notes.get(EVENT_BEFORE, "")
            is_unchanged = then == (releases.fingerprint, releases.fingerprint_before)
            is_new = is_pinned(image) and fingerprint_of(image) != releases.fingerprint
            if is_unchanged and is_new and trigger.could_give(image):
                images.append(image)
    return list(dict.fromkeys(images))


def times_held(trigger: Trigger, image: str, events: Sequence[Event]) -> Iterator[datetime]:
    """Yield the times of the Events that say this image is held, back to the last that was about another."""
    for event in reversed(events):
        notes = event.annotations
        if event.reason == EventReason.IMAGE_UPDATED:
            return
        if event.reason == EventReason.RELEASE_GATED and notes.get(EVENT_CONTAINER) == trigger.label:
            if notes.get(EVENT_WAITING) != image:
                return
            if event.event_time:
                yield datetime.fromisoformat(event.event_time)
