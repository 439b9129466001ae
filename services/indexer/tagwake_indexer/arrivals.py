"""The leader's memory for `newest:`: taking in what hooks have reported, and keeping the topic true to it."""

from collections.abc import Iterable

from tagwake.model.arrivals import ARRIVALS, Arrivals, arrivals_key
from tagwake.model.reference import is_image_tag
from tagwake.model.source import REGISTRY, SourceKey
from tagwake.rules.policies import Policy, by_arrival
from tagwake.rules.tables.arrivals import after_reports
from tagwake.rules.tables.tags import TagTable
from tagwake.topics import Record
from tagwake.topics.views import TagView, arrivals_record
from tagwake_indexer.leader_cache import LeaderCache


def matches(policy: Policy, tag: str) -> bool:
    return is_image_tag(tag) and policy.rank(tag) is not None


def present_arrivals(repository: SourceKey, policy: Policy, known: LeaderCache, table: TagTable) -> Arrivals:
    arrivals = known.arrivals.get(arrivals_key(repository, policy.arrivals_pattern)) or Arrivals(
        repository, policy.arrivals_pattern
    )
    reported = (each for each in table.releases_of(repository) if each.reported and each.tag not in arrivals.recent)
    return after_reports(arrivals, (each for each in reported if matches(policy, each.tag)))


def repair_arrivals(
    changed: Iterable[SourceKey], known: LeaderCache, topic: TagView, *, may_drop: bool
) -> list[Record]:
    """`changed` are repositories that have had events. A pattern that nobody follows any more starts afresh."""
    for repository in changed:
        for policy in _followed(repository, known):
            if (arrivals := present_arrivals(repository, policy, known, topic.table)).recent:
                known.arrivals[arrivals.key] = arrivals
    records = []
    for key in {*known.arrivals, *topic.table.arrivals, *(each for each in topic.buried if each.kind == ARRIVALS)}:
        repository = SourceKey(REGISTRY, key.repository)
        if may_drop and key not in (
            arrivals_key(repository, each.arrivals_pattern) for each in _followed(repository, known)
        ):
            known.arrivals.pop(key, None)
        if key in topic.buried or topic.table.arrivals.get(key) != known.arrivals.get(key):
            records.append(arrivals_record(key, known.arrivals.get(key)))
    return records


def _followed(repository: SourceKey, known: LeaderCache) -> list[Policy]:
    return list(filter(None, map(by_arrival, known.cache.rules(repository))))
