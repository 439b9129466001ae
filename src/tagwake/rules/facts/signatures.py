"""Which digests' signatures the workloads need, and when to ask again about one that is not signed."""

from contextlib import suppress
from typing import NamedTuple

from tagwake.errors import BadInput
from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.model.facts import Facts
from tagwake.model.release import Release
from tagwake.model.rollout import RolloutRules
from tagwake.model.source import Source
from tagwake.model.workload import PullAccess
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.deciding.gated_candidates import (
    approved_fingerprints,
    last_releases,
    named_tag,
    older_releases,
    releases_on_offer,
)
from tagwake.rules.deciding.members import release_of
from tagwake.rules.gates import signature
from tagwake.rules.policies import Policy
from tagwake.rules.releases.group import group_triggers
from tagwake.rules.tables.tags import TagTable


class Candidates(NamedTuple):
    """All that decides which releases a trigger could take."""

    source: Source
    policy: Policy | None
    rules: RolloutRules
    bare_tag: str | None  # under a policy, the version that the container names, which a first pin takes
    approved: frozenset[str]  # fingerprints
    group: str = ""  # its key


class Demand(Value):
    """One trigger's candidates, the key that must have signed them, and the logins to ask with."""

    candidates: Candidates
    key: str
    access: PullAccess


def demands_of(entry: Entry | None) -> set[Demand]:
    if entry is None or not (rules := entry.asked.rules) or not signature.KEY.of(rules) or entry.observed.ignored:
        return set()
    demands = set()
    for trigger in entry.triggers:
        with suppress(BadInput):  # its policy cannot work, and the trigger says so
            if trigger.source and trigger.container:
                policy, approved = policy_of(entry, trigger), approved_fingerprints(entry)
                group = entry.group.key if entry.group and trigger in group_triggers(entry) else ""
                candidates = Candidates(trigger.source, policy, rules, named_tag(entry, trigger), approved, group)
                demands.add(Demand(candidates, signature.KEY.of(rules), entry.observed.access))
    return demands


def to_check(candidates: Candidates, tags: TagTable, facts: Facts) -> tuple[list[Release], list[Release]]:
    """Return the releases that a workload is likely to wait for, and the older ones."""
    source, policy, rules, bare_tag, approved, group = candidates
    offered = releases_on_offer(source, policy, rules, tags, facts)
    if group:  # the version that all have may be an earlier one, and a member may have yet to get the present one
        state = fact.state if (fact := facts.group(group)) else None
        present = state.release.image_for(source) if state else None
        offered += last_releases(source, policy, tags, facts)[len(offered) :] + (
            [release_of(present, tags)] if present else []
        )
    bare = tags.latest(source.key.with_tag(bare_tag)) if bare_tag else None
    return [*offered[:1], *filter(None, [bare])], offered[1:] + older_releases(source, policy, tags, facts, approved)


FIRST_PAUSE_SECONDS = 1
OLDER_EVERY = 10  # poll intervals
LONG_AGO = 30  # tries, after which the pause has stopped growing


def pause_after(tries: int, poll_interval: float, *, is_awaited: bool) -> float:
    longest = poll_interval if is_awaited else poll_interval * OLDER_EVERY
    return min(FIRST_PAUSE_SECONDS * 2.0 ** (min(tries, LONG_AGO) - 1), longest)
