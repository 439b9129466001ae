"""Remembers recent patches and finds out who undid them, so that a reactor does not fight another controller."""

from collections import OrderedDict
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field

from tagwake.model.entry import WorkloadId
from tagwake.model.release import Change
from tagwake.model.workload import Json
from tagwake.rules.deciding.blockers import LONGEST_WAIT, NO_MEMORY, Memory
from tagwake.wire.ownership import MANAGED_FIELDS, image_owners

_FORGET_AFTER = 2 * LONGEST_WAIT


class Memories:
    """The memory of each workload that was patched lately. It goes by uid, so one that is created again has none."""

    def __init__(self) -> None:
        self._memories: OrderedDict[WorkloadId, Memory] = OrderedDict()  # oldest first

    def recall(self, workload: WorkloadId, now: datetime) -> Memory:
        memory = self._memories.get(workload, NO_MEMORY)
        return NO_MEMORY if _is_old(memory, now) else memory

    def keep(self, workload: WorkloadId, memory: Memory, now: datetime) -> None:
        self._memories[workload] = memory
        self._memories.move_to_end(workload)
        while self._memories and _is_old(next(iter(self._memories.values())), now):
            self._memories.popitem(last=False)


def _is_old(memory: Memory, now: datetime) -> bool:
    return memory.written_at is None or now - memory.written_at > _FORGET_AFTER


class _Managed(BaseModel):
    entries: list[Json] = Field(default=[], validation_alias=MANAGED_FIELDS)


def rivals(live: bytes, pod_spec: str, changes: Sequence[Change]) -> tuple[str, ...]:
    """Return the sorted names of the field managers that own the contested images."""
    entries = _Managed.model_validate_json(live).entries
    return tuple(sorted(image_owners(pod_spec, entries, [each.container for each in changes])))
