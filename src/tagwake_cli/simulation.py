"""The indexer and the reactor in miniature: the same rules, on a private copy of the objects."""

from collections.abc import Iterator
from datetime import datetime

from tagwake.model.release import ImageEvent
from tagwake.model.site import Site
from tagwake.model.workload import Json, read_workload
from tagwake.rules.deciding.decide import State, changes, decide
from tagwake.rules.indexing.index import entry_for, index, index_deletion
from tagwake.rules.indexing.streams import STREAMS, stream_events
from tagwake.rules.patching.patch import apply_patch, build_patch
from tagwake.rules.tables.tags import Outcome, TagTable
from tagwake.rules.tables.triggers import TriggerCache
from tagwake_cli.inputs.recording import Event, StreamEvent, WorkloadEvent

_PROBLEMS = (State.BROKEN, State.HELD, State.REFUSED, State.IGNORED)


class Simulation:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.cache, self.tags = TriggerCache(), TagTable()
        self._copies: dict[str, Json] = {}
        self._recorded: dict[str, WorkloadEvent] = {}
        self._streams: dict[str, set[str]] = {}
        self._said: dict[str, list[str]] = {}

    def feed(self, event: Event, now: datetime, offset: int) -> Iterator[Json]:
        if isinstance(event, WorkloadEvent):
            yield from self._workload(event, now)
            return
        images = self._stream(event) if isinstance(event, StreamEvent) else [event]
        moved = [image.key for image in images if self.tags.observe(image, now, offset) is not Outcome.LATE]
        for key in dict.fromkeys(key for tag in moved for key in self.cache.affected_by(tag)):
            yield from self._react(key, now)

    def _stream(self, event: StreamEvent) -> list[ImageEvent]:
        name = STREAMS.key(event.stream.metadata.namespace, event.stream.metadata.name)
        images = stream_events(event.stream) if event.present else []
        before, self._streams[name] = self._streams.get(name, set()), {image.key for image in images}
        for gone in before - self._streams[name]:
            self.tags.remove(gone)
        return images

    def _workload(self, event: WorkloadEvent, now: datetime) -> Iterator[Json]:
        key = event.kind.key(event.workload.metadata.namespace, event.workload.metadata.name)
        old, last = self.cache.entries.get(key), self._recorded.pop(key, None)
        if event.present and last and self._is_status_only(last, event):
            self._recorded[key] = event
            return
        new = index(event.kind, event.workload, old, self._site, now) if event.present else index_deletion(key, old)
        self.cache.put(key, new.entry)
        if new.delta:
            yield {"key": key, "delta": new.delta.value}
        if new.entry is None:
            self._copies.pop(key, None)
            self._said.pop(key, None)
            return
        self._copies[key], self._recorded[key] = event.document, event
        if new.entry.warnings != (old.warnings if old else ()):
            yield from ({"key": key, "warning": warning} for warning in new.entry.warnings)
        yield from self._react(key, now)

    def _is_status_only(self, last: WorkloadEvent, event: WorkloadEvent) -> bool:
        """A cluster without tagwake goes on reporting the old image. That is not someone undoing our patch."""
        same = entry_for(last.kind, last.workload, self._site) == entry_for(event.kind, event.workload, self._site)
        return same and last.document.get("status") != event.document.get("status")

    def _react(self, key: str, now: datetime) -> Iterator[Json]:
        entry = self.cache.entries[key]
        decisions = decide(entry, self.tags)
        problems = list(dict.fromkeys(each.reason for each in decisions if each.state in _PROBLEMS))
        if wanted := changes(decisions):
            patch = build_patch(entry, wanted)
            patched = apply_patch(self._copies[key], patch.operations)
            assert patched, "the entry was made from this very copy"
            self._copies[key] = patched
            workload = read_workload(patched, entry.kind.pod_spec)
            self.cache.put(key, index(entry.kind, workload, entry, self._site, now).entry)
            problems += (each for each in patch.skipped if not entry.problems)
            yield {"key": key, "images": {change.container.label: change.image for change in wanted}}
        yield from ({"key": key, "problem": each} for each in problems if each not in self._said.get(key, ()))
        self._said[key] = problems
