"""Whether a workload that was rolled back gets the same image again, once it is resumed."""

from datetime import datetime

from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.facts import NO_FACTS, Facts
from tagwake.model.labels import fingerprint_of
from tagwake.model.workload import Container
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.step import step
from tagwake.rules.decisions import Decision
from tagwake.rules.gates.table import promotes
from tagwake.rules.releases.workload import followed_releases
from tagwake.rules.tables.tags import TagTable


def digests_that_may_return(entry: Entry) -> dict[Container, str]:
    """The fingerprints that a paused workload's containers left, and that nothing keeps out."""
    if not entry.asked.paused:
        return {}
    return {
        container: releases.newest_fingerprint
        for container, releases in followed_releases(entry).items()
        if releases.newest_fingerprint != releases.fingerprint and not entry.rejects(releases.newest_fingerprint)
    }


def will_return(entry: Entry, tags: TagTable, now: datetime, facts: Facts = NO_FACTS) -> tuple[set[str], set[str]]:
    """The fingerprints that do return, and those that may: nothing is known of their tags, or a gate has a say."""
    left, certain, possible = digests_that_may_return(entry), set(), set()
    resumed = replace(entry, asked=replace(entry.asked, paused=False))
    for decision in step(resumed, tags, NO_MEMORY, now, facts).decisions:
        if decision.trigger.container and (fingerprint := left.get(decision.trigger.container)):
            if decision.newest is None:
                possible.add(fingerprint)
            elif decision.change and fingerprint_of(decision.change.image) == fingerprint:
                certain.add(fingerprint)
            elif _may_pass_later(entry, decision, fingerprint, facts):
                possible.add(fingerprint)
    return certain, possible


def _may_pass_later(entry: Entry, decision: Decision, fingerprint: str, facts: Facts) -> bool:
    if decision.gated is None or decision.trigger.source is None:
        return False
    if fingerprint_of(decision.gated.image) == fingerprint:
        return True
    earlier = [fingerprint_of(move.image) for move in facts.moves(decision.trigger.source.key)]
    return promotes(entry.asked.rules) and (not earlier or fingerprint in earlier)
