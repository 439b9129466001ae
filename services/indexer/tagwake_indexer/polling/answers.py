"""Turns a registry's answer, or its failure to give one, into records. Polls and hooks share this."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from tagwake.errors import BadInput
from tagwake.model.entry import Entry, Trigger
from tagwake.model.release import RegistryProblem
from tagwake.registry.errors import RegistryError
from tagwake.rules.deciding.decide import policy_of
from tagwake.rules.deciding.policy import Policy
from tagwake.rules.tables.tags import TagTable
from tagwake.topics import Record
from tagwake.topics.views import image_record


def polled_triggers(followers: Iterable[Entry], name: str) -> Iterator[tuple[Entry, Trigger, Policy | None]]:
    """The triggers whose source has this name. Paused ones count, so that resuming never meets a stale answer."""
    for entry in followers:
        for trigger in entry.triggers:
            if trigger.source and trigger.source.name == name and entry.polls(trigger.source):
                with suppress(BadInput):
                    yield entry, trigger, policy_of(entry, trigger)


def problem_records(table: TagTable, name: str, error: RegistryError | None) -> list[Record]:
    old = table.problem(name)
    if error is None:
        return [Record(old.key, None)] if old else []
    # Only an answer can bring back a tag that the registry said was gone.
    new = RegistryProblem(name=name, message=str(error), missing=error.cause == "missing" or bool(old and old.missing))
    return [image_record(new)] if new != old else []
