"""What `replay` runs: the indexer's rules and the reactor's step, on a private copy of the objects.

The time is the recording's. Each mark moves it on, and whatever falls due on the way happens at its own moment: a
deadline, the end of a soak, a gate that opens. A recording without marks is read in an instant, and has no health.
"""

import itertools
from collections.abc import Iterator, Sequence
from datetime import datetime

from tagwake.delivery.patch import Patch, apply_patch, build_patch
from tagwake.indexing.entries import entry_for
from tagwake.indexing.index import index, index_deletion, next_entry
from tagwake.indexing.namespaces import in_namespace
from tagwake.indexing.streams import STREAMS, StreamTags, stream_events
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Delta, Entry
from tagwake.model.facts import FactKey, Facts
from tagwake.model.health import Health
from tagwake.model.labels import rulings
from tagwake.model.release import ImageEvent, Release
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.model.workload import Json, read_workload
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.step import Purpose, Update, Wait, step
from tagwake.rules.decisions import Decision
from tagwake.rules.facts.needs import NeedTable
from tagwake.rules.facts.proofs import after_entry
from tagwake.rules.health.trials import Trials
from tagwake.rules.reasons import State
from tagwake.rules.releases.workload import has_gone_back_since
from tagwake.rules.tables.moves import after_release
from tagwake.rules.tables.tags import Arrival, TagTable
from tagwake.rules.tables.triggers import TriggerCache
from tagwake.runtime.clock import Clock
from tagwake.status.workload import health_status, held_release
from tagwake_cli.render.rows import held_json
from tagwake_cli.replay.known_pods import KnownPods
from tagwake_cli.replay.recording import (
    RECORDERS_LAG,
    Event,
    NamespaceEvent,
    PodsEvent,
    StreamEvent,
    TimeMark,
    WorkloadEvent,
    logged_at,
)

_PROBLEMS = (State.BROKEN, State.HELD, State.REFUSED, State.IGNORED)
_LEFT_ALONE = (State.UNKNOWN, State.PAUSED, State.GATED, State.EXPOSED)
# A recorded stamp has the live log's offset. The same event must not look older here, for coming early in a file.
_PAST_ANY_LOG = 2**48


