"""Folds outcomes into a list: each once, and only the newest."""

from datetime import datetime

MAX_BYTES = 32 * 2**20


class Timeline:
    """Keeps the last `limit` events as they were stored. Give it the newest first, until it `has_more`."""

    def __init__(self, since: datetime | None, limit: int, max_bytes: int = MAX_BYTES) -> None:
        self._since, self._limit, self._room = since, limit, max_bytes
        self._kept: dict[str, tuple[datetime, bytes]] = {}
        self.has_more = False

    def add(self, outcome_id: str, time: datetime, event: bytes) -> None:
        if duplicate := self._kept.pop(outcome_id, None):  # this is its original
            self._room += len(duplicate[1])
        if self._since and time < self._since:
            return
        self.has_more |= len(self._kept) == self._limit or len(event) > self._room
        if not self.has_more:
            self._kept[outcome_id] = time, event
            self._room -= len(event)

    def events(self) -> list[bytes]:
        """Return the events, the oldest first. Equal times keep the order of the log."""
        as_logged = reversed(self._kept.values())
        return [event for _, event in sorted(as_logged, key=lambda each: each[0])]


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
