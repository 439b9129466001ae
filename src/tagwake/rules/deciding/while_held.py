"""While a release is held, a container that someone has changed gets its applied image back, and not the newest."""

from tagwake.model.entry import Entry, Trigger
from tagwake.model.facts import Facts
from tagwake.model.labels import fingerprint
from tagwake.model.reference import is_pinned, same_image, try_reference
from tagwake.model.stamp import Applied
from tagwake.rules.deciding.keeping_out import image_to_keep
from tagwake.rules.patching.way_back import is_of_source
from tagwake.rules.policies import Policy


def image_to_restore(entry: Entry, trigger: Trigger, policy: Policy | None, facts: Facts) -> str | None:
    applied, running = entry.applied(trigger.container), entry.image(trigger.container)
    if applied is None or same_image(running, applied.image):
        return None
    if not (is_pinned(applied.image) and is_of_source(trigger, applied.image)):
        return None
    if _may_be_later(running, applied, policy, facts):
        return None
    if entry.is_rejected(applied.image):
        # A digest may be someone's way out. A bare tag would pull the very release that is held.
        return None if is_pinned(running) else image_to_keep(entry, trigger, applied)
    return applied.image


def _may_be_later(running: str | None, applied: Applied, policy: Policy | None, facts: Facts) -> bool:
    """CI or Helm may have written a release before the tag moved on, and setting that back would be a downgrade."""
    own, theirs = try_reference(applied.image), try_reference(running)
    if own is None or theirs is None or own.repository != theirs.repository:
        return False
    if policy and theirs.tag and own.tag and theirs.tag != own.tag:
        rank, applied_rank = policy.rank_running(theirs.tag), policy.rank_running(own.tag)
        return rank is not None and applied_rank is not None and rank >= applied_rank
    digits = fingerprint(running)
    if not digits or digits in (applied.left, fingerprint(applied.previous)):
        return False
    known = [fingerprint(move.image) for move in facts.moves(applied.source)]
    if fingerprint(applied.image) not in known:  # then nobody knows all that the tag has pointed at since
        return True
    return digits in known[known.index(fingerprint(applied.image)) :]
