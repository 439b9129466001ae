"""Asks registries and ImageStreams directly for tags and signatures.

Commands and the webhook use it, since they have no log. The indexer's signature checks share `repository_of`.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

from pydantic import ValidationError

from tagwake.errors import BadInput, TagwakeError
from tagwake.indexing.streams import STREAMS, ImageStream, stream_events
from tagwake.kube.client import Cluster
from tagwake.model.entry import Entry
from tagwake.model.facts import Signature
from tagwake.model.reference import try_reference
from tagwake.model.release import LOOKUP_ORIGIN, RegistryProblem, Release
from tagwake.model.source import SourceKey
from tagwake.model.workload import PullAccess
from tagwake.registry.client import Registries
from tagwake.registry.errors import RegistryError
from tagwake.registry.picks import find_picks
from tagwake.registry.signatures import SignatureSearch
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.deciding.gated_candidates import named_version
from tagwake.rules.policies import Policy
from tagwake.rules.signing.keys import Keys
from tagwake.rules.tables.tags import TagTable
from tagwake.runtime.clock import Clock

_STREAMS_AT_ONCE = 16


async def look_up(
    entries: Iterable[Entry],
    table: TagTable,
    registries: Registries | None,
    cluster: Cluster | None,
    clock: Clock,
    near_misses: dict[SourceKey, set[str]] | None = None,
) -> list[str]:
    """Fill a table with the tags that the entries follow, and return why any stream could not be read.

    Each answer is added as it comes, so a caller may stop waiting. If `near_misses` is given, it gets the tags that
    each repository's policies nearly picked.
    """
    access: dict[SourceKey, list[PullAccess]] = defaultdict(list)
    policies: dict[SourceKey, set[Policy]] = defaultdict(set)
    streams: set[str] = set()
    for entry in entries:
        for trigger in () if entry.observed.ignored else entry.triggers:
            if (source := trigger.source) and source.key.is_stream:
                streams.add(source.key.repository)
            elif source:
                access[source.key].append(entry.observed.access)
                with suppress(BadInput):
                    if policy := policy_of(entry, trigger):
                        policies[source.key].update(filter(None, (policy, named_version(entry, trigger))))
    faults: list[str] = []
    slots = asyncio.Semaphore(_STREAMS_AT_ONCE)

    async def picked_tags(registries: Registries, source: SourceKey) -> set[str]:
        own = {each for each in policies[source] if not each.goes_by_arrival}  # one list shows no order
        if not own:
            return set()
        looser = {miss.policy for policy in own for miss in policy.near_misses()} if near_misses is not None else set()
        picks = await find_picks(registries, source.repository, own | looser, access[source])
        if near_misses is not None:
            near_misses[source] = picks.tags
        return {tag for policy, tag in picks.by_policy.items() if policy in own}

    async def from_registry(registries: Registries, source: SourceKey) -> None:
        try:
            for tag in {source.tag} if source.tag else await picked_tags(registries, source):
                table.observe(
                    await registries.resolve(source.repository, tag, access[source], LOOKUP_ORIGIN), clock.now()
                )
        except RegistryError as error:
            table.report(RegistryProblem(source, str(error), missing=error.cause == "missing"))

    async def from_stream(cluster: Cluster, name: str) -> None:
        try:
            async with slots:
                found = await cluster.find(STREAMS.path(*name.split("/")))
            for event in stream_events(ImageStream.model_validate_json(found)) if found else ():
                table.observe(event, clock.now())
        except (TagwakeError, ValidationError) as error:
            faults.append(f"cannot read the ImageStream {name}: {error}")

    await asyncio.gather(
        *(from_registry(registries, source) for source in access if registries),
        *(from_stream(cluster, name) for name in streams if cluster),
    )
    return faults


async def signature_of(
    release: Release, access: Iterable[PullAccess], keys: Keys, registries: Registries, wanted: Collection[str]
) -> Signature:
    """Return who has signed a release, as the fact for `FactKey.signature(release.source, release.digest)`.

    A registry's failure is its `problem`. `wanted` has the names that `signedBy` gives. If none of them is among the
    keys, nothing is asked.
    """
    return await SignatureSearch(registries, repository_of(release), release.digest, keys).ask(access, wanted)


def repository_of(release: Release) -> str:
    """Return the repository that holds a release's signatures. A stream's are beside the image that it points at."""
    image = try_reference(release.event.image) if release.source.is_stream else None
    return image.repository if image else release.source.repository
