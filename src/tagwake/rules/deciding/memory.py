"""What a reactor remembers of its own dealings with one workload. Losing it costs a few patches, and no promise."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from tagwake.model.release import Change


@dataclass(frozen=True, slots=True)
class Memory:
    """The last patch, and what came of it. Commands and the webhook decide with an empty one."""

    written: tuple[str, ...] = ()
    written_at: datetime | None = None
    set_backs: int = 0  # in a row
    rivals: tuple[str, ...] | None = None  # the field managers that undid it, once they have been looked up

    def is_set_back(self, changes: Sequence[Change]) -> bool:
        """`kubectl rollout undo` and `replace` rewind the stamp too, so what this reactor wrote also counts."""
        return all(change.set_back or change.image in self.written for change in changes)

    def after_writing(self, changes: Sequence[Change], now: datetime) -> "Memory":
        set_backs = self.set_backs + 1 if self.is_set_back(changes) else 0
        return Memory(tuple(change.image for change in changes), now, set_backs)


NO_MEMORY = Memory()
