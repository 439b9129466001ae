"""A time of the week in which releases may go, by the clock on a wall in its zone."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta, tzinfo

from tagwake.model.base import Value

_DAY, _SECOND = timedelta(days=1), timedelta(seconds=1)
_DAYS_AHEAD = 16  # a weekly window that the clocks skip comes a week later


class Window(Value):
    """One that crosses midnight belongs to the day on which it starts."""

    text: str
    days: frozenset[int]  # Monday is 0
    start: timedelta  # after midnight
    end: timedelta  # after the same midnight, so up to eight days
    zone: tzinfo = UTC

    def is_open(self, now: datetime) -> bool:
        local = now.astimezone(self.zone)
        on_the_clock = timedelta(hours=local.hour, minutes=local.minute)
        return any(
            (local.weekday() - days_ago) % 7 in self.days and self.start <= on_the_clock + _DAY * days_ago < self.end
            for days_ago in range(self.end.days + 1)
        )

    def next_opening(self, now: datetime) -> datetime:
        """Return the first moment at which a window that is closed now is open."""
        today = datetime.combine(now.astimezone(self.zone).date(), time())
        for midnight in (today + _DAY * count for count in range(_DAYS_AHEAD)):
            if openings := [each for each in self._moments(midnight) if each > now and self.is_open(each)]:
                return min(openings)
        return now + _DAY * _DAYS_AHEAD  # no zone skips it twice, and asking again then would be safe

    def _moments(self, midnight: datetime) -> Iterator[datetime]:
        """Yield when it might open on one day: at its start, which may come twice, and at a change of the clocks."""
        for fold in (0, 1):
            yield (midnight + self.start).replace(tzinfo=self.zone, fold=fold).astimezone(UTC)
        early, late = ((midnight + _DAY * days).replace(tzinfo=self.zone).astimezone(UTC) for days in (0, 1))
        if self._offset(early - _SECOND) != self._offset(late):
            yield self._clock_change(early - _SECOND, late)

    def _clock_change(self, before: datetime, after: datetime) -> datetime:
        while after - before > _SECOND:
            middle = before + (after - before) // _SECOND // 2 * _SECOND
            before, after = (middle, after) if self._offset(middle) == self._offset(before) else (before, middle)
        return after

    def _offset(self, moment: datetime) -> timedelta | None:
        return moment.astimezone(self.zone).utcoffset()
