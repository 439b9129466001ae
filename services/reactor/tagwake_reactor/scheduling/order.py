"""The order in which waiting patches go: releases first, then namespaces in turn, and within each its sources."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence

from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.model.reference import is_pinned
from tagwake.model.release import Change
from tagwake.rules.releases.container import releases_of

RELEASES_IN_A_ROW = 8  # then one other patch goes, so that none waits for ever
_RETRIES, _WAYS_BACK, _NOTES = "retries", "ways back", "notes"

_Lanes = OrderedDict[Hashable, OrderedDict[str, None]]


class Place(Value):
    """Where a patch stands in the line."""

    namespace: str
    lane: Hashable
    is_release: bool


def place_of(entry: Entry, changes: Sequence[Change], *, is_retry: bool) -> Place:
    """A release moves a container on from an image that was chosen. A first pin or a set-back brings nothing new."""
    namespace = entry.workload.namespace
    if is_retry:
        return Place(namespace, _RETRIES, is_release=False)
    for change in changes:
        if change.release is None:  # it takes a bad image away, which is at least as urgent
            return Place(namespace, _WAYS_BACK, is_release=True)
        releases = releases_of(entry, change.container)
        if not change.set_back and (releases.applied or is_pinned(releases.running)):
            return Place(namespace, change.release.source, is_release=True)
    first = changes[0].release if changes else None
    return Place(namespace, first.source if first else _NOTES, is_release=False)


class Line:
    """The keys that wait to patch."""

    def __init__(self) -> None:
        self.places: dict[str, Place] = {}
        self._releases: OrderedDict[str, _Lanes] = OrderedDict()
        self._others: OrderedDict[str, _Lanes] = OrderedDict()
        self._releases_in_a_row = 0

    def __len__(self) -> int:
        return len(self.places)

    def join(self, key: str, place: Place) -> None:
        """A key that asks for the same place again keeps its position."""
        if self.places.get(key) != place:
            self.leave(key)
            self.places[key] = place
            lanes = self._rank(place).setdefault(place.namespace, OrderedDict())
            lanes.setdefault(place.lane, OrderedDict())[key] = None

    def leave(self, key: str) -> None:
        if place := self.places.pop(key, None):
            rank = self._rank(place)
            lanes = rank[place.namespace]
            del lanes[place.lane][key]
            if not lanes[place.lane]:
                del lanes[place.lane]
            if not lanes:
                del rank[place.namespace]

    def pop(self, may_start: Callable[[str], bool]) -> tuple[str, Place] | None:
        """The next key of a namespace that may start. Those that may not keep their position."""
        others_are_due = self._releases_in_a_row >= RELEASES_IN_A_ROW
        for rank in (self._others, self._releases) if others_are_due else (self._releases, self._others):
            namespace = next(filter(may_start, rank), None)
            if namespace is None:
                continue
            lane, keys = next(iter(rank[namespace].items()))
            key = next(iter(keys))
            place = self.places[key]
            rank.move_to_end(namespace)
            rank[namespace].move_to_end(lane)
            self.leave(key)
            self._releases_in_a_row = self._releases_in_a_row + 1 if place.is_release and self._others else 0
            return key, place
        return None

    def _rank(self, place: Place) -> OrderedDict[str, _Lanes]:
        return self._releases if place.is_release else self._others
