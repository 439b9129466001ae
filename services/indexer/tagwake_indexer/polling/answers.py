"""Who waits for a registry's answer, and which answers are worth a record. Polls and hooks share these rules."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime

from tagwake.errors import BadInput
from tagwake.model.base import Value, replace
from tagwake.model.entry import Entry, Trigger
from tagwake.model.release import RegistryProblem
from tagwake.model.source import SourceKey
from tagwake.registry.errors import RegistryError
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.policies import Policy
from tagwake.rules.tables.tags import TagTable
from tagwake.topics import Record
from tagwake.topics.views import image_record, problem_tombstone


class Follower(Value):
    """One trigger of a polled source."""

    entry: Entry
    trigger: Trigger
    source: SourceKey
    policy: Policy | None

    @property
    def since(self) -> datetime | None:
        return self.entry.observed.since.get(self.trigger)

    def is_unanswered(self, table: TagTable) -> bool:
        """It is new, or has a new digest, and the topic has nothing from after that time."""
        since, release = self.since, table.followed(self.source, self.policy)
        if since is None:
            return False
        if release is None:
            return True
        has_it = (self.entry.image(self.trigger.container) or "").endswith(release.digest)
        return release.heard < since and not has_it


def polled_triggers(entries: Iterable[Entry], source: SourceKey | None = None) -> Iterator[Follower]:
    """Those of one source, or of all. Paused ones count, so that resuming never meets a stale answer."""
    for entry in entries:
        for trigger in entry.triggers:
            if trigger.source and source in (None, trigger.source.key) and entry.polls(trigger.source):
                with suppress(BadInput):
                    yield Follower(entry, trigger, trigger.source.key, policy_of(entry, trigger))


def hinted(table: TagTable, source: SourceKey) -> datetime | None:
    problem = table.problem(source)
    return problem.hinted if problem else None


def hint_record(table: TagTable, source: SourceKey, error: RegistryError, now: datetime) -> Record:
    """Leaves a hook for the leader to check. It rides on the tag's problem, which every released service can read."""
    problem = table.problem(source) or RegistryProblem(source, f"a hook for {source.name} is unchecked: {error}"[:1000])
    return image_record(replace(problem, hinted=now))


def problem_records(
    table: TagTable, source: SourceKey, error: RegistryError | None, checked: datetime | None = None
) -> list[Record]:
    """`checked` is the hint that was known before the question. Any other outlasts the answer."""
    old, hint = table.problem(source), hinted(table, source)
    is_answer = error is None or error.cause in ("missing", "flapping")
    if is_answer and hint == checked:
        hint = None
    if error is None:
        return [problem_tombstone(source)] if old and not hint else []
    # Only an answer can bring back a tag that the registry said was gone.
    missing = error.cause == "missing" if is_answer else bool(old and old.missing)
    new = RegistryProblem(source, str(error), missing, hint)
    return [image_record(new)] if new != old else []
