"""What `status`, `explain` and `plan` share: the known tags, and the reactor's own decisions as rows."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from tagwake.kube.client import Cluster
from tagwake.lookup import look_up
from tagwake.model.entry import Entry
from tagwake.model.site import Site
from tagwake.model.workload import Json
from tagwake.registry.client import Registries
from tagwake.rules.deciding.decide import Decision, State
from tagwake.rules.tables.tags import TagTable
from tagwake_cli.flags import Flags, registry_settings, site
from tagwake_cli.inputs.server import known_tags
from tagwake_cli.output.terminal import say_table, short_image, warn

HEALTHY = (State.CURRENT, State.PENDING, State.PAUSED, State.IGNORED)


@dataclass
class Survey:
    flags: Flags
    site: Site
    tags: TagTable

    @classmethod
    async def begin(cls, flags: Flags) -> Self:
        self = cls(flags, site(flags), TagTable())
        if flags["server"]:
            known = await known_tags(flags["server"])
            self.site = Site(self.site.stream_map or known.stream_map)
            for event in known.images:
                self.tags.observe(event, event.time or datetime.now(UTC))
            for problem in known.problems:
                self.tags.report(problem)
        return self

    async def look_up(self, entries: Sequence[Entry], cluster: Cluster | None) -> None:
        if self.flags["server"]:
            return
        async with aclosing(Registries(registry_settings(self.flags), cluster)) as registries:
            for fault in await look_up(entries, self.tags, None if self.flags["offline"] else registries, cluster):
                warn(f"warning: {fault}")


def row(entry: Entry, decision: Decision) -> Json:
    source, container = decision.trigger.source, decision.trigger.container
    return {
        "key": entry.key,
        "namespace": entry.namespace,
        "workload": entry.kind.short(entry.name),
        "container": container and container.label,
        "source": source and str(source),
        "running": container and container.image,
        "newest": decision.newest,
        "state": decision.state.value,
        "reason": decision.reason,
    }


def say_rows(rows: Sequence[Json]) -> None:
    say_table(
        ("NAMESPACE", "WORKLOAD", "CONTAINER", "SOURCE", "RUNNING", "NEWEST", "STATE"),
        (
            (
                r["namespace"],
                r["workload"],
                r["container"],
                r["source"],
                short_image(r["running"]),
                short_image(r["newest"]),
                r["state"],
            )
            for r in rows
        ),
    )
