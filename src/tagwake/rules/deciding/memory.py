"""What a reactor remembers of its own dealings with one workload. Losing it costs a few patches, and no promise."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from tagwake.model.release import Change
from tagwake.model.stamp import Stamp
from tagwake.model.value import Value, replace

_NOTE_AGAIN_AFTER = timedelta(minutes=1)


class Memory(Value):
    """The last patch, and what came of it. Commands and the webhook decide with an empty one."""

    written: tuple[str, ...] = ()
    written_at: datetime | None = None
    set_backs: int = 0  # in a row
    rivals: tuple[str, ...] | None = None  # the field managers that undid it, once they have been looked up
    noted: tuple[Stamp | None, str | None] | None = None  # the stamp and rules' mark of a patch that changed no image

    def is_set_back(self, changes: Sequence[Change]) -> bool:
        """`kubectl rollout undo` and `replace` rewind the stamp too, so what this reactor wrote also counts."""
        return all(change.set_back or change.image in self.written for change in changes)

    def after_writing(self, changes: Sequence[Change], now: datetime) -> "Memory":
        set_backs = self.set_backs + 1 if self.is_set_back(changes) else 0
        return Memory(tuple(change.image for change in changes), now, set_backs)

    def after_noting(self, stamp: Stamp | None, mark: str | None, now: datetime) -> "Memory":
        return replace(self, noted=(stamp, mark), written_at=now)

    def may_note_at(self, stamp: Stamp | None, mark: str | None) -> datetime | None:
        """If something keeps removing the note, writing it at once each time would be a busy loop."""
        return self.written_at + _NOTE_AGAIN_AFTER if self.written_at and (stamp, mark) == self.noted else None


NO_MEMORY = Memory()