class Simulation:
    """Takes a recording's events one by one, and yields what happens as the lines of `replay -o json`.

    Its steps have no memory: it cannot tell who undid a patch, so each set-back would look like a fight.
    """

    def __init__(self, config: IndexerConfig, clock: Clock) -> None:
        self._config, self._clock = config, clock
        self._time: datetime | None = None  # the recording's
        self._cache, self._tags, self._streams, self._trials = TriggerCache(), TagTable(), StreamTags(), Trials()
        self._pods = KnownPods(self._trials)
        self._copies: dict[str, Json] = {}  # with this simulation's patches
        self._recorded: dict[str, WorkloadEvent] = {}  # as the cluster last showed each
        self._waits: dict[str, datetime] = {}
        self._said_problems: dict[str, list[str]] = {}
        self._said_health: dict[str, Health | None] = {}
        self._said_held: dict[str, list[Json]] = {}
        self._known = RecordedFacts()
        self._trials.is_upstream = self._known.needs.is_upstream
        self._namespaces: dict[str, NamespaceRules] = {}

    @property
    def _now(self) -> datetime:
        return self._time or self._clock.now()

    def feed(self, event: Event, offset: int) -> Iterator[Json]:
        for outcome in itertools.chain(self._outcomes(event, offset), self._downstream()):
            yield outcome | {"time": self._time.isoformat()} if self._time else outcome

    def left_alone(self) -> Iterator[Json]:
        """Yield a warning for each trigger that had no problem to report and yet did nothing. Call it at the end."""
        for key, entry in self._cache.entries.items():
            for decision in step(entry, self._tags, NO_MEMORY, self._now, self._known.facts).decisions:
                if decision.state in _LEFT_ALONE:
                    yield {"key": key, "warning": f"left as it is: {decision.message}"}

    def _outcomes(self, event: Event, offset: int) -> Iterator[Json]:
        if isinstance(event, TimeMark):
            yield from self._pass_time(event.seen)
        elif isinstance(event, PodsEvent):
            yield from self._pods_changed(event)
        elif isinstance(event, NamespaceEvent):
            yield from self._namespace(event)
        elif isinstance(event, WorkloadEvent):
            yield from self._workload(event)
        else:
            images = self._stream(event) if isinstance(event, StreamEvent) else [event]
            moved = [image.source for image in images if self._observe(image, offset) is not Arrival.LATE]
            for key in dict.fromkeys(key for source in moved for key in self._cache.affected_by(source)):
                yield from self._react(key)

    def _observe(self, image: ImageEvent, offset: int) -> Arrival:
        if self._time is None:
            arrival = self._tags.observe(image, self._now, offset)
        else:
            arrival = self._tags.observe(image, logged_at(image, self._time), _PAST_ANY_LOG + offset)
        if release := self._tags.latest(image.source):
            self._known.tag_seen(release)
        return arrival

    def _put(self, key: str, entry: Entry | None) -> None:
        self._cache.put(key, entry)
        self._known.entry_seen(key, entry)

    def _downstream(self) -> Iterator[Json]:
        """React for the workloads that wait, by `after`, for one whose proof has changed."""
        while key := self._known.take_woken():
            if key in self._cache.entries:
                yield from self._react(key)

    def _namespace(self, event: NamespaceEvent) -> Iterator[Json]:
        self._namespaces[event.name] = event.rules
        for key, old in list(self._cache.entries.items()):
            if old.workload.namespace == event.name and (entry := in_namespace(old, event.rules)) is not old:
                self._put(key, entry)
                self._trials.rules_changed(entry)
                yield {"key": key, "delta": Delta.UPDATED.value}
                yield from self._react(key)

    def _rules_around(self, event: WorkloadEvent) -> NamespaceRules:
        return self._namespaces.get(event.workload.metadata.namespace, NO_NAMESPACE_RULES)

    def _as_recorded(self, event: WorkloadEvent) -> Entry | None:
        entry = entry_for(event.kind, event.workload, self._config)
        return entry and in_namespace(entry, self._rules_around(event))

    def _pass_time(self, until: datetime) -> Iterator[Json]:
        while due := min(filter(None, (self._trials.next_due(), *self._waits.values())), default=None):
            if due > until:
                break
            self._move_to(due)
            if key := self._trials.take_due(due):
                yield from self._look(key)
            for key in [key for key, time in self._waits.items() if time <= due]:
                yield from self._react(key)
            yield from self._downstream()
        self._move_to(until)

    def _move_to(self, time: datetime) -> None:
        self._time = max(self._time or time, time)

    def _pods_changed(self, event: PodsEvent) -> Iterator[Json]:
        """Apply a PODS line, and take the looks that are due.

        They are taken at once, since the indexer's pause between looks may have ended sooner than ours would.
        """
        self._pods.take(event, self._now, (each.workload for each in self._recorded.values()))
        yield from self._looks_due()

    def _looks_due(self) -> Iterator[Json]:
        while key := self._trials.take_due(self._now):
            yield from self._look(key)

    def _look(self, key: str) -> Iterator[Json]:
        self._put(key, self._cache.entries[key].with_health(self._pods.look(key, self._now)))
        yield from self._react(key)

    def _stream(self, event: StreamEvent) -> list[ImageEvent]:
        key = STREAMS.key(event.stream.metadata.namespace, event.stream.metadata.name)
        new, gone = self._streams.update(key, stream_events(event.stream) if event.present else [])
        for source in gone:
            self._tags.forget(source)
        return new

    def _workload(self, event: WorkloadEvent) -> Iterator[Json]:
        key = event.kind.key(event.workload.metadata.namespace, event.workload.metadata.name)
        last, self._recorded[key] = self._recorded.get(key), event
        if event.present and last and key in self._cache.entries:
            before, after = self._as_recorded(last), self._as_recorded(event)
            # A cluster that has not had our patch goes on reporting the old image. That is not someone undoing it.
            if self._time is None:
                if before == after and last.document.get("status") != event.document.get("status"):
                    return
            elif _is_alike(before, after) and not _is_alike(after, self._cache.entries[key]):
                if after and after.has_images_of(self._cache.entries[key]):
                    yield from self._judge(self._cache.entries[key], event)
                return
            elif before and after and _has_gone_back(before, after):
                yield from self._before_a_way_back(after)
        yield from self._index(key, event)

    def _before_a_way_back(self, recorded: Entry) -> Iterator[Json]:
        """Handle a way back in the recording. A deadline that is about to pass here goes first, as it did there."""
        case = self._trials.cases.get(recorded.key)
        due = case.next_look if case and not case.trial.progress.is_complete else None
        if due and due <= self._now + RECORDERS_LAG:
            self._move_to(due)
            yield from self._look(recorded.key)
        if not recorded.has_images_of(self._cache.entries[recorded.key]):
            cause = "by a command, or for a cause that is not in the recording"
            yield {"key": recorded.key, "warning": f"it was taken back in the cluster, {cause}"}

    def _index(self, key: str, event: WorkloadEvent) -> Iterator[Json]:
        old = self._cache.entries.get(key)
        if event.present:
            new = index(event.kind, event.workload, old, self._config, self._now, namespace=self._rules_around(event))
        else:
            new = index_deletion(key, old)
        self._put(key, new.entry)
        is_echo = self._time and new.delta is Delta.UPDATED and _is_alike(old, new.entry)
        if new.delta and not is_echo:
            yield {"key": key, "delta": new.delta.value}
        if new.entry is None:
            self._trials.forget(key)
            for table in (
                self._copies,
                self._recorded,
                self._waits,
                self._said_problems,
                self._said_health,
                self._said_held,
            ):
                table.pop(key, None)
            return
        self._copies[key] = event.document
        if new.entry.asked.warnings != (old.asked.warnings if old else ()):
            yield from ({"key": key, "warning": warning} for warning in new.entry.asked.warnings)
        yield from self._judge(new.entry, event)

    def _judge(self, entry: Entry, event: WorkloadEvent) -> Iterator[Json]:
        if self._time:
            self._put(entry.key, self._trials.see(entry, event.workload, self._time))
        yield from self._looks_due()
        yield from self._react(entry.key)

    def _react(self, key: str) -> Iterator[Json]:
        """Take the reactor's step for one workload, and apply its patch."""
        entry = self._cache.entries[key]
        yield from self._health(entry)
        action = step(entry, self._tags, NO_MEMORY, self._now, self._known.facts)
        problems = list(dict.fromkeys(each.message for each in action.decisions if each.state in _PROBLEMS))
        self._waits.pop(key, None)
        if isinstance(action, Wait) and self._time:
            self._waits[key] = action.until
        elif isinstance(action, Update):
            patch = build_patch(entry, action.edit)
            if not entry.asked.problems:  # else those have named the skipped overrides
                problems += patch.skipped
            yield from self._patch(entry, action, patch)
        yield from ({"key": key, "problem": each} for each in problems if each not in self._said_problems.get(key, ()))
        self._said_problems[key] = problems
        if isinstance(action, Update) and action.changes and entry.is_gated:
            yield from self._react(key)  # a later release may be held
        else:
            yield from self._held(entry, action.decisions)

    def _held(self, entry: Entry, decisions: Sequence[Decision]) -> Iterator[Json]:
        key = entry.key
        held = [{"key": key, "gated": d.message, **held_json(held_release(d))} for d in decisions if d.gated]
        yield from (each for each in held if each not in self._said_held.get(key, ()))
        self._said_held[key] = held

    def _patch(self, entry: Entry, update: Update, patch: Patch) -> Iterator[Json]:
        key, kind = entry.key, entry.workload.kind
        patched = apply_patch(self._copies[key], patch.operations)
        assert patched, "the entry was made from this very copy"
        self._copies[key] = patched
        after = next_entry(kind, read_workload(patched, kind.pod_spec), entry, self._config, self._now)
        self._put(key, after)
        rejected = list(update.edit.verdicts)
        if update.changes:
            self._trials.forget(key)  # until the recording has a status of these images
            outcome: Json = {"key": key, "images": {change.container.label: change.image for change in update.changes}}
            yield outcome | {"rollback": True, "rejected": rejected} if update.purpose is Purpose.ROLLBACK else outcome
        elif rejected:
            yield {"key": key, "undo": True, "rejected": rejected}
        if after:
            yield from self._health(after)

    def _health(self, entry: Entry) -> Iterator[Json]:
        if entry.observed.health != self._said_health.get(entry.key) and (health := health_status(entry)):
            self._said_health[entry.key], stays = entry.observed.health, health.why_it_stays
            outcome = {"key": entry.key, "health": health.state.value, "reason": health.reason}
            yield outcome | {"stays": stays} if stays else outcome


