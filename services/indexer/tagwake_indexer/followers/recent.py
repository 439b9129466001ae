"""The outcomes that Followers have yet to get: the new ones, and those that the journal has and a Follower lacks."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

from tagwake.errors import TagwakeError
from tagwake.model.follower import RECENT_OUTCOMES
from tagwake.model.outcome import Outcome
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_pieces
from tagwake.status.history import SCAN_MARGIN
from tagwake.topics import Journal, Wanted
from tagwake.wire.outcomes import decode_outcome

_SCAN_SECONDS = 20


class RecentOutcomes:
    """Holds each workload's last outcomes until they are written."""

    def __init__(self, journal: Journal, clock: Clock) -> None:
        self._journal, self._clock = journal, clock
        self.unwritten: dict[str, list[Outcome]] = {}

    def add(self, outcome: Outcome) -> None:
        key = outcome.workload.key
        self.unwritten[key] = [*self.unwritten.get(key, ()), outcome][-RECENT_OUTCOMES:]

    def written(self, key: str, outcomes: list[Outcome]) -> None:
        if left := [each for each in self.unwritten.pop(key, ()) if each not in outcomes]:
            self.unwritten[key] = left

    async def recover(self, since: Mapping[str, datetime]) -> None:
        """Add what the journal has of these workloads after these times, in one scan.

        A journal that is slow or away costs only those outcomes.
        """
        found: dict[str, dict[str, Outcome]] = defaultdict(dict)
        with contextlib.suppress(TagwakeError, TimeoutError):
            async with self._clock.timeout(_SCAN_SECONDS):
                await self._scan(dict(since), found)
        for key, newest_first in found.items():
            outcomes = dict(reversed(newest_first.items())) | {each.id: each for each in self.unwritten.get(key, ())}
            self.unwritten[key] = list(outcomes.values())[-RECENT_OUTCOMES:]

    async def _scan(self, since: dict[str, datetime], found: dict[str, dict[str, Outcome]]) -> None:
        wanted = Wanted(next(iter(since)) if len(since) == 1 else None, since=min(since.values()) - SCAN_MARGIN)
        async with contextlib.aclosing(self._journal.scan_backwards(wanted)) as scan:
            async for records in scan:
                async for some in in_pieces(records, 100):
                    for record in some:
                        if record.key in since:
                            with contextlib.suppress(ValueError):
                                outcome = decode_outcome(record.value or b"")
                                if is_new := outcome.time > since[record.key]:
                                    found[record.key][outcome.id] = outcome
                                if not is_new or len(found[record.key]) == RECENT_OUTCOMES:
                                    del since[record.key]
                if not since:
                    return
