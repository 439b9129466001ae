"""What the `contention` gate needs from a reactor: a memory of recent patches, and who undid them."""

from collections import OrderedDict
from collections.abc import Sequence
from datetime import datetime

from pydantic import AliasPath, BaseModel, Field

from tagwake.model.entry import WorkloadId
from tagwake.model.release import Change
from tagwake.model.workload import Json
from tagwake.rules.deciding.gates.contention import LONGEST_WAIT
from tagwake.rules.deciding.memory import NO_MEMORY, Memory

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


class _Manager(BaseModel):
    manager: str = ""
    fields: Json = Field(default={}, alias="fieldsV1")


class _Managed(BaseModel):
    managers: list[_Manager] = Field(default=[], validation_alias=AliasPath("metadata", "managedFields"))


def rivals(live: bytes, pod_spec: str, changes: Sequence[Change]) -> tuple[str, ...]:
    """The field managers that own the contested images."""

    def owns(fields: Json, change: Change) -> bool:
        for step in (*pod_spec.split("."), change.container.group):
            if f"f:{step}" not in fields:
                return False
            fields = fields[f"f:{step}"]
        # A custom resource's list is usually owned as a whole.
        return not fields or "f:image" in fields.get(f'k:{{"name":"{change.container.name}"}}', {})

    managers = _Managed.model_validate_json(live).managers
    return tuple(sorted({each.manager for each in managers if any(owns(each.fields, change) for change in changes)}))
