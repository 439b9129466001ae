"""Which workloads are in which group."""

from collections.abc import Collection, Sequence

from tagwake.model.entry import Entry, WorkloadId
from tagwake.model.group import GROUP, GroupRelease
from tagwake.model.job import CRON_JOBS
from tagwake.model.labels import fingerprint_of, verdict_on
from tagwake.rules.groups import cron_jobs_named
from tagwake.rules.releases.group import images_in, stamped_state
from tagwake.rules.releases.undo import undo_dropped_rules


def is_in_doubt(entry: Entry) -> bool:
    """Whether a workload may be meant to be in a group, though its rules do not say so now."""
    is_unreadable = bool(entry.rules_or_default.problem) or (bool(entry.asked.problems) and not entry.triggers)
    return entry.group is None and not entry.observed.ignored and (is_unreadable or undo_dropped_rules(entry))


def last_group(entry: Entry) -> WorkloadId | None:
    """Return a workload's group or, while that is in doubt, the one that its stamp names."""
    if group := entry.group:
        return group
    state = stamped_state(entry) if entry.observed.stamp else None
    kind, _, name = state.name.partition("/") if state and is_in_doubt(entry) else ("", "", "")
    return WorkloadId(GROUP, entry.workload.namespace, name) if kind == GROUP.resource else None


def shares_of(
    members: Sequence[Entry], fingerprints: Collection[str], releases: Sequence[GroupRelease]
) -> dict[str, tuple[str, ...]]:
    """Split an approval's fingerprints among the members, by key, so that no label piles up on all of them.

    Each gets its own, those that it has a verdict on, the Job's, and those that no member has in `releases`.
    """
    own = {
        each.key: {fingerprint_of(image) for release in releases for image in images_in(each, release).values()}
        for each in members
    }
    jobs = {CRON_JOBS.short(name) for name in cron_jobs_named(members)}
    released = (each for each in members if each.workload.short not in jobs)
    shared = set(fingerprints).difference(*(own[each.key] for each in released))
    return {
        member.key: tuple(
            e for e in fingerprints if e in shared or e in own[member.key] or verdict_on(member.observed.labels, e)
        )
        for member in members
    }


class GroupTable:
    """The keys of each group's members, by the group's key."""

    def __init__(self) -> None:
        self.members: dict[str, set[str]] = {}
        self.ids: dict[str, WorkloadId] = {}
        self.group_of: dict[str, str] = {}  # by a member's key

    def put(self, key: str, entry: Entry | None) -> None:
        if old := self.group_of.pop(key, None):
            self.members[old].discard(key)
            if not self.members[old]:
                del self.members[old], self.ids[old]
        if entry and (group := last_group(entry)):
            self.group_of[key], self.ids[group.key] = group.key, group
            self.members.setdefault(group.key, set()).add(key)

    def with_peers(self, key: str) -> set[str]:
        """Return a workload's key, and those of the others in its group."""
        return self.members.get(self.group_of.get(key, ""), {key})
