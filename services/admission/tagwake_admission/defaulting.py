"""Decides what a submitted workload keeps from the stored one: its running images, its stamp and tagwake's labels.

A manifest holds placeholders, so applying it again would undo each release. An image that a person chose is left alone.
"""

from tagwake.delivery.patch import add, metadata_pointer
from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Entry, Trigger
from tagwake.model.labels import fingerprint_of
from tagwake.model.names import FOLLOW, IDENTITY, PAUSE_LABEL, STAMP, TRIGGERS, VERDICT_LABELS
from tagwake.model.reference import is_pinned, same_image, try_reference, without_digest
from tagwake.model.workload import Container
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.releases.proposals import is_stamped_for_git, writes_git
from tagwake.rules.releases.undo import is_undone
from tagwake_admission.answer import Answer


def default(answer: Answer, new: Entry, old: Entry | None) -> None:
    """Add the operations that restore what `new` would lose of `old`, and note the containers that need an image."""
    before = {t.label: t for t in old.triggers if t.container} if old else {}
    labels = {trigger.label for trigger in new.triggers}
    renamed = {trigger.source: trigger for label, trigger in before.items() if label not in labels}
    same_text = old is not None and _trigger_texts(new) == _trigger_texts(old)
    any_unchanged, is_undo = False, old is not None and _is_undo(new, old)
    if writes_git(new) or (old and is_stamped_for_git(old)):  # Git says what runs, so no image is touched
        if old and not is_undo:
            _keep_records(answer, new, old, with_stamp=True)
        return
    for container, trigger in {t.container: t for t in new.triggers if t.container}.items():
        earlier = before.get(container.label) or renamed.get(trigger.source)
        # Under `follow: "*"` a blank image names no source at all, which is not a new one.
        if old and earlier and (trigger.source == earlier.source or (same_text and _is_blank(new.image(container)))):
            any_unchanged = True
            _with_same_source(answer, new, old, container, trigger, earlier, is_undo=is_undo)
        elif _is_placeholder(new, trigger):
            answer.to_fill.add(container.label)
            kept = old.image(earlier.container) if old and earlier else None
            if kept and not _names_another_tag(new, trigger, kept):
                answer.to_keep[container.label] = kept
    if old and not is_undo:
        _keep_records(answer, new, old, with_stamp=any_unchanged)


def _with_same_source(
    answer: Answer, new: Entry, old: Entry, container: Container, trigger: Trigger, earlier: Trigger, *, is_undo: bool
) -> None:
    """Replace a placeholder with the running image. Any other image stays, with a warning if it will not last."""
    label, image, running = container.label, new.image(container), old.image(earlier.container)
    if running is None or image == running or (trigger.problem and not _is_blank(image)):
        return
    is_placeholder = _is_placeholder(new, trigger)
    if is_placeholder and old.is_rejected(running):
        answer.to_fill.add(label)
        if not _chooses_version(new, trigger, running):
            answer.to_keep[label] = running
    elif is_placeholder and not _chooses_version(new, trigger, running):
        answer.operations.append(add(container.image_pointer(new.workload.kind.pod_spec), running))
        answer.warnings.append(f"{quoted(label)} follows {earlier.source}, so it keeps its image {running}")
    elif is_placeholder or _is_paused(new, trigger) or same_image(image, running):
        return
    elif new.is_rejected(image):
        answer.warnings.append(
            f"the image of {quoted(label)} is rejected, so it will be set back; "
            f"to keep it, run: {new.workload.command('approve', fingerprint_of(image))}"
        )
    elif not is_undo:
        answer.warnings.append(
            f"{quoted(label)} follows {earlier.source}, so it will be set back unless the tag has this digest; "
            f"to keep it, run: {new.workload.command('pause')}"
        )


