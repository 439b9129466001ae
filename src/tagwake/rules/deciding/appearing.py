"""What `newest:` says where it offers no tag, or none that is sure to be the last."""

from tagwake.model.arrivals import Arrivals
from tagwake.model.entry import Entry, Trigger
from tagwake.model.reference import same_image
from tagwake.rules.deciding.candidate import running_tags
from tagwake.rules.policies import Newest, Policy
from tagwake.rules.reasons import Reason, Why, time_in_words
from tagwake.rules.tables.tags import TagTable


def arrivals_for(trigger: Trigger, policy: Policy | None, tags: TagTable) -> Arrivals | None:
    return tags.arrivals_of(trigger.source.key, policy) if trigger.source and isinstance(policy, Newest) else None


def awaits_first_list(entry: Entry, trigger: Trigger, arrivals: Arrivals | None) -> bool:
    """Until then a hook that is sent again cannot be told from a new tag's."""
    return bool(arrivals and trigger.source and entry.polls(trigger.source) and not (arrivals.looked or arrivals.doubt))


def in_doubt(arrivals: Arrivals | None) -> Why | None:
    return Reason.CANNOT_COMPARE.format(obstacle=arrivals.doubt) if arrivals and arrivals.doubt else None


def may_have_later(entry: Entry, trigger: Trigger, offered: str, arrivals: Arrivals | None) -> bool:
    """The container may have one of the tags whose order is not known, and those came after the one on offer."""
    if not (arrivals and arrivals.undecided and offered in arrivals.recent):
        return False
    return any(tag not in arrivals.recent for tag in running_tags(entry, trigger)[:1])


def none_appeared(entry: Entry, trigger: Trigger, policy: Policy, arrivals: Arrivals) -> Why:
    if arrivals.looked is None:
        return in_doubt(arrivals) or Reason.NOT_SEEN_APPEARING.format(name=arrivals.repository.name, policy=policy)
    if not (arrivals.seen or arrivals.recent or arrivals.doubt):
        return Reason.NO_MATCH.format(name=arrivals.repository.name, policy=policy)
    applied, running = entry.applied(trigger.container), entry.image(trigger.container)
    # After a lost log, someone else's tag may be older than the applied one, or newer.
    is_at_rest = running_tags(entry, trigger) and (applied is None or same_image(applied.image, running))
    reason = Reason.NOTHING_APPEARED if is_at_rest else Reason.AWAITS_A_TAG
    return in_doubt(arrivals) or reason.format(policy=policy, looked=time_in_words(arrivals.looked))
