"""Every change to the stamp. Each public function returns the `Edit` that makes one kind of change."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.group import GroupState
from tagwake.model.health import HealthState
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import is_pinned, same_image, try_reference
from tagwake.model.release import Change, Release
from tagwake.model.stamp import NO_EVENT, Applied, Phase, Stamp
from tagwake.model.workload import Container
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.edit import Edit, new_rejections
from tagwake.rules.releases.group import group_containers, group_state, images_in
from tagwake.rules.releases.proposals import writes_git
from tagwake.rules.releases.undo import is_undone, left_by_undo, rules_label_is_stale
from tagwake.rules.releases.workload import Images, ImageSet, no_longer_run, sets_in


def release(entry: Entry, changes: Sequence[Change]) -> Edit:
    """Give containers new images, or set them back. If the workload is healthy, its images are recorded so first."""
    stamp = _with_healthy_set(entry) if _is_healthy(entry) else _followed_records(entry)
    # A change with no release keeps a rejected image out. Unless it writes the applied image, that is a way back.
    kept_out = (each for each in changes if each.release is None)
    if restored := {c.container: c.image for c in kept_out if not _is_applied(entry, c.container, c.image)}:
        stamp = _gone_back(entry, stamp, restored, {})
    for change in changes:
        label, old = change.container.label, stamp.get(change.container.label)
        if change.release and old and change.set_back:
            stamp[label] = _set_back(old, change, change.release)
        elif change.release:
            stamp[label] = _released(entry, old, change, change.release)
    first = changes[0].release
    return Edit({change.container: change.image for change in changes}, stamp, tag=first.tag if first else None)


def prove(entry: Entry, current: Collection[Container]) -> Edit | None:
    """Record that the workload is healthy on its images. None if it is not, or the stamp says so already.

    `current` are the containers that have their source's newest image.
    """
    if not (_keeps_records(entry) and _is_healthy(entry)):
        return None
    stamp = _with_healthy_set(entry)
    for container, image in entry.observed.images.items():
        if old := stamp.get(container.label):
            stamp[container.label] = _proven(entry, old, image, is_current=container in current)
    return Edit(stamp=stamp) if stamp != entry.observed.stamp else None


def go_back(
    entry: Entry,
    images: Images,
    verdicts: Mapping[str, str],
    rolled_back_from: Mapping[Container, str] | None = None,
    *,
    ends_trials: bool = True,
) -> Edit:
    """Give these containers earlier images, and leave the others' images as they are.

    `rolled_back_from` has the digests that they leave, where those are not the ones that they have now. Where a
    person takes one container back, the others stay on trial, so that a failure still takes those back.
    """
    moves = {container: image for container, image in images.items() if not same_image(entry.image(container), image)}
    stamp = _gone_back(entry, _followed_records(entry), images, rolled_back_from or {}, ends_trials=ends_trials)
    is_unchanged = stamp == entry.observed.stamp and not (moves or is_undone(entry))
    return Edit(moves, None if is_unchanged else stamp, verdicts)


def keep_undo(entry: Entry, now: datetime) -> Edit | None:
    """Record a `kubectl rollout undo` or a `git revert` as a way back, and reject what it left. None if there is none.

    The undo has restored the images already, along with the stamp of their time, so no image moves. `records_after`
    then raises every record's revision past the one that was undone.
    """
    if (left := left_by_revert(entry) or left_by_undo(entry)) is None:
        return None
    restored = {container: str(entry.image(container)) for container in left}
    return go_back(entry, restored, new_rejections(entry, no_longer_run(entry, left.values(), {}), now), left)


def left_by_revert(entry: Entry) -> dict[Container, str]:
    """Return the fingerprint of each release that a person has reverted, where the workload writes to Git."""
    if not writes_git(entry) or is_undone(entry):
        return {}
    had = {container: releases_of(entry, container) for container in entry.observed.images}
    return {
        container: fingerprint_of(each.applied)
        for container, each in had.items()
        if each.has_previous_image and not entry.is_rejected(each.running)
    }


def note_rules(entry: Entry) -> Edit | None:
    """Write the stamp as it is, which brings the label of its rules up to date. None if that is not needed."""
    stamp = entry.observed.stamp
    return Edit(stamp=stamp) if _keeps_records(entry) and stamp and rules_label_is_stale(entry) else None


def with_group_state(entry: Entry, edit: Edit, state: GroupState) -> Edit:
    """Add a newer state of the member's group to an edit, if the member has that state's images afterwards."""
    own, containers, wanted = group_state(entry), group_containers(entry), images_in(entry, state.release)
    after = {**{each: entry.image(each) for each in containers}, **edit.images}
    has_them = containers and all(each in wanted and same_image(after[each], wanted[each]) for each in containers)
    if not has_them or (own and own.rank >= state.rank) or (edit.stamp is None and is_undone(entry)):
        return edit
    stamp = {label: replace(each, group=None) for label, each in (edit.stamp or _followed_records(entry)).items()}
    first = containers[0]
    if record := stamp.get(first.label) or _noted(entry, first, wanted[first]):
        stamp[first.label] = replace(record, group=state)
    return replace(edit, stamp=stamp)


# What each transition does to one container's record.


def _released(entry: Entry, old: Applied | None, change: Change, release: Release) -> Applied:
    """Begin a new record, which keeps only the healthy images of the old one."""
    releases = releases_of(entry, change.container)
    is_on_trial = entry.asked.rules and not releases.is_first_pin(change.image)
    return Applied(
        release.source,
        change.image,
        release.time,
        release.offset,
        previous=old.image if old and not is_pinned(releases.running) else releases.running,
        revision=entry.revision + 1,
        healthy=old.healthy if old else None,
        healthy_before=old.healthy_before if old else None,
        phase=Phase.ON_TRIAL if is_on_trial else Phase.APPLIED,
        appeared=release.appeared,
        group=old.group if old and entry.group else None,
        in_git=writes_git(entry),
    )


def _set_back(old: Applied, change: Change, release: Release) -> Applied:
    """Keep the phase and the earlier images, so that a rollback still finds the image before this one."""
    if old.source == release.source and old.order > release.order:
        return replace(old, image=change.image)
    return replace(old, source=release.source, image=change.image, time=release.time, offset=release.offset)


def _proven(entry: Entry, old: Applied, running: str | None, *, is_current: bool) -> Applied:
    if running and is_current and not same_image(running, old.image):  # CI wrote this release before tagwake could
        old = replace(old, image=running, previous=old.image, revision=entry.revision + 1, rolled_back_from=None)
    # Someone else's image proves nothing of the release that it covers, which a set-back may yet bring back.
    if old.phase is Phase.ON_TRIAL and not same_image(running, old.image):
        return old
    return replace(old, phase=Phase.PROVEN)


def _restored(entry: Entry, old: Applied, image: str, bad: str) -> Applied:
    """Keep the record's time, so that events older than the release that it leaves are still refused.

    After an undo the record is an earlier one, with an earlier time. Then only the rejection keeps that release out.
    """
    revision = entry.revision + 1
    restored = replace(old, image=image, previous=None, revision=revision, phase=Phase.RESTORED, rolled_back_from=bad)
    return replace(restored, proposals=()) if old.proposals else restored


def _trial_ended(old: Applied) -> Applied:
    """End a trial, so that no automatic way back follows another."""
    return replace(old, phase=Phase.APPLIED) if old.phase is Phase.ON_TRIAL else old


def _noted(entry: Entry, container: Container, image: str) -> Applied | None:
    """Begin a record for a container that tagwake has given nothing. None if it has no source."""
    source = next((t.source for t in reversed(entry.triggers) if t.container == container and t.source), None)
    if source is None:
        return None
    reference = try_reference(image)
    tag = source.key.tag or (reference and reference.tag) or ""
    return Applied(source.key.with_tag(tag), image, NO_EVENT, in_git=writes_git(entry))


# What they do to the stamp as a whole.


def _gone_back(
    entry: Entry, before: Stamp, images: Images, rolled_back_from: Mapping[Container, str], *, ends_trials: bool = True
) -> dict[str, Applied]:
    """Restore these containers, end the others' trials, and forget the healthy sets that hold what was left."""
    stamp, gone = dict(before), set()
    for container, image in images.items():
        old = before.get(container.label)
        had = rolled_back_from.get(container) or fingerprint_of(entry.image(container))  # "" for a bare tag
        if old and same_image(old.image, image) and had in ("", old.rolled_back_from, fingerprint_of(image)):
            continue  # someone had only overwritten what the stamp says
        bad = had or fingerprint_of(old.image if old else None)  # a bare tag stands for the release that it covers
        gone.add(bad)
        if record := old or _noted(entry, container, image):
            stamp[container.label] = _restored(entry, record, image, bad)
    if not gone:
        return stamp
    sets = [each for each in sets_in(before) if (gone - {""}).isdisjoint(map(fingerprint_of, each.values()))]
    return _with_sets({label: _trial_ended(each) if ends_trials else each for label, each in stamp.items()}, sets)


