"""Finds the newer tag that a policy did not take, for a person who wonders why nothing moved."""

from collections.abc import Collection

from tagwake.errors import BadInput
from tagwake.model.entry import Entry, Trigger
from tagwake.rules.deciding.candidate import policy_of, running_tags
from tagwake.rules.policies import pick


def skipped_tag(entry: Entry, trigger: Trigger, tags: Collection[str]) -> tuple[str, str] | None:
    """One of the repository's tags, and why it was passed over."""
    try:
        policy = policy_of(entry, trigger)
    except BadInput:
        return None
    if policy is None:
        return None
    own = list(running_tags(entry, trigger))
    if picked := pick(policy, tags):
        own.append(picked)
    for looser, cause in policy.near_misses():
        if (tag := pick(looser, [*tags, *own])) and tag not in own:
            return tag, cause
    return None
