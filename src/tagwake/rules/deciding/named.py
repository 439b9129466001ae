"""The version that a gated container names bare. Its policy may never pick that, and yet it is to be pinned.

Polls, signature checks and the gates all take it from here, since a pin needs the three to agree.
"""

import re

from tagwake.model.entry import Entry, Trigger
from tagwake.model.reference import try_reference
from tagwake.rules.policies import Policy, make_policy


def named_tag(entry: Entry, trigger: Trigger) -> str | None:
    """None without gates or a policy, and for an image that is pinned or is of another repository."""
    source = trigger.source
    if not (entry.is_gated and source and source.policy):
        return None
    named = try_reference(entry.image(trigger.container))
    if named is None or named.digest or named.repository != source.key.repository:
        return None
    return named.tag


def named_version(entry: Entry, trigger: Trigger) -> Policy | None:
    """As a policy that picks only that tag, so that it is asked for together with the other winners."""
    tag = named_tag(entry, trigger)
    return make_policy(f"regex:^({re.escape(tag)})$") if tag else None
