"""Who waits for a registry's answer, and which answers are worth a record. Polls and hooks share these rules."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from tagwake.errors import BadInput
from tagwake.model.entry import Entry, Trigger
from tagwake.model.release import ImageEvent, RegistryProblem, Release
from tagwake.model.source import SourceKey
from tagwake.registry.errors import RegistryError
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.deciding.policy import Policy
from tagwake.rules.tables.tags import TagTable
from tagwake.topics import Record
from tagwake.topics.views import image_record, problem_tombstone


@dataclass(frozen=True, slots=True)
class Follower:
    """One trigger of a polled source."""

    entry: Entry
    trigger: Trigger
    source: SourceKey
    policy: Policy | None

    def is_unanswered(self, table: TagTable) -> bool:
        """It is new, or has a new digest, and the topic has nothing from after that time."""
        since, release = self.entry.observed.since.get(self.trigger), table.followed(self.source, self.policy)
        if since is None:
            return False
        if release is None:
            return True
        has_it = (self.entry.image(self.trigger.container) or "").endswith(release.digest)
        return release.time < since and not has_it

    def needs_later_than(self, release: Release) -> bool:
        """A reactor would not believe an event of that time."""
        applied, since = self.entry.applied(self.trigger.container), self.entry.observed.since.get(self.trigger)
        if applied and applied.source == release.source and applied.time > release.time:
            return True
        return since is not None and since > release.time


def polled_triggers(entries: Iterable[Entry], source: SourceKey | None = None) -> Iterator[Follower]:
    """Those of one source, or of all. Paused ones count, so that resuming never meets a stale answer."""
    for entry in entries:
        for trigger in entry.triggers:
            if trigger.source and source in (None, trigger.source.key) and entry.polls(trigger.source):
                with suppress(BadInput):
                    yield Follower(entry, trigger, trigger.source.key, policy_of(entry, trigger))


def is_news(event: ImageEvent, followers: Iterable[Follower], table: TagTable) -> bool:
    """A repeat is only worth a record if a follower is waiting for a later time than the topic has."""
    release = table.latest(event.source)
    if release is None or release.digest != event.digest:
        return True
    return any(follower.needs_later_than(release) for follower in followers)


def problem_records(table: TagTable, source: SourceKey, error: RegistryError | None) -> list[Record]:
    old = table.problem(source)
    if error is None:
        return [problem_tombstone(source)] if old else []
    # Only an answer can bring back a tag that the registry said was gone.
    new = RegistryProblem(source, str(error), missing=error.cause == "missing" or bool(old and old.missing))
    return [image_record(new)] if new != old else []
