"""The rows of `status`, and the filters that choose among them."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from tagwake.model.base import Value
from tagwake.model.entry import Entry, Trigger
from tagwake.model.health import HealthState
from tagwake.model.labels import fingerprint_of
from tagwake.model.names import EVENT_CONTAINER, EVENT_WAITING
from tagwake.model.workload import Json, Workload
from tagwake.rules.decisions import Decision
from tagwake.rules.events import EventReason
from tagwake.rules.gates.holds import waiting_image
from tagwake.rules.reasons import State, time_in_words
from tagwake.rules.recovery.followers import following
from tagwake_cli.inputs.decision_inputs import DecisionInputs
from tagwake_cli.inputs.events import Event, with_events
from tagwake_cli.inputs.rollouts import Rollout
from tagwake_cli.inputs.write_times import TimedWorkload
from tagwake_cli.render.triggers import row, with_rollout

_TAKES_NOTHING = (State.CURRENT, State.REFUSED, State.IGNORED)


class Filter(Value):
    """`--image` and `--state`, each applied as early as it can be. The API server applies `-l`."""

    image: str | None = None
    states: tuple[str, ...] = ()

    def has_image(self, entry: Entry) -> bool:
        return self.image is None or bool(following(entry, self.image))

    def may_match(self, entry: Entry) -> bool:
        """By its health alone, since a state is known only once its registry has answered."""
        if not self.states or not set(self.states) <= set(HealthState):
            return True
        return entry.observed.health is not None and entry.observed.health.state in self.states

    def matches(self, shown: Json) -> bool:
        return not self.states or shown["state"] in self.states or shown["health"] in self.states


def rows_of(
    rollout: Rollout, live: Workload, inputs: DecisionInputs, events: Sequence[Event], image: str | None
) -> list[Json]:
    """All of a workload's triggers are weighed together, even where `image` shows only some."""
    entry, rows = rollout.entry, []
    timed = live if isinstance(live, TimedWorkload) else TimedWorkload(metadata=live.metadata)
    for decision in with_events(inputs.step(entry).decisions, events):
        trigger, coming = decision.trigger, _next_image(entry, decision)
        if image is not None and trigger not in following(entry, image):
            continue
        written = timed.written_at(trigger.container) if trigger.container else None
        seen = [inputs.first_heard(decision, coming), *_times_held(trigger, coming, events)] if coming else []
        since = min(filter(None, seen), default=None)
        times = {
            "writtenAt": written and time_in_words(written),
            "next": coming,
            "nextSince": since and time_in_words(max(since, timed.created or since)),
        }
        rows.append(with_rollout(row(entry, decision), entry, rollout.serving_in(trigger)) | times)
    return rows


def _next_image(entry: Entry, decision: Decision) -> str | None:
    """What it is about to get, or would get but for a gate, a pause or a fault."""
    if image := waiting_image(decision) or (decision.change and decision.change.image):
        return image
    has_it = fingerprint_of(decision.newest) == fingerprint_of(entry.image(decision.trigger.container))
    return None if has_it or decision.state in _TAKES_NOTHING else decision.newest


def _times_held(trigger: Trigger, image: str, events: Sequence[Event]) -> Iterator[datetime]:
    """The times of the reactor's Events about this image, back to the last that was about another."""
    for event in reversed(events):
        notes = event.metadata.annotations or {}
        if event.reason == EventReason.IMAGE_UPDATED:
            return
        if event.reason == EventReason.RELEASE_GATED and notes.get(EVENT_CONTAINER) == trigger.label:
            if notes.get(EVENT_WAITING) != image:
                return
            if event.event_time:
                yield datetime.fromisoformat(event.event_time)
