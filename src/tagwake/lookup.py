"""Fills a tag table straight from registries and ImageStreams, for those that have no log: commands and the webhook."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from pydantic import ValidationError

from tagwake.errors import BadInput, TagwakeError
from tagwake.kube.client import Cluster
from tagwake.model.entry import Entry
from tagwake.model.release import RegistryProblem
from tagwake.registry.client import Registries
from tagwake.registry.errors import RegistryError
from tagwake.registry.winners import find_winners
from tagwake.rules.deciding.decide import policy_of
from tagwake.rules.deciding.policy import Policy
from tagwake.rules.indexing.streams import STREAMS, ImageStream, stream_events
from tagwake.rules.tables.tags import TagTable, split_tag

_STREAMS_AT_ONCE = 16


async def look_up(
    entries: Iterable[Entry], table: TagTable, registries: Registries | None, cluster: Cluster | None
) -> list[str]:
    """Adds each answer as it comes, so a caller may stop waiting. Returns why any stream could not be read."""
    followers: dict[str, list[Entry]] = defaultdict(list)
    policies: dict[str, set[Policy]] = defaultdict(set)
    streams: set[str] = set()
    for entry in entries:
        for trigger in () if entry.ignored else entry.triggers:
            if (source := trigger.source) and source.kind == "ImageStreamTag":
                streams.add(source.repository)
            elif source:
                followers[source.name].append(entry)
                with suppress(BadInput):
                    policies[source.name].update(filter(None, [policy_of(entry, trigger)]))
    faults: list[str] = []
    slots = asyncio.Semaphore(_STREAMS_AT_ONCE)

    async def from_registry(registries: Registries, name: str) -> None:
        repository, own_tag = split_tag(name)
        try:
            tags = (
                {own_tag} if own_tag else (await find_winners(registries, name, policies[name], followers[name])).tags
            )
            for tag in tags:
                table.observe(await registries.resolve(repository, tag, followers[name], "lookup"), datetime.now(UTC))
        except RegistryError as error:
            table.report(RegistryProblem(name=name, message=str(error), missing=error.cause == "missing"))

    async def from_stream(cluster: Cluster, name: str) -> None:
        try:
            async with slots:
                found = await cluster.find(STREAMS.path(*name.split("/")))
            for event in stream_events(ImageStream.model_validate_json(found)) if found else ():
                table.observe(event, datetime.now(UTC))
        except (TagwakeError, ValidationError) as error:
            faults.append(f"cannot read the ImageStream {name}: {error}")

    await asyncio.gather(
        *(from_registry(registries, name) for name in followers if registries),
        *(from_stream(cluster, name) for name in streams if cluster),
    )
    return faults
