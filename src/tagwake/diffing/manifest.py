"""Drift: what differs or was removed, less what tagwake itself writes."""

from tagwake.diffing.applied import applied_part
from tagwake.diffing.compare import Difference, Path, differences
from tagwake.diffing.removals import removals
from tagwake.indexing.entries import entry_for
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Entry
from tagwake.model.kinds import Kind
from tagwake.model.names import IDENTITY, LAST_ORDER, STAMP
from tagwake.model.workload import Json, read_workload


def drift(kind: Kind, desired: Json, current: Json) -> list[Difference]:
    """Return how a manifest differs from `current`, which is a live object or an older manifest."""
    wanted, found = (read_workload(document, kind.pod_spec) for document in (desired, current))
    # Both sides are read with the annotations that applying the manifest would leave.
    annotations = (found.metadata.annotations or {}) | (wanted.metadata.annotations or {})
    wanted.metadata.annotations = found.metadata.annotations = annotations
    wanted.metadata.namespace = found.metadata.namespace
    managed = _managed(entry_for(kind, wanted, IndexerConfig()), entry_for(kind, found, IndexerConfig()))
    changed = differences(desired, current)
    reported = managed | {each.path for each in changed}
    removed = removals(applied_part(kind, desired, current), desired, current)
    return [each for each in changed if each.path not in managed] + [
        each for each in removed if each.path not in reported
    ]


def _managed(wanted: Entry | None, found: Entry | None) -> set[Path]:
    paths: set[Path] = {("metadata", "annotations", name) for name in (STAMP, IDENTITY, LAST_ORDER)}
    if wanted is None or found is None:
        return paths
    paths |= {("metadata", override.target, key) for override in wanted.asked.overrides for key in override.named()}
    # Under `follow: "*"` another tag is another source, and so a real difference.
    running = {(trigger.source, trigger.container.label) for trigger in found.triggers if trigger.container}
    for trigger in wanted.triggers:
        if (container := trigger.container) and not (trigger.paused or trigger.problem):
            if (trigger.source, container.label) in running:
                steps = container.image_pointer(wanted.workload.kind.pod_spec).split("/")[1:]
                paths.add(tuple(int(step) if step.isdigit() else step for step in steps))
    return paths
