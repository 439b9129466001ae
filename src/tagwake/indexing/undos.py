"""Tells an undo from any other edit of an image, where tagwake's labels cannot: see `rules/releases/undo.py`."""

from collections.abc import Iterator, Mapping

from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.health import HealthState
from tagwake.model.kinds import Kind
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import is_pinned, same_image
from tagwake.model.stamp import Stamp
from tagwake.model.workload import Container, Workload
from tagwake.rules.releases.container import ContainerReleases
from tagwake.rules.releases.undo import is_undone
from tagwake.rules.releases.workload import followed_releases
from tagwake.wire.ownership import image_owners


def undone_by_kubectl(
    kind: Kind, workload: Workload, images: Mapping[Container, str | None], stamp: Stamp
) -> dict[str, str]:
    """Return the applied digests that `rollout undo` has taken containers off. The live object alone shows these."""
    undone = {}
    for container, manager in _written_by_undo(kind, workload, images):
        releases = ContainerReleases(images[container], stamp.get(container.label))
        applied = fingerprint_of(releases.applied)
        # The manager `oc` also makes other edits, so its digest must be one that ran before.
        if applied not in ("", releases.fingerprint) and (manager == "kubectl" or releases.has_earlier_image):
            undone[container.label] = applied
    return undone


def with_undos(entry: Entry, old: Entry, workload: Workload) -> Entry:
    """Add the undos that only the entry before shows. They stay in the entry until a patch has recorded them."""
    if old.workload != entry.workload:
        return entry
    if entry.has_images_of(old):
        found = old.observed.undone if entry.observed.stamp == old.observed.stamp else {}
    else:
        found = _undone_since(old, entry, workload)
    if not found:
        return entry
    return replace(entry, observed=replace(entry.observed, undone={**entry.observed.undone, **found}))


def _undone_since(old: Entry, new: Entry, workload: Workload) -> dict[str, str]:
    """Return the digests that were left for earlier ones: with the stamp, by `rollout undo`, or after a failure."""
    if new.revision > old.revision or is_undone(new):  # tagwake's own patch, or one that its labels show
        return {}
    by_undo = dict(_written_by_undo(new.workload.kind, workload, new.observed.images))
    has_failed = old.observed.health is not None and old.observed.health.state is HealthState.FAILED
    found, had = {}, old.images_by_label
    for container, now in followed_releases(new).items():
        left = fingerprint_of(had.get(container.label))
        if left in ("", fingerprint_of(now.running)) or not is_pinned(now.running):
            continue
        has_applied = same_image(now.running, now.applied)
        is_rewound = has_applied and new.revision < old.revision
        is_by_undo = container in by_undo and (has_applied or now.has_earlier_image)
        if is_rewound or is_by_undo or (has_failed and now.has_earlier_image and not has_applied):
            found[container.label] = left
    return found


def _written_by_undo(
    kind: Kind, workload: Workload, images: Mapping[Container, str | None]
) -> Iterator[tuple[Container, str]]:
    """Yield each container whose image a plain Update by kubectl or oc owns. kubectl's other verbs name themselves."""
    for write in workload.undo_writes or ():
        if write.operation == "Update":
            entry = {"manager": write.manager, "fieldsV1": write.fields_v1}
            yield from ((each, write.manager) for each in images if image_owners(kind.pod_spec, [entry], [each]))
