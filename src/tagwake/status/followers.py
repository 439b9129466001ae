"""Counts the workloads that a move of one tag can reach."""

from tagwake.errors import BadInput
from tagwake.model.entry import Entry, Trigger
from tagwake.model.source import SourceKey
from tagwake.rules.deciding.candidate import arrivals_for, policy_of
from tagwake.rules.tables.tags import TagTable
from tagwake.rules.tables.triggers import TriggerCache
from tagwake.wire.answers import Followers


def count_followers(cache: TriggerCache, tags: TagTable, tag: SourceKey) -> Followers:
    """Count the workloads that follow a tag, those of them that are paused, and those whose `newest:` is past it."""
    workloads = paused = past = 0
    for key in set(cache.affected_by(tag)):
        entry = cache.entries[key]
        triggers = [trigger for trigger in entry.triggers if _follows(entry, trigger, tag)]
        if triggers and not entry.observed.ignored:
            workloads += 1
            paused += entry.asked.paused or all(trigger.paused for trigger in triggers)
            arrivals = [arrivals_for(trigger, policy_of(entry, trigger), tags) for trigger in triggers]
            past += all(each and each.is_past(tag.tag) for each in arrivals)
    return Followers(workloads=workloads, paused=paused, past=past)


def _follows(entry: Entry, trigger: Trigger, tag: SourceKey) -> bool:
    if trigger.source is None or trigger.source.key not in (tag, tag.without_tag()):
        return False
    try:
        policy = policy_of(entry, trigger)
    except BadInput:
        return False
    return policy is None or policy.rank(tag.tag) is not None
