"""All that the checker goes by: what the suite did, what its watch saw, and what history and the receiver were told."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto

from tools.chaos.checker.states import State, state_of, tag_of
from tools.sandbox.cluster import Json


class Author(Enum):
    SERVICE = auto()
    COMMAND = auto()  # tagwake approve or reject
    UNDO = auto()
    EDIT = auto()
    CONTROLLER = auto()


class Loss(Enum):
    """What a round's faults may cost history, by the limits of its promise."""

    OUTCOMES = auto()  # some may never be recorded
    TOPIC = auto()  # and those that were may be gone, and may not be sent


@dataclass(frozen=True)
class Push:
    number: int  # its place among all pushes
    at: float  # just before anyone was told
    is_bad: bool = False


@dataclass
class Freeze:
    namespace: str
    reason: str
    known_from: float = math.inf  # the version from which every reactor is known to have it
    until: float = math.inf  # it cannot have ended before this time


@dataclass
class Skew:
    """A process whose clock is ahead by `seconds`, or behind."""

    is_reactor: bool
    is_indexer: bool
    seconds: float
    start: float
    end: float = math.inf


@dataclass
class Round:
    """From one rest to the next."""

    start: int  # the last version before it
    losses: set[Loss] = field(default_factory=set)
    outcomes: list[Json] = field(default_factory=list)  # those that history first showed at its end


@dataclass
class Record:
    pushes: dict[str, Push] = field(default_factory=dict)  # by image
    newest: dict[str, str] = field(default_factory=dict)  # each tag's image
    timelines: dict[str, list[State]] = field(default_factory=lambda: defaultdict(list))  # by uid
    live: dict[str, State] = field(default_factory=dict)  # by NAMESPACE/NAME
    version: int = 0
    by_hand: dict[int, Author] = field(default_factory=dict)  # the versions that commands and kubectl wrote
    freezes: list[Freeze] = field(default_factory=list)
    skews: list[Skew] = field(default_factory=list)
    rounds: list[Round] = field(default_factory=lambda: [Round(0)])
    received: set[str] = field(default_factory=set)  # ids
    violations: list[tuple[str, str]] = field(default_factory=list)  # that the suite itself came upon

    def push(self, image: str, at: float, *, is_bad: bool = False) -> None:
        self.pushes[image] = Push(len(self.pushes), at, is_bad)
        self.newest[tag_of(image)] = image

    def observe(self, event: Json, seen: float) -> None:
        state = state_of(event["object"], seen)
        self.version = state.version
        if event["type"] == "DELETED":
            del self.live[state.key]
        else:
            self.live[state.key] = state
            self.timelines[state.uid].append(state)

    def hear(self, outcomes: list[Json]) -> None:
        """Takes an answer of history, which may repeat earlier answers but not itself."""
        ids = [each["id"] for each in outcomes]
        if len(set(ids)) < len(ids):
            self.violations.append(("invented outcome", "history shows an id twice"))
        known = {each["id"] for round in self.rounds for each in round.outcomes}
        self.rounds[-1].outcomes += [each for each in outcomes if each["id"] not in known]

    def is_bad(self, image: str) -> bool:
        return image in self.pushes and self.pushes[image].is_bad

    def is_older(self, image: str, other: str) -> bool:
        """Only pushes of one tag have an order."""
        are_ordered = tag_of(image) == tag_of(other) and image in self.pushes and other in self.pushes
        return are_ordered and self.pushes[image].number < self.pushes[other].number

    def skews_during(self, start: float, end: float) -> list[Skew]:
        return [each for each in self.skews if each.start <= end and start <= each.end]
