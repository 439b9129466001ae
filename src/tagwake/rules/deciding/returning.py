"""Whether a workload that was rolled back gets the same image again, once it is resumed."""

from dataclasses import replace
from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.model.labels import fingerprint
from tagwake.model.workload import Container
from tagwake.rules.deciding.memory import NO_MEMORY
from tagwake.rules.deciding.step import step
from tagwake.rules.patching.followers import last_release
from tagwake.rules.patching.way_back import released_digest
from tagwake.rules.tables.tags import TagTable


def digests_that_may_return(entry: Entry) -> dict[Container, str]:
    """The fingerprints that a paused workload's containers left, and that nothing keeps out."""
    left = {each: last_release(entry, each) for each in entry.observed.images} if entry.asked.paused else {}
    return {
        c: digits for c, digits in left.items() if digits != released_digest(entry, c) and not entry.rejects(digits)
    }


def will_return(entry: Entry, tags: TagTable, now: datetime) -> tuple[set[str], set[str]]:
    """The fingerprints that do return, and those of tags of which nothing is known."""
    left, certain, possible = digests_that_may_return(entry), set(), set()
    resumed = replace(entry, asked=replace(entry.asked, paused=False))
    for decision in step(resumed, tags, NO_MEMORY, now).decisions:
        if decision.trigger.container and (digits := left.get(decision.trigger.container)):
            if decision.newest is None:
                possible.add(digits)
            elif decision.change and fingerprint(decision.change.image) == digits:
                certain.add(digits)
    return certain, possible
