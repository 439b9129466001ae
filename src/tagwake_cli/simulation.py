"""What `replay` runs: the indexer's rules and the reactor's step, on a private copy of the objects."""

from collections.abc import Iterator
from datetime import datetime

from tagwake.model.release import ImageEvent
from tagwake.model.site import Site
from tagwake.model.workload import Json, read_workload
from tagwake.rules.deciding.memory import NO_MEMORY
from tagwake.rules.deciding.reasons import State
from tagwake.rules.deciding.step import Patch, step
from tagwake.rules.indexing.entries import entry_for
from tagwake.rules.indexing.index import index, index_deletion, next_entry
from tagwake.rules.indexing.streams import STREAMS, StreamTags, stream_events
from tagwake.rules.patching.patch import apply_patch
from tagwake.rules.tables.tags import Arrival, TagTable
from tagwake.rules.tables.triggers import TriggerCache
from tagwake.runtime.clock import Clock
from tagwake_cli.inputs.recording import Event, StreamEvent, WorkloadEvent

_PROBLEMS = (State.BROKEN, State.HELD, State.REFUSED, State.IGNORED)


class Simulation:
    """Takes a recording's events one by one, and yields what happens as the lines of `replay -o json`.

    Its steps have no memory: a recording is read in an instant, so each set-back in it would look like a fight.
    """

    def __init__(self, site: Site, clock: Clock) -> None:
        self._site, self._clock = site, clock
        self._cache, self._tags, self._streams = TriggerCache(), TagTable(), StreamTags()
        self._copies: dict[str, Json] = {}
        self._recorded: dict[str, WorkloadEvent] = {}
        self._said: dict[str, list[str]] = {}

    def feed(self, event: Event, offset: int) -> Iterator[Json]:
        now = self._clock.now()
        if isinstance(event, WorkloadEvent):
            yield from self._workload(event, now)
            return
        images = self._stream(event) if isinstance(event, StreamEvent) else [event]
        moved = [image.source for image in images if self._tags.observe(image, now, offset) is not Arrival.LATE]
        for key in dict.fromkeys(key for source in moved for key in self._cache.affected_by(source)):
            yield from self._react(key, now)

    def left_alone(self) -> Iterator[Json]:
        """At the end: the triggers that never had a problem to report, and yet did nothing."""
        for key, entry in self._cache.entries.items():
            for decision in step(entry, self._tags, NO_MEMORY, self._clock.now()).decisions:
                if decision.state in (State.UNKNOWN, State.PAUSED):
                    yield {"key": key, "warning": f"left as it is: {decision.message}"}

    def _stream(self, event: StreamEvent) -> list[ImageEvent]:
        key = STREAMS.key(event.stream.metadata.namespace, event.stream.metadata.name)
        new, gone = self._streams.update(key, stream_events(event.stream) if event.present else [])
        for source in gone:
            self._tags.forget(source)
        return new

    def _workload(self, event: WorkloadEvent, now: datetime) -> Iterator[Json]:
        key = event.kind.key(event.workload.metadata.namespace, event.workload.metadata.name)
        old, last = self._cache.entries.get(key), self._recorded.pop(key, None)
        if event.present and last and self._is_status_only(last, event):
            self._recorded[key] = event
            return
        new = index(event.kind, event.workload, old, self._site, now) if event.present else index_deletion(key, old)
        self._cache.put(key, new.entry)
        if new.delta:
            yield {"key": key, "delta": new.delta.value}
        if new.entry is None:
            self._copies.pop(key, None)
            self._said.pop(key, None)
            return
        self._copies[key], self._recorded[key] = event.document, event
        if new.entry.asked.warnings != (old.asked.warnings if old else ()):
            yield from ({"key": key, "warning": warning} for warning in new.entry.asked.warnings)
        yield from self._react(key, now)

    def _is_status_only(self, last: WorkloadEvent, event: WorkloadEvent) -> bool:
        """A cluster without tagwake goes on reporting the old image. That is not someone undoing our patch."""
        same = entry_for(last.kind, last.workload, self._site) == entry_for(event.kind, event.workload, self._site)
        return same and last.document.get("status") != event.document.get("status")

    def _react(self, key: str, now: datetime) -> Iterator[Json]:
        entry = self._cache.entries[key]
        action = step(entry, self._tags, NO_MEMORY, now)
        problems = list(dict.fromkeys(each.message for each in action.decisions if each.state in _PROBLEMS))
        if isinstance(action, Patch):
            patched = apply_patch(self._copies[key], action.write.operations)
            assert patched, "the entry was made from this very copy"
            self._copies[key], kind = patched, entry.workload.kind
            self._cache.put(key, next_entry(kind, read_workload(patched, kind.pod_spec), entry, self._site, now))
            if not entry.asked.problems:  # else those have named the skipped overrides
                problems += action.write.skipped
            yield {"key": key, "images": {change.container.label: change.image for change in action.changes}}
        yield from ({"key": key, "problem": each} for each in problems if each not in self._said.get(key, ()))
        self._said[key] = problems
