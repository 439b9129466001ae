"""Tells an outcome from its duplicate."""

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