def _is_placeholder(entry: Entry, trigger: Trigger) -> bool:
    """Whether a container's image is blank or has no digest.

    During a pause only the followed tag counts, since any other is a person's choice.
    """
    image = entry.image(trigger.container)
    if _is_blank(image):
        return True
    return _is_followed_tag(trigger, image) if _is_paused(entry, trigger) else not is_pinned(image)


def _is_paused(entry: Entry, trigger: Trigger) -> bool:
    return entry.asked.paused or trigger.paused


def _is_blank(image: str | None) -> bool:
    return not (image or "").strip()


def _is_undo(new: Entry, old: Entry) -> bool:
    """Whether the update is a `kubectl rollout undo`.

    An undo to before the first stamp drops the stamp and leaves the labels. Putting the stamp back would hide it.
    """
    moved = (new.image(each) for each, image in old.observed.images.items() if not same_image(new.image(each), image))
    return bool(new.observed.undone) or (is_undone(new) and any(map(is_pinned, moved)))


def _keep_records(answer: Answer, new: Entry, old: Entry, *, with_stamp: bool) -> None:
    """Restore the stamp, the identity and tagwake's labels where the update drops them.

    `kubectl replace` drops the labels with the stamp. A label that is removed by itself was meant to go.
    """
    dropped = [
        name for name in (STAMP, IDENTITY) if name in old.guard_values.annotations.keys() - new.guard_values.annotations
    ]
    for name in dropped if with_stamp else ():
        answer.operations.append(add(metadata_pointer("annotations", name), old.guard_values.annotations[name]))
    if STAMP not in dropped:
        return
    # A verdict is about a digest, whichever tag leads to it. The other labels mean nothing without their stamp.
    kept = {key: text for key, text in old.observed.labels.items() if with_stamp or key.startswith(VERDICT_LABELS)}
    lost = {key: text for key, text in kept.items() if key not in new.observed.labels}
    if with_stamp and old.asked.paused and new.guard_values.pause_label is None:
        lost[PAUSE_LABEL] = "true"
    if lost:
        if not new.guard_values.has_labels:
            answer.operations.append(add("/metadata/labels", {}))
        answer.operations += [add(metadata_pointer("labels", key), text) for key, text in lost.items()]


def _trigger_texts(entry: Entry) -> list[str | None]:
    return [entry.guard_values.annotations.get(name) for name in (TRIGGERS, FOLLOW)]


def _is_followed_tag(trigger: Trigger, image: str | None) -> bool:
    source = trigger.source
    if source is None or source.policy:
        return False
    if source.key.is_stream:
        return image in (source.key.name, source.key.name.partition("/")[2])
    return same_image(image, source.key.name)


def _names_another_tag(entry: Entry, trigger: Trigger, running: str) -> bool:
    """Whether the manifest names its new source with no digest, while something else runs.

    That is a person's choice, and gets a first pin.
    """
    image = entry.image(trigger.container)
    if not (trigger.source and trigger.source.policy):
        return _is_followed_tag(trigger, image) and not _is_followed_tag(trigger, without_digest(running))
    written, current = try_reference(image), try_reference(running)
    if written is None or written.repository != trigger.source.key.repository:
        return False
    is_comparable = current is not None and current.repository == written.repository and bool(current.tag)
    return not is_comparable or _chooses_version(entry, trigger, running)


def _chooses_version(entry: Entry, trigger: Trigger, running: str) -> bool:
    """Whether, under a policy, the manifest names a later version or moves the range.

    That is an upgrade, and no placeholder.
    """
    written, current = try_reference(entry.image(trigger.container)), try_reference(running)
    try:
        policy = policy_of(entry, trigger)
    except BadInput:
        return False
    if not (policy and written and written.tag and current and current.tag):
        return False
    if written.repository != current.repository or policy.excludes(written.tag):
        return False
    offered = policy.rank_running(written.tag)
    before = None if policy.excludes(current.tag) else policy.rank_running(current.tag)
    return offered is not None and offered > (before or ())
