"""What a command is to do to one workload, and how that is shown."""

from collections.abc import Iterator, Mapping

from tagwake.model.base import Value, field
from tagwake.model.entry import means_paused
from tagwake.model.labels import verdict_on
from tagwake.model.names import PAUSE_LABEL, VERDICT_LABELS
from tagwake.model.workload import Json
from tagwake.rules.events import EventReason
from tagwake.rules.releases.edit import Edit
from tagwake.status.reading.workloads import Found
from tagwake.status.wording import short_image


class Order(Value):
    """With no `edit`, only the pause label is written, and whatever else has changed does not matter."""

    done: str  # completes "deploy/web in shop ..."
    event: EventReason
    edit: Edit | None = None
    paused: bool | None = None  # None leaves it as it is
    advice: tuple[str, ...] = ()
    leaves: tuple[str, ...] = ()  # the fingerprints of the digests that a way back gets away from
    warning: str | None = None
    is_partial: bool = False  # it does less than was asked, so the exit code is 1
    json: Json = field(default_factory=dict)


class Snapshot(Value):
    """The parts of a workload that an order is about, before it or after."""

    images: Mapping[str, str | None]
    verdicts: Mapping[str, str | None]  # by a digest's fingerprint
    paused: bool


def before_and_after(found: Found, order: Order) -> tuple[Snapshot, Snapshot]:
    entry, edit = found.entry, order.edit or Edit()
    paused = means_paused((found.live.metadata.labels or {}).get(PAUSE_LABEL))
    written = {VERDICT_LABELS + fingerprint: text for fingerprint, text in edit.verdicts.items()}
    before = Snapshot(
        {container.label: entry.image(container) for container in edit.images},
        {fingerprint: verdict_on(entry.observed.labels, fingerprint) for fingerprint in edit.verdicts},
        paused,
    )
    after = Snapshot(
        {container.label: image for container, image in edit.images.items()},
        {fingerprint: verdict_on(written, fingerprint) for fingerprint in edit.verdicts},
        paused if order.paused is None else order.paused,
    )
    return before, after


def differences(before: Snapshot, after: Snapshot) -> Iterator[str]:
    for label, new in after.images.items():
        old = before.images[label]
        is_same_place = (old or "").rpartition("/")[0] == (new or "").rpartition("/")[0]
        yield f"{label}: {short_image(old)} -> {short_image(new)}" if is_same_place else f"{label}: {old} -> {new}"
    for fingerprint, verdict in after.verdicts.items():
        if verdict != before.verdicts[fingerprint]:
            yield f"digest {fingerprint[:12]}: {before.verdicts[fingerprint] or 'no verdict'} -> {verdict}"
    if before.paused != after.paused:
        yield "paused: no -> yes" if after.paused else "paused: yes -> no"
