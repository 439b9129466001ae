"""Notices that someone keeps undoing a patch, so that two controllers do not roll a workload for ever."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import AliasPath, BaseModel, Field

from tagwake.model.workload import Json
from tagwake.rules.deciding.decide import Change

FREE_ROUNDS = 3
FIRST_WAIT_SECONDS = 5.0
MAX_WAIT_SECONDS = 300.0
_FORGET_SECONDS = 2 * MAX_WAIT_SECONDS


class _Written(NamedTuple):
    images: tuple[str, ...]
    set_backs: int
    at: float


class Fights:
    def __init__(self) -> None:
        self._written: OrderedDict[str, _Written] = OrderedDict()  # oldest first

    def is_set_back(self, key: str, changes: Sequence[Change]) -> bool:
        """`kubectl rollout undo` and `replace` rewind the stamp too, so what this reactor wrote also counts."""
        last = self._written.get(key)
        return all(change.set_back or (last and change.image in last.images) for change in changes)

    def wait(self, key: str, changes: Sequence[Change], now: float) -> float:
        """How much longer to hold back. A new image never waits."""
        last = self._written.get(key)
        if last is None or last.set_backs < FREE_ROUNDS or not self.is_set_back(key, changes):
            return 0
        rounds = min(last.set_backs - FREE_ROUNDS, 20)
        return max(0, last.at + min(FIRST_WAIT_SECONDS * 2.0**rounds, MAX_WAIT_SECONDS) - now)

    def wrote(self, key: str, changes: Sequence[Change], now: float) -> None:
        while self._written and next(iter(self._written.values())).at < now - _FORGET_SECONDS:
            self._written.popitem(last=False)
        set_back, last = self.is_set_back(key, changes), self._written.pop(key, None)
        count = (last.set_backs if last else 0) + 1 if set_back else 0
        self._written[key] = _Written(tuple(change.image for change in changes), count, now)


class _Manager(BaseModel):
    manager: str = ""
    fields: Json = Field(default={}, alias="fieldsV1")


class _Managed(BaseModel):
    managers: list[_Manager] = Field(default=[], validation_alias=AliasPath("metadata", "managedFields"))


def rivals(live: bytes, pod_spec: str, changes: Sequence[Change]) -> list[str]:
    """The field managers that own the contested images."""

    def owns(fields: Json, change: Change) -> bool:
        for step in (*pod_spec.split("."), change.container.group):
            if f"f:{step}" not in fields:
                return False
            fields = fields[f"f:{step}"]
        # A custom resource's list is usually owned as a whole.
        return not fields or "f:image" in fields.get(f'k:{{"name":"{change.container.name}"}}', {})

    managers = _Managed.model_validate_json(live).managers
    return sorted({each.manager for each in managers if any(owns(each.fields, change) for change in changes)})
