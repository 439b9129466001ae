"""What a group should run next. The leader asks `plan`, and publishes its answer as the group's fact.

    plan.py       where it stands, by its members' stamps; then a way back, a proof, a newcomer or the next version
    versions.py   which versions its sources have in common
    candidates.py which of those it could take, and what holds each
    weighing.py   each member's gates, taken together
    membership.py who is in which group
    before.py     the Job that must succeed first

Nothing here remembers. All that must last is in the stamps and the Jobs, so a new leader or a lost log changes no plan.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime

from tagwake.model.base import Value
from tagwake.model.entry import Entry, WorkloadId
from tagwake.model.facts import Facts
from tagwake.model.job import CronJobRuns
from tagwake.model.release import Release
from tagwake.rules.tables.tags import TagTable


class RevisionLabel(Value):
    """An image's revision label, as far as it is known."""

    text: str | None = None  # None until it has been read, and empty if the image has none
    failure: str | None = None


class GroupInputs(Value, kw_only=True):
    """All that a plan may look at."""

    group: WorkloadId
    members: Sequence[Entry]
    tags: TagTable
    facts: Facts
    now: datetime
    revision_of: Callable[[Entry, Release], RevisionLabel]
    cron_job: Entry | None = None  # the one that `before` names, if it follows a tag
    jobs: CronJobRuns | None = None  # its Jobs, once they have been listed
    refusal: str | None = None  # why its last Job could not be made
    unpolled: Collection[str] = ()  # the keys of the workloads with a tag that this leader has yet to ask about

    @property
    def before(self) -> str:
        return next(iter(cron_jobs_named(self.members)), "")

    def rejects(self, fingerprints: Collection[str]) -> bool:
        return any(member.rejects_any(fingerprints) for member in self.members)


def cron_jobs_named(members: Sequence[Entry]) -> list[str]:
    return sorted({each.rules_or_default.before for each in members} - {""})
