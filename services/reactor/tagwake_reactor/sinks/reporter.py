"""Tells people what was decided, in the log, in Events and in metrics, and only when it changes."""

from collections.abc import Sequence

import structlog

from tagwake.model.entry import Entry
from tagwake.model.names import STAMP
from tagwake.rules.deciding.decide import Change, Decision, State
from tagwake.runtime.metrics import TRIGGERS
from tagwake_reactor.sinks.event_writer import EventWriter, Notice

_EVENT_REASONS = {
    State.UNKNOWN: "TagUnknown",
    State.REFUSED: "OlderImageRefused",
    State.REGISTRY_ERROR: "RegistryError",
    State.BROKEN: "TriggerBroken",
    State.FAILING: "PatchFailed",
    State.CONTESTED: "ImageContested",
}

log = structlog.get_logger()


class Reporter:
    def __init__(self, events: EventWriter | None) -> None:
        self._events = events
        self._last: dict[str, tuple[tuple[State, ...], int]] = {}
        self._counts = dict.fromkeys(State, 0)
        for state in State:
            TRIGGERS.labels(state).set_function(lambda state=state: self._counts[state])  # type: ignore[misc]

    def decided(self, entry: Entry, decisions: Sequence[Decision]) -> None:
        key, states = entry.key, tuple(decision.state for decision in decisions)
        summary = states, hash((entry.uid, entry.warnings, *(decision.reason for decision in decisions)))
        if self._last.get(key) == summary:
            return
        self.forget(key)
        self._last[key] = summary
        notices = []
        for decision in decisions:
            self._counts[decision.state] += 1
            if decision.state is not State.CURRENT and not _answer_is_due(decision):
                label = decision.trigger.label
                reason = _EVENT_REASONS.get(decision.state)
                write = log.warning if reason and decision.state is not State.UNKNOWN else log.info
                write("not changed", workload=key, container=label, state=decision.state, reason=decision.reason)
                if reason:
                    notices.append(Notice(entry, reason, f"{label}: {decision.reason}" if label else decision.reason))
        for warning in () if entry.ignored else entry.warnings:
            log.warning("read as meant", workload=key, reason=warning)
            notices.append(Notice(entry, "TriggerSpelling", warning))
        if self._events:
            self._events.put(key, notices)

    def forget(self, key: str) -> None:
        for state in self._last.pop(key, ((), 0))[0]:
            self._counts[state] -= 1
        if self._events:
            self._events.put(key, [])

    def patched(self, entry: Entry, changes: Sequence[Change], skipped: Sequence[str], *, set_back: bool) -> None:
        images = {change.container.label: change.image for change in changes}
        log.info("set back" if set_back else "patched", workload=entry.key, images=images)
        listed, occasion = ", ".join(f"{label} to {image}" for label, image in images.items()), entry.annotations[STAMP]
        if set_back:
            advice = f"To keep another image, use {entry.command('rollback')} or {entry.command('pause')}"
            notices = [Notice(entry, "ImageSetBack", f"Someone changed a followed image. {advice}. Set {listed}")]
        else:
            note = f"Set {listed}. To undo it and hold: {entry.command('rollback')}"
            notices = [Notice(entry, "ImageUpdated", note, warning=False, occasion=occasion)]
        for problem in skipped:
            log.warning("override skipped", workload=entry.key, reason=problem)
            notices.append(Notice(entry, "OverrideSkipped", problem))
        if self._events:
            self._events.put((entry.key, notices[0].reason, occasion), notices)


def _answer_is_due(decision: Decision) -> bool:
    """The poller is asking for this very tag, and its answer or failure will be reported in a moment."""
    trigger = decision.trigger
    is_asked = trigger.since and trigger.source and not (trigger.source.policy or trigger.problem)
    return bool(is_asked) and decision.state is State.UNKNOWN
