"""A cache for what was learnt about a registry. It forgets, since anyone can name any number of repositories."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from tagwake.runtime.clock import Clock

ONE_DAY = 86_400  # seconds

V = TypeVar("V")


class TtlCache(Generic[V]):
    """Keeps each value for a fixed time after it was last put."""

    def __init__(self, seconds: float, clock: Clock) -> None:
        self._seconds, self._clock = seconds, clock
        self._kept: OrderedDict[Hashable, tuple[float, V]] = OrderedDict()

    def get(self, key: Hashable, default: V) -> V:
        expiry, value = self._kept.get(key, (0, default))
        return value if expiry > self._clock.monotonic() else default

    def put(self, key: Hashable, value: V) -> None:
        now = self._clock.monotonic()
        self._kept[key] = now + self._seconds, value
        self._kept.move_to_end(key)
        while next(iter(self._kept.values()))[0] <= now:
            self._kept.popitem(last=False)
