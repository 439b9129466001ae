"""The version that a gated container names bare. Its policy may never pick that, and yet it is to be pinned."""

import re

from tagwake.model.entry import Entry, Trigger
from tagwake.model.reference import try_reference
from tagwake.rules.deciding.policy import Policy, make_policy


def named_version(entry: Entry, trigger: Trigger) -> Policy | None:
    """As a policy that picks only that tag, so that it is asked for together with the other winners."""
    source = trigger.source
    if not (entry.is_gated and source and source.policy):
        return None
    named = try_reference(entry.image(trigger.container))
    if named is None or named.digest or not named.tag or named.repository != source.key.repository:
        return None
    return make_policy(f"regex:^({re.escape(named.tag)})$")
