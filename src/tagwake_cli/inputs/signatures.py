"""Signatures for a command that has no indexer to ask, from the registry and `--signing-key`."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from tagwake.errors import BadInput
from tagwake.lookup import signature_of
from tagwake.model.entry import Entry
from tagwake.model.facts import NO_FACTS, Fact, FactKey
from tagwake.model.release import Release
from tagwake.model.workload import PullAccess
from tagwake.registry.client import Registries
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.deciding.gated_candidates import candidates
from tagwake.rules.gates import signature
from tagwake.rules.signing.keys import Keys
from tagwake.rules.tables.tags import TagTable


async def signatures_for(
    entries: Iterable[Entry], tags: TagTable, keys: Keys, registries: Registries
) -> dict[FactKey, Fact]:
    """Of the releases that these could take, where their key is among `keys`."""
    releases: dict[FactKey, Release] = {}
    access: dict[FactKey, list[PullAccess]] = defaultdict(list)
    wanted: dict[FactKey, set[str]] = defaultdict(set)
    for entry in entries:
        if (name := key_name(entry)) and name in keys and not entry.observed.ignored:
            for release in _on_offer(entry, tags):
                fact = FactKey.signature(release.source, release.digest)
                releases[fact] = release
                access[fact].append(entry.observed.access)
                wanted[fact].add(name)
    asked = (signature_of(each, access[fact], keys, registries, wanted[fact]) for fact, each in releases.items())
    return dict(zip(releases, await asyncio.gather(*asked), strict=True))


def key_name(entry: Entry) -> str:
    return signature.KEY.of(entry.asked.rules)


def _on_offer(entry: Entry, tags: TagTable) -> Iterator[Release]:
    for trigger in entry.triggers:
        with suppress(BadInput):
            yield from (each.release for each in candidates(entry, trigger, policy_of(entry, trigger), tags, NO_FACTS))