def _is_alike(one: Entry | None, other: Entry | None) -> bool:
    """Whether two entries are the same but for their stamps, which have each writer's own times and offsets."""

    def essence(entry: Entry) -> object:
        verdicts = {(each.fingerprint, each.verdict) for each in rulings(entry.observed.labels)}
        return entry.workload, entry.asked, entry.observed.images, entry.observed.ignored, verdicts

    return one is not None and other is not None and essence(one) == essence(other)


def _has_gone_back(before: Entry, after: Entry) -> bool:
    return has_gone_back_since(after, before.revision) and not after.has_images_of(before)


class RecordedFacts:
    """The facts that a recording shows: tags' moves, and the proofs of the workloads in it.

    An age counts from the line that tells of the digest. No signature is known, and nothing of another cluster.
    """

    def __init__(self) -> None:
        self.facts = Facts(absence="the recording does not say")
        self.needs = NeedTable()
        self._woken: dict[str, None] = {}

    def tag_seen(self, release: Release) -> None:
        self.facts.put(FactKey.moves(release.source), after_release(self.facts.moves(release.source), release))

    def entry_seen(self, key: str, entry: Entry | None) -> None:
        self.needs.put(key, entry)
        before = self.facts.proof(key)
        if (entry or before) and (proof := after_entry(before, entry)) != before:
            self.facts.put(FactKey.proof(key), proof)
            self._woken |= dict.fromkeys(sorted(self.needs.needing(FactKey.proof(key))))

    def take_woken(self) -> str | None:
        """Return a workload whose upstream has had news since it was last returned, if there is one."""
        if key := next(iter(self._woken), None):
            del self._woken[key]
        return key