def _with_healthy_set(entry: Entry) -> dict[str, Applied]:
    """Make the images that it has the last healthy set. The last one becomes the one before."""
    stamp, images = _followed_records(entry), {c: image for c, image in entry.observed.images.items() if image}
    for container, image in images.items():
        if container.label not in stamp and (noted := _noted(entry, container, image)):
            stamp[container.label] = noted
    newest = {container.label: image for container, image in images.items() if container.label in stamp}
    earlier = [each for each in sets_in(stamp) if each != newest]
    if earlier and any(_covers_a_digest(entry, container, earlier[0]) for container in images):
        return stamp
    return _with_sets(stamp, [newest, *earlier])


def _with_sets(stamp: Stamp, sets: Sequence[ImageSet]) -> dict[str, Applied]:
    last, before, *_ = *sets, dict[str, str](), dict[str, str]()
    return {label: replace(a, healthy=last.get(label), healthy_before=before.get(label)) for label, a in stamp.items()}


def _followed_records(entry: Entry) -> dict[str, Applied]:
    """Return the stamp without the containers that no trigger names any more."""
    followed = {trigger.label for trigger in entry.triggers}
    return {label: applied for label, applied in entry.observed.stamp.items() if label in followed}


def _covers_a_digest(entry: Entry, container: Container, healthy: ImageSet) -> bool:
    """Whether a bare tag was applied over a release. Nobody can go back to that, so it displaces no healthy digest."""
    releases = releases_of(entry, container)
    return is_pinned(releases.applied) and is_pinned(healthy.get(container.label)) and not is_pinned(releases.running)


def _is_applied(entry: Entry, container: Container, image: str) -> bool:
    return same_image(releases_of(entry, container).applied, image)


def _is_healthy(entry: Entry) -> bool:
    return entry.observed.health is not None and entry.observed.health.state is HealthState.HEALTHY


def _keeps_records(entry: Entry) -> bool:
    """Whether it gets patches that change no image: only under rules that can be read, and with no undo pending."""
    rules = entry.asked.rules
    return rules is not None and not (rules.problem or entry.observed.ignored or is_undone(entry))
