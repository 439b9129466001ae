"""The next stamp: after a release, after a way back, and once the images have proved healthy."""

from collections.abc import Collection, Mapping, Sequence

from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.health import HealthState
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import is_pinned, same_image, try_reference
from tagwake.model.release import Change, Release
from tagwake.model.stamp import NO_EVENT, Applied, Stamp, Standing
from tagwake.model.workload import Container

ImageSet = Mapping[str, str]  # by the container's label


def healthy_sets(stamp: Stamp) -> list[ImageSet]:
    """The newest first."""
    last = {label: applied.healthy for label, applied in stamp.items() if applied.healthy}
    before = {label: applied.healthy_before for label, applied in stamp.items() if applied.healthy_before}
    return [each for each in (last, before) if each]


def after_changes(entry: Entry, changes: Sequence[Change]) -> Stamp:
    health = entry.observed.health
    stamp = _with_healthy_set(entry) if health and health.state is HealthState.HEALTHY else _kept(entry)
    if restored := {each.container: each.image for each in changes if _is_way_back(entry, each)}:
        stamp = _gone_back(entry, stamp, restored, {})
    for change in changes:
        if change.release:
            stamp[change.container.label] = _released(entry, stamp.get(change.container.label), change, change.release)
    return stamp


def after_way_back(entry: Entry, images: Mapping[Container, str], left: Mapping[Container, str] | None = None) -> Stamp:
    """`left` has the fingerprints of the digests that an undo has already left."""
    return _gone_back(entry, _kept(entry), images, left or {})


def after_proof(entry: Entry, current: Collection[Container]) -> Stamp:
    """`current` are the containers that have their source's newest image."""
    stamp = _with_healthy_set(entry)
    for container, image in entry.observed.images.items():
        if applied := stamp.get(container.label):
            if container in current and image and not same_image(image, applied.image):
                # CI wrote this release before tagwake could.
                applied = replace(applied, image=image, previous=applied.image, revision=entry.revision + 1, left=None)
            # Someone else's image proves nothing of the release that it covers, which a set-back may yet bring back.
            if applied.standing != Standing.ON_TRIAL or same_image(image, applied.image):
                stamp[container.label] = replace(applied, standing=Standing.PROVEN)
    return stamp


def _is_way_back(entry: Entry, change: Change) -> bool:
    """Restoring what the stamp already says is only a set-back: it ends no trial, and forgets nothing."""
    applied = entry.applied(change.container)
    return change.release is None and not (applied and same_image(applied.image, change.image))


def _kept(entry: Entry) -> dict[str, Applied]:
    followed = {trigger.label for trigger in entry.triggers}
    return {label: applied for label, applied in entry.observed.stamp.items() if label in followed}


def _released(entry: Entry, old: Applied | None, change: Change, release: Release) -> Applied:
    if old and change.set_back:
        # Undoing someone's edit is no new release: a rollback must still find the image before this one.
        if old.source == release.source and old.order > release.order:
            return replace(old, image=change.image)
        return replace(old, source=release.source, image=change.image, time=release.time, offset=release.offset)
    running = entry.image(change.container)
    is_on_trial = entry.asked.rules and not is_first_pin(entry, change.container, change.image)
    return Applied(
        release.source,
        change.image,
        release.time,
        release.offset,
        previous=old.image if old and not is_pinned(running) else running,
        revision=entry.revision + 1,
        healthy=old.healthy if old else None,
        healthy_before=old.healthy_before if old else None,
        standing=Standing.ON_TRIAL if is_on_trial else None,
        appeared=release.appeared,
    )


def is_first_pin(entry: Entry, container: Container, image: str) -> bool:
    """The container names this very tag, bare, and tagwake has not given it another digest of that tag before."""
    running, applied = entry.image(container), entry.applied(container)
    bare = image.partition("@")[0]
    had_one = applied is not None and is_pinned(applied.image) and same_image(_bare_tag(applied), bare)
    return not is_pinned(running) and same_image(running, bare) and not had_one


def _bare_tag(applied: Applied) -> str:
    """CI may have written the digest with no tag."""
    reference = try_reference(applied.image)
    if reference and not reference.tag and not applied.source.is_stream:
        return f"{reference.spelling}:{applied.source.tag}"
    return applied.image.partition("@")[0]


def _gone_back(
    entry: Entry, before: Stamp, images: Mapping[Container, str], undone: Mapping[Container, str]
) -> dict[str, Applied]:
    stamp, gone = dict(before), set()
    for container, image in images.items():
        old, running = before.get(container.label), entry.image(container)
        left = undone.get(container) or fingerprint_of(running)
        if old and same_image(old.image, image) and left in ("", old.left, fingerprint_of(image)):
            continue  # someone had only overwritten what the stamp says
        if not left and old:
            left = fingerprint_of(old.image)
        gone.add(left)
        # The time stays that of the release that it left, so that older events are still refused.
        if applied := old or _noted(entry, container, image):
            stamp[container.label] = replace(
                applied, image=image, previous=None, revision=entry.revision + 1, standing=None, left=left
            )
    if not gone:
        return stamp
    sets = [each for each in healthy_sets(before) if not any(fingerprint_of(i) in gone - {""} for i in each.values())]
    stamp = {label: replace(a, standing=None) if a.standing == Standing.ON_TRIAL else a for label, a in stamp.items()}
    return _with_sets(stamp, sets)


def _with_healthy_set(entry: Entry) -> dict[str, Applied]:
    stamp, images = _kept(entry), {c: image for c, image in entry.observed.images.items() if image}
    for container, image in images.items():
        if container.label not in stamp and (noted := _noted(entry, container, image)):
            stamp[container.label] = noted
    newest = {container.label: image for container, image in images.items() if container.label in stamp}
    earlier = [each for each in healthy_sets(stamp) if each != newest]
    if earlier and any(_is_covered(entry, container, earlier[0]) for container in images):
        return stamp
    return _with_sets(stamp, [newest, *earlier])


def _is_covered(entry: Entry, container: Container, healthy: ImageSet) -> bool:
    """A bare tag was applied over a release. Nobody can go back to that, so it must not displace a healthy digest."""
    applied = entry.applied(container)
    had_digest = applied is not None and is_pinned(applied.image) and is_pinned(healthy.get(container.label))
    return had_digest and not is_pinned(entry.image(container))


def _with_sets(stamp: Stamp, sets: Sequence[ImageSet]) -> dict[str, Applied]:
    last, before, *_ = *sets, dict[str, str](), dict[str, str]()
    return {label: replace(a, healthy=last.get(label), healthy_before=before.get(label)) for label, a in stamp.items()}


def _noted(entry: Entry, container: Container, image: str) -> Applied | None:
    """A place in the stamp, for a container that tagwake has given nothing yet."""
    source = next((t.source for t in reversed(entry.triggers) if t.container == container and t.source), None)
    if source is None:
        return None
    reference = try_reference(image)
    return Applied(source.key.with_tag(source.key.tag or (reference and reference.tag) or ""), image, NO_EVENT)
