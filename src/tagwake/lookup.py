"""Fills a tag table straight from registries and ImageStreams, for those that have no log: commands and the webhook."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from pydantic import ValidationError

from tagwake.errors import BadInput, TagwakeError
from tagwake.kube.client import Cluster
from tagwake.model.access import PullAccess
from tagwake.model.entry import Entry
from tagwake.model.release import RegistryProblem
from tagwake.model.source import SourceKey
from tagwake.registry.client import Registries
from tagwake.registry.errors import RegistryError
from tagwake.registry.winners import find_winners
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.deciding.policy import Policy
from tagwake.rules.indexing.streams import STREAMS, ImageStream, stream_events
from tagwake.rules.tables.tags import TagTable
from tagwake.runtime.clock import Clock

_STREAMS_AT_ONCE = 16


async def look_up(
    entries: Iterable[Entry], table: TagTable, registries: Registries | None, cluster: Cluster | None, clock: Clock
) -> list[str]:
    """Adds each answer as it comes, so a caller may stop waiting. Returns why any stream could not be read."""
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
                        policies[source.key].add(policy)
    faults: list[str] = []
    slots = asyncio.Semaphore(_STREAMS_AT_ONCE)

    async def from_registry(registries: Registries, source: SourceKey) -> None:
        try:
            tags = {source.tag}
            if not source.tag:
                tags = (await find_winners(registries, source.repository, policies[source], access[source])).tags
            for tag in tags:
                table.observe(await registries.resolve(source.repository, tag, access[source], "lookup"), clock.now())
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
