"""Works out which tags a repository's policies pick, for the poller, the sweep and the facts.

Long passes go in pieces, so that other work does not wait.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress

from tagwake.errors import BadInput
from tagwake.model.arrivals import Arrivals, arrivals_key
from tagwake.model.entry import Entry
from tagwake.model.reference import is_image_tag
from tagwake.model.source import SourceKey
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.policies import Policy
from tagwake.rules.tables.arrivals import after_reports
from tagwake.rules.tables.tags import TagTable
from tagwake.rules.tables.triggers import TriggerCache
from tagwake.runtime.loop import in_pieces
from tagwake_indexer.leader.cache import LeaderCache

_POLICIES_AT_ONCE = 4  # a policy's first pick ranks every known tag


def policies_of(entry: Entry) -> Iterator[tuple[SourceKey, Policy]]:
    """Yield the repository and the policy of each of an entry's triggers that has a valid policy."""
    for trigger in entry.triggers:
        with suppress(BadInput):
            if trigger.source and (policy := policy_of(entry, trigger)):
                yield trigger.source.key, policy


async def policies_on(repository: SourceKey, triggers: TriggerCache) -> set[Policy]:
    """Return the policies of all of a repository's followers."""
    policies: set[Policy] = set()
    async for keys in in_pieces(triggers.followers(repository)):
        for entry in filter(None, map(triggers.entries.get, keys)):
            policies.update(policy for source, policy in policies_of(entry) if source == repository)
    return policies


async def picks_of(policies: Collection[Policy], repository: SourceKey, table: TagTable) -> set[str]:
    """Return the tags that these policies pick from the table."""
    picks: set[str] = set()
    async for some in in_pieces(list(policies), _POLICIES_AT_ONCE):
        picks.update(release.tag for policy in some if (release := table.best(repository, policy)))
    return picks


def matches(policy: Policy, tag: str) -> bool:
    """Whether a tag names an image and matches the policy."""
    return is_image_tag(tag) and policy.rank(tag) is not None


def current_arrivals(repository: SourceKey, policy: Policy, cache: LeaderCache, table: TagTable) -> Arrivals:
    """Return a `newest:` policy's arrivals, with the tags that hooks and announcements have reported since."""
    arrivals = cache.arrivals.get(arrivals_key(repository, policy.arrivals_pattern)) or Arrivals(
        repository, policy.arrivals_pattern
    )
    reported = (each for each in table.releases_of(repository) if each.reported and each.tag not in arrivals.recent)
    return after_reports(arrivals, (each for each in reported if matches(policy, each.tag)))
