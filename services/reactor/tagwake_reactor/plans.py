"""Patches that were decided and then had to wait for a turn, kept so that a large rollout takes each step once."""

from datetime import datetime, timedelta

from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.rules.deciding.step import Update
from tagwake.rules.tables.tags import TagTable

_MOST = 2000
_GOOD_FOR = timedelta(seconds=10)


class _Plan(Value):
    patch: Update
    entry: Entry
    tags: TagTable
    time: datetime


class Plans:
    """A plan is used once, soon, and only with the very entry and tags that it was made from."""

    def __init__(self) -> None:
        self._plans: dict[str, _Plan] = {}

    def keep(self, key: str, patch: Update, entry: Entry, tags: TagTable, now: datetime) -> None:
        if len(self._plans) < _MOST:
            self._plans[key] = _Plan(patch, entry, tags, now)

    def take(self, key: str, entry: Entry | None, tags: TagTable, now: datetime) -> Update | None:
        plan = self._plans.pop(key, None)
        if plan and plan.entry is entry and plan.tags is tags and abs(now - plan.time) < _GOOD_FOR:
            return plan.patch
        return None

    def tags_changed(self) -> None:
        """Must hear of each change to the table, whichever tag it is about."""
        self._plans.clear()
