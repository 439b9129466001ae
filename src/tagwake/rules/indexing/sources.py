"""Recovers the indexer's stream map from a stamp, so that in an incident nobody has to remember the flag."""

from collections.abc import Iterator

from tagwake.model.entry import Entry
from tagwake.model.kinds import Kind
from tagwake.model.reference import try_reference
from tagwake.model.site import Site
from tagwake.model.workload import Workload
from tagwake.rules.indexing.index import entry_for


def entry_as_stamped(kind: Kind, workload: Workload, site: Site) -> Entry | None:
    entry = entry_for(kind, workload, site)
    mappings = tuple(_mappings(entry)) if entry else ()
    return entry_for(kind, workload, Site(site.stream_map + mappings)) if mappings else entry


def _mappings(entry: Entry) -> Iterator[str]:
    for trigger in entry.triggers:
        source, applied = trigger.source, entry.stamp.get(trigger.label or "")
        if source and source.kind == "ImageStreamTag" and applied and applied.source.startswith("DockerImage/"):
            if (image := try_reference(applied.image)) and source.name.endswith(f":{image.tag}"):
                yield f"{source.repository}={image.spelling}"
