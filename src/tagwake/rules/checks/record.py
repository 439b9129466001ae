"""What a check's readings say together. An inconclusive one proves nothing, and rolls nothing back."""

from datetime import datetime

from tagwake.model.base import Value, replace
from tagwake.model.checks import CheckState, Reading, Result

_KEPT = 5


class CheckRecord(Value):
    """One check of one rollout."""

    name: str
    readings: tuple[Reading, ...] = ()  # the last few, the oldest first
    passed_at: datetime | None = None  # the time of its last reading, while it passes
    failure: str | None = None  # it stands until the check passes
    blames_image: bool = False

    @property
    def state(self) -> CheckState:
        if self.passed_at:
            return CheckState.PASSING
        if self.readings and self.readings[-1].result is Result.INCONCLUSIVE and not self.blames_image:
            return CheckState.INCONCLUSIVE
        return CheckState.FAILED if self.failure else CheckState.RUNNING

    @property
    def doubt(self) -> str | None:
        """Why it can say nothing, if that is so."""
        is_in_doubt = self.state is CheckState.INCONCLUSIVE
        return f"the check {self.name} is inconclusive: {self.readings[-1].detail}" if is_in_doubt else None


def after_reading(record: CheckRecord, reading: Reading, in_a_row: int, now: datetime, *, is_late: bool) -> CheckRecord:
    """Return a record after one more reading. A check that `is_late` fails without blame, unless it has a verdict."""
    is_repeat = in_a_row == 1 and record.readings[-1:] == (reading,)
    readings = record.readings if is_repeat else (*record.readings, reading)[-_KEPT:]
    record, last = replace(record, readings=readings, passed_at=None), readings[-in_a_row:]
    agreed = reading.result if len(last) == in_a_row and len({each.result for each in last}) == 1 else None
    if agreed is Result.GOOD:
        return CheckRecord(record.name, readings, now)
    if agreed is Result.BAD:
        # The first reason stands for as long as the blame does, so that a failure is reported once.
        if record.failure and (record.blames_image or reading.was_bad_before):
            return record
        excuse = ", as it did before this release" if reading.was_bad_before else ""
        failure = f"the check {record.name} fails{excuse}: {reading.detail}"
        return replace(record, failure=failure, blames_image=not reading.was_bad_before)
    if is_late and not record.failure:
        cause = reading.detail or "its values disagree"
        return replace(record, failure=f"the check {record.name} has had no verdict by the deadline: {cause}")
    return record
