"""Folds outcomes into a list: each once, and only the newest."""

import heapq
import itertools
from datetime import datetime

MAX_BYTES = 32 * 2**20


class Timeline:
    """Keeps the newest `limit` events as they were stored, and counts the others. Equal times keep their order."""

    def __init__(self, since: datetime | None, limit: int, max_bytes: int = MAX_BYTES) -> None:
        self._since, self._limit, self._room = since, limit, max_bytes
        self._kept: list[tuple[datetime, int, bytes]] = []
        self._arrivals = itertools.count()
        self._newest_left_out: datetime | None = None
        self.left_out = 0

    def add(self, time: datetime, event: bytes) -> None:
        if self._since and time < self._since:
            return
        if self._newest_left_out and time < self._newest_left_out:  # it might fit, but would follow a gap
            self.left_out += 1
            return
        heapq.heappush(self._kept, (time, next(self._arrivals), event))
        self._room -= len(event)
        while len(self._kept) > self._limit or self._room < 0:
            self._newest_left_out, _, dropped = heapq.heappop(self._kept)
            self._room += len(dropped)
            self.left_out += 1

    def events(self) -> list[bytes]:
        return [event for _, _, event in sorted(self._kept)]


_REMEMBERED = 50_000  # a duplicate comes of one takeover, so only one push lies between it and its original


class Repeats:
    """Remembers at least the last `size` ids, and at most twice as many."""

    def __init__(self, size: int = _REMEMBERED) -> None:
        self._size = size
        self._recent: set[int] = set()
        self._older: set[int] = set()

    def is_repeat(self, outcome_id: str) -> bool:
        mark = hash(outcome_id)  # of a fixed size, whatever the record says
        if mark in self._recent or mark in self._older:
            return True
        if len(self._recent) >= self._size:
            self._recent, self._older = set(), self._recent
        self._recent.add(mark)
        return False
