"""What a status says of the tags: since when one has had an image, and which ones a policy nearly took."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from tagwake.errors import BadInput
from tagwake.model.entry import Entry
from tagwake.model.reference import try_reference
from tagwake.model.source import SourceKey
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.decisions import Decision
from tagwake.rules.policies import Policy, pick
from tagwake.rules.tables.tags import TagTable


def first_heard(decision: Decision, image: str, tags: TagTable) -> datetime | None:
    """Return since when the trigger's tag has had this image, by an indexer's tags."""
    if decision.gated:
        return decision.gated.since
    if (source := decision.trigger.source) is None:
        return None
    named = try_reference(image)
    release = tags.latest(source.key.with_tag(named.tag) if source.policy and named and named.tag else source.key)
    return release.event.time if release and image.endswith(release.digest) else None


class Contenders:
    """The picks of policies and of their near misses. Tags are ranked once, however many workloads share a policy."""

    def __init__(self, tags: TagTable, listed: Mapping[SourceKey, set[str]] | None = None) -> None:
        self._tags, self._listed = tags, {} if listed is None else listed
        self._found: dict[tuple[SourceKey, Policy], set[str]] = {}

    def of(self, entry: Entry) -> dict[SourceKey, set[str]]:
        """Return the few tags that a workload's policies pick or nearly pick, by repository."""
        found: dict[SourceKey, set[str]] = defaultdict(set)
        for trigger in entry.triggers:
            source = trigger.source
            if source and source.policy and source.key not in entry.observed.withheld:
                with suppress(BadInput):
                    if (policy := policy_of(entry, trigger)) and policy.near_misses():
                        found[source.key] |= self._picks(source.key, policy)
        return found

    def _picks(self, repository: SourceKey, policy: Policy) -> set[str]:
        if (repository, policy) not in self._found:
            known = self._tags.tags_of(repository) | self._listed.get(repository, set())
            policies = (policy, *(miss.policy for miss in policy.near_misses()))
            self._found[repository, policy] = {tag for each in policies if (tag := pick(each, known))}
        return self._found[repository, policy]
