"""A release's way through Git, as the stamp records it.

Where a workload writes to Git, an edit changes no image. Each new record waits in the stamp as a **proposal**, and the
committer commits its image. When Argo CD or Flux has applied that, the proposal has **arrived**, and takes the place of
the container's record. An entry shows it so at once, and the next patch stores it.
"""

import hashlib
from collections.abc import Mapping
from datetime import datetime

from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.git import WriteTo
from tagwake.model.group import GroupState
from tagwake.model.labels import fingerprint_of
from tagwake.model.names import VERDICT_LABELS
from tagwake.model.reference import digest_of, is_pinned, split_tag, without_digest
from tagwake.model.stamp import NO_EVENT, Applied, Intent, Phase, Proposal, Stamp, revision_of
from tagwake.model.workload import Container
from tagwake.rules.releases.edit import Edit
from tagwake.rules.releases.undo import undo_dropped_rules

_MOST = 4  # for one container


def writes_git(entry: Entry) -> bool:
    """Whether a workload's images are Git's to say. While its rules are in doubt, the stamp remembers."""
    rules = entry.asked.rules
    if rules and rules.write is not WriteTo.CLUSTER:
        return True
    if rules and rules.last_known and rules.last_known.write is not WriteTo.CLUSTER:
        return True
    return is_stamped_for_git(entry) and bool((rules and rules.problem) or undo_dropped_rules(entry))


def is_stamped_for_git(entry: Entry) -> bool:
    return any(each.in_git for each in entry.observed.stamp.values())


def proposals_of(entry: Entry, container: Container | None) -> tuple[Proposal, ...]:
    record = entry.observed.stamp.get(container.label) if container else None
    return record.proposals if record else ()


def releases_on_their_way(entry: Entry) -> list[str]:
    """Return each container's last proposed release, unless that is rejected."""
    images = (
        [each.image for each in proposals_of(entry, container) if each.intent is Intent.RELEASE]
        for container in entry.observed.images
    )
    return [each[-1] for each in images if each and not entry.is_rejected(each[-1])]


def proposal_id(entry: Entry, container: Container, proposal: Proposal) -> str:
    """Name a proposal in commits and reports. An approval that lifts a rejection makes it a new one."""
    verdict = entry.observed.labels.get(VERDICT_LABELS + fingerprint_of(proposal.image))
    parts = (entry.key, container.label, proposal.image, proposal.time.timestamp(), verdict)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def group_state_in(proposal: Proposal) -> GroupState | None:
    return proposal.record.group


def is_image_of(image: str | None, wanted: str) -> bool:
    """Whether an image is the wanted one. A chart may drop its tag, and a webhook may point it at a mirror."""
    tags = {split_tag(without_digest(each))[1] for each in (image, wanted)} - {""}
    return image == wanted or (digest_of(image) == digest_of(wanted) != "" and len(tags) < 2)


def propose(entry: Entry, edit: Edit, now: datetime) -> Edit:
    """Return the edit with its images as proposals. Its verdicts, its pause and its healthy images are written now."""
    if not edit.images or edit.stamp is None:
        return edit
    stamp, before = dict(edit.stamp), entry.observed.stamp
    for container, image in edit.images.items():
        if (new := stamp.get(container.label)) is None:
            continue
        running = entry.image(container)
        old = before.get(container.label) or Applied(new.source, running or "", NO_EVENT)
        record = replace(new, image=image, healthy=None, healthy_before=None, proposals=(), arrived=None)
        proposal = Proposal(_intent(entry, old, new, running), record, running, now)
        ended = Intent.WAY_BACK if proposal.intent is Intent.RELEASE else None  # a person has declined it
        earlier = (each for each in old.proposals if each.image != image and each.intent is not ended)
        proposals = (*earlier, proposal)[-_MOST:]
        stamp[container.label] = replace(
            old, healthy=new.healthy, healthy_before=new.healthy_before, proposals=proposals, in_git=True
        )
    return replace(edit, images={}, stamp=stamp)


def with_arrivals(stamp: Stamp, images: Mapping[Container, str | None]) -> Stamp:
    """Return the stamp with each proposal that has been applied in the place of its container's record."""
    arrived = {}
    for container, image in images.items():
        if (old := stamp.get(container.label)) and old.proposals:
            for position, proposal in enumerate(old.proposals):
                if image != proposal.replaces and is_image_of(image, proposal.image):
                    later = tuple(replace(each, replaces=image) for each in old.proposals[position + 1 :])
                    arrived[container.label] = _arrived(old, proposal, later, revision_of(stamp) + 1)
    return {**stamp, **arrived} if arrived else stamp


def arrivals(entry: Entry) -> dict[str, Intent]:
    """Return the proposals that have arrived since the last patch, by their containers' labels."""
    return {label: each.arrived for label, each in entry.observed.stamp.items() if each.arrived}


def note_destination(entry: Entry) -> Edit | None:
    """Store whether the workload writes to Git. None if the stamp says so already."""
    stamp, in_git = entry.observed.stamp, writes_git(entry)
    if all(each.in_git == in_git for each in stamp.values()):
        return None
    return Edit(
        stamp={label: replace(a, in_git=in_git, proposals=a.proposals if in_git else ()) for label, a in stamp.items()}
    )


def _intent(entry: Entry, old: Applied, new: Applied, running: str | None) -> Intent:
    if new.phase is Phase.RESTORED or (entry.is_rejected(running) and old.image == new.image):
        return Intent.WAY_BACK
    is_pin = not is_pinned(running) and (new.phase is not Phase.ON_TRIAL or old.image == new.image)
    return Intent.PIN if is_pin else Intent.RELEASE


def _arrived(old: Applied, proposal: Proposal, later: tuple[Proposal, ...], revision: int) -> Applied:
    replaces_release = proposal.intent is Intent.RELEASE and is_pinned(proposal.replaces)
    return replace(
        proposal.record,
        previous=proposal.replaces if replaces_release else proposal.record.previous,
        revision=revision,
        healthy=old.healthy,
        healthy_before=old.healthy_before,
        in_git=True,
        proposals=later,
        arrived=proposal.intent,
    )
