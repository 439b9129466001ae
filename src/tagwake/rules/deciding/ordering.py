"""Never backwards: is the candidate newer than what the container has, and fresh enough to believe?"""

from datetime import datetime, timedelta

from tagwake.model.entry import Entry, Trigger
from tagwake.model.labels import fingerprint_of, verdict_on
from tagwake.model.reference import same_image
from tagwake.model.source import SourceKey
from tagwake.rules.deciding.candidate import Candidate, candidate_of, running_tags, stamped_tag
from tagwake.rules.policies import Policy
from tagwake.rules.reasons import Reason, Why
from tagwake.rules.releases.container import ContainerReleases, releases_of
from tagwake.rules.tables.tags import TagTable

# A registry has 10 s for each request, and its first answer for a policy takes a list and a digest.
ANSWER_DUE_WITHIN = timedelta(seconds=30)


def already_has(entry: Entry, trigger: Trigger, candidate: Candidate, policy: Policy | None) -> bool:
    if not same_image(entry.image(trigger.container), candidate.image):
        return False
    # A new version may have the old one's digest. Its tag must still be written, as the next pick starts from it.
    return policy is None or running_tags(entry, trigger)[:1] == (candidate.release.tag,)


def needs_no_repeat(entry: Entry, source: SourceKey, tags: TagTable) -> bool:
    """Whether the workload has this tag's image wherever it follows the tag, so that a repeat changes no decision."""
    release, keys = tags.latest(source), (source, source.without_tag())
    if release is None or entry.is_gated:
        return False
    for trigger in entry.triggers:
        if (own := trigger.source) and own.key in keys:
            if own.policy or entry.image(trigger.container) != candidate_of(own, release, tags).image:
                return False
    return True


def goes_backwards(entry: Entry, trigger: Trigger, candidate: Candidate, policy: Policy | None) -> Why | None:
    """Return why the candidate is older than what the container has or was given, if it is."""
    release = candidate.release
    if policy and (offered := policy.rank(release.tag)):
        for tag in running_tags(entry, trigger):
            # If the rule leaves out a version that tagwake itself chose, someone has changed the rule to get off it.
            is_withdrawn = policy.excludes(tag) and tag == stamped_tag(entry, trigger)
            rank = policy.rank_running(tag)
            if rank and rank > offered and not is_withdrawn:
                return Reason.LOWER_VERSION.format(offered=release.tag, running=tag)
    releases = releases_of(entry, trigger.container)
    if policy and policy.goes_by_arrival and releases.source and releases.has_had_later_tag(release):
        return Reason.EARLIER_TAG.format(offered=release.tag, given=releases.source.tag)
    if not releases.has_had_later_event(release) or same_image(releases.applied, candidate.image):
        return None
    return None if _is_the_one_it_left(entry, releases, candidate) else Reason.OLDER_EVENT.format(time=release.time)


def _is_the_one_it_left(entry: Entry, releases: ContainerReleases, candidate: Candidate) -> bool:
    """Whether the candidate is the event that a way back left, which a refilled topic has at a lower offset."""
    if not (releases.was_rolled_back and releases.order and releases.order[0] == candidate.release.time):
        return False
    fingerprint = fingerprint_of(candidate.image)
    # After a second way back, only its verdict still names it.
    return fingerprint == releases.rolled_back_from or verdict_on(entry.observed.labels, fingerprint) is not None


def is_stale(entry: Entry, trigger: Trigger, candidate: Candidate) -> bool:
    """Whether the registry was last heard before the trigger, or its image, appeared. The poller is asking again."""
    since = entry.observed.since.get(trigger)
    return since is not None and candidate.release.heard < since


def answer_due(entry: Entry, trigger: Trigger, now: datetime) -> datetime | None:
    """Return until when the registry's answer is worth waiting for. None once that has passed, or if none is owed."""
    since = entry.observed.since.get(trigger)
    # Either way round, since that time is by the indexer's clock.
    if since is None or abs(now - since) >= ANSWER_DUE_WITHIN:
        return None
    return since + ANSWER_DUE_WITHIN


def awaited_answer(entry: Entry, trigger: Trigger, tags: TagTable, now: datetime) -> datetime | None:
    """Return `answer_due` while the registry has not been heard since the trigger appeared, and otherwise None."""
    source, since = trigger.source, entry.observed.since.get(trigger)
    heard = tags.releases_of(source.key.without_tag()) if source else ()
    is_answered = since and source and any(each.heard >= since and source.key.tag in ("", each.tag) for each in heard)
    return None if is_answered else answer_due(entry, trigger, now)
