"""Tells a result that says something new from one that repeats the last, so that people hear each thing once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tagwake.rules.deciding.reasons import State
from tagwake_reactor.result import Result


@dataclass(frozen=True, slots=True)
class Report:
    """A result, beside what was last said of its workload."""

    result: Result
    is_news: bool  # its decisions differ from the last ones
    states_before: tuple[State, ...]
    waited: float  # seconds, since the change behind it reached this reactor


Sink = Callable[[Report], None]


class _Said(NamedTuple):
    states: tuple[State, ...] = ()
    fingerprint: int = 0  # of the words, which would take too much memory


class Reporter:
    """Hands each result to every sink."""

    def __init__(self, sinks: list[Sink]) -> None:
        self._sinks = sinks
        self._said: dict[str, _Said] = {}

    def emit(self, result: Result, waited: float) -> None:
        before, said = self._said.pop(result.key, _Said()), _Said()
        if entry := result.entry:
            words = (entry.workload.uid, entry.asked.warnings, *(each.message for each in result.decisions))
            self._said[result.key] = said = _Said(tuple(each.state for each in result.decisions), hash(words))
        report = Report(result, said != before, before.states, waited)
        for sink in self._sinks:
            sink(report)
