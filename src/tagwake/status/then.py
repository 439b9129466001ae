"""What each workload ran at one moment. Where the outcomes do not settle that, the answer says why."""

from dataclasses import dataclass
from datetime import datetime

from tagwake.model.base import Value
from tagwake.model.entry import Entry, WorkloadId
from tagwake.model.kinds import WorkloadKey
from tagwake.model.outcome import Images, Outcome
from tagwake.rules.history.builder import followed_images
from tagwake.rules.reasons import time_in_words
from tagwake.rules.releases.workload import last_release_time
from tagwake.wire.history import Ran


class _Sight(Value):
    """A workload's images at one time."""

    workload: WorkloadId
    known_since: datetime | None
    images: Images
    time: datetime
    newest_release: datetime | None = None  # of its stamp, where it is an entry

    @property
    def life(self) -> tuple[str, datetime | None]:
        """Changes when it is created again, or starts to follow tags again."""
        return self.workload.uid, self.known_since


@dataclass(slots=True)
class _Around:
    """The nearest sights on either side of the moment."""

    earlier: _Sight | None = None
    later: _Sight | None = None


class Then:
    """Takes the outcomes, each key's in order, and after them the entries. It keeps the first `limit` workloads."""

    def __init__(self, moment: datetime, limit: int) -> None:
        self._moment, self._limit = moment, limit
        self._around: dict[str, _Around] = {}
        self._last_place: tuple[str, ...] | None = None  # set once some were left out

    def add(self, outcome: Outcome) -> None:
        if (around := self._room_for(outcome.workload.key)) is None or around.later:
            return
        if outcome.time <= self._moment:
            around.earlier = _Sight(outcome.workload, outcome.known_since, outcome.after, outcome.time)
        else:
            around.later = _Sight(outcome.workload, outcome.known_since, outcome.before, outcome.time)

    def add_present(self, entry: Entry, now: datetime) -> None:
        if (around := self._room_for(entry.key)) is None or around.later:
            return
        released = last_release_time(entry)
        around.later = _Sight(entry.workload, entry.cursor.since, followed_images(entry), now, released)

    def answers(self) -> tuple[list[Ran], bool]:
        """By namespace and key, and whether there are more."""
        self._trim()
        return [_ran(each, self._moment) for each in self._around.values()], self._last_place is not None

    def _room_for(self, key: str) -> _Around | None:
        if key not in self._around:
            if len(self._around) >= 2 * self._limit:
                self._trim()
            if self._last_place and WorkloadKey.parse(key) > self._last_place:
                return None
            self._around[key] = _Around()
        return self._around[key]

    def _trim(self) -> None:
        first = sorted(self._around, key=WorkloadKey.parse)[: self._limit]
        if len(first) < len(self._around):
            self._last_place = WorkloadKey.parse(first[-1])
        self._around = {key: self._around[key] for key in first}


def _ran(around: _Around, moment: datetime) -> Ran:
    earlier, later = around.earlier, around.later
    either = later or earlier
    assert either
    workload = either.workload
    doubt = _doubt(earlier, later, moment)
    basis = earlier if earlier and earlier.life == either.life else either
    return Ran(
        key=workload.key,
        namespace=workload.namespace,
        workload=workload.short,
        images=None if doubt else dict(basis.images),
        reason=doubt,
        lastKnown=dict(earlier.images) if doubt and earlier else None,
    )


def _doubt(earlier: _Sight | None, later: _Sight | None, moment: datetime) -> str | None:
    if later is None:
        assert earlier
        return f"it was deleted, or stopped following tags, at some time after {time_in_words(earlier.time)}"
    if earlier and earlier.life == later.life:
        if earlier.images and earlier.images.items() <= later.images.items():
            return None
        return f"a change between {time_in_words(earlier.time)} and {time_in_words(later.time)} is not recorded"
    if later.known_since is None:
        return "it is not recorded when tagwake first saw it"
    if later.known_since > moment:
        first_seen = time_in_words(later.known_since)
        if earlier:
            return f"it was deleted, or unfollowed, after {time_in_words(earlier.time)} and came back at {first_seen}"
        return f"tagwake first saw it at {first_seen}"
    if not later.images:
        return "none of its containers is followed"
    if later.newest_release and later.newest_release > moment:
        return "it has had a later release, whose outcome is not recorded"
    return None
