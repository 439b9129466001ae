"""Takes workloads back. `rollback` also pauses them, and `reject` keeps the bad digest out and goes on following."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from tagwake.actions.digests import chosen_images, known_images, meant_by
from tagwake.actions.groups import fallback, known_release, last_summary
from tagwake.actions.runner import Results, Runner
from tagwake.actions.writer import Plan, Selection, Writer, Written
from tagwake.errors import BadInput, TagwakeError, quoted
from tagwake.model.base import Value, replace
from tagwake.model.entry import Entry, Trigger
from tagwake.model.group import GroupRelease
from tagwake.model.health import HealthState
from tagwake.model.labels import Verdict, fingerprint_of
from tagwake.model.reference import parse_reference
from tagwake.model.workload import Container
from tagwake.rules.events import EventReason
from tagwake.rules.recovery.destination import Basis, Destination, find_destination, released_apart, written_by_others
from tagwake.rules.recovery.followers import containers_of, following, following_repository, newest_release
from tagwake.rules.recovery.on_failure import blamed_digests
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.edit import Edit, verdicts
from tagwake.rules.releases.group import group_triggers, images_in, job_sentence
from tagwake.rules.releases.workload import Images, ImageSet
from tagwake.status.groups import GroupSummary
from tagwake.status.reading.followers import follower_of
from tagwake.status.reading.rollouts import RolloutReader
from tagwake.status.reading.versions import versions_of
from tagwake.status.reading.workloads import Found
from tagwake.status.wording import short_image

_LOOK_SECONDS = 3


async def rollback(
    runner: Runner, selection: Selection, to: str | None = None, container: str | None = None
) -> Results[Written]:
    """Restore the last healthy images, or the image `to`, and pause, in one patch.

    Of a tag's followers, those that run the image which was applied last go back, and the others are only paused.
    A release that has failed is rejected too, so that it stays out after a resume.
    """
    writer = await Writer.open(runner, selection, "rollback")
    image = writer.image
    has_digest = bool(image and parse_reference(image).digest)
    targets = await writer.targets(lambda entry: following(entry, image), "runs" if has_digest else "follows")
    newest = newest_release((entry for entry, _ in targets), image) if image and not (to or has_digest) else None

    if writer.groups and container:
        raise BadInput("-c is for one workload, and a group goes back as a whole")
    healths = await _healths(runner, targets)
    ways_back = {id: _way_back(await last_summary(writer, members), to) for id, members in writer.groups.items()}

    async def planner(entry: Entry) -> Plan:
        _check_patchable(entry)
        judged = healths.get(entry.key)
        entry = entry.with_health(judged.observed.health) if judged and judged.has_images_of(entry) else entry
        triggers = following(entry, image) if image else _named_triggers(entry, container)
        if group := writer.group_of(entry):
            triggers = group_triggers(entry) or triggers
        elif not (image or to or container):
            _check_one_release(entry, lambda each: f"{writer.command(entry, 'rollback')} -c {each.label}")
        if newest:
            triggers = [each for each in triggers if releases_of(entry, each.container).newest_fingerprint == newest]
        follow_again = f"To follow again: {writer.command(entry, 'resume')}"
        if not triggers:
            summary = "paused, and not rolled back, as it does not run the image that was applied last"
            return Plan(
                summary, EventReason.PAUSED, Edit(pauses=True), paused=True, advice=(follow_again,), restored={}
            )
        if group and (release := ways_back[group]) and (images := images_in(entry, release)):
            destination = Destination.of(entry, Basis.CHOSEN if to else Basis.HEALTHY, images)
            plan = _going_back(writer, entry, destination, (), pauses=True)
        elif to:
            plan = await _going_to(writer, entry, triggers, await writer.pinned(entry, to))
        else:
            plan = _going_back(writer, entry, await _destination(writer, entry, triggers), (), pauses=True)
        return replace(plan, summary=f"paused and {plan.summary}", advice=(*plan.advice, follow_again))

    return await writer.carry_out(targets, planner, names_digest=bool(to or newest or any(ways_back.values())))


async def reject(
    runner: Runner, selection: Selection, digest: str = "", container: str | None = None
) -> Results[Written]:
    """Reject the typed digest, or that of the selection's image, or else the last release's. What runs it goes back."""
    writer = await Writer.open(runner, selection, "reject")
    bad, fingerprint = parse_reference(writer.image) if writer.image else None, fingerprint_of(writer.image)
    targets = await writer.targets(lambda entry: bad and following_repository(entry, bad))
    if bad and not any(_knows(entry, fingerprint) for entry, _ in targets):
        runner.on_warning("no follower has that digest now, or remembers it; it is kept out all the same")

    if writer.groups and container:
        raise BadInput("-c is for one workload, and a group goes back as a whole")
    summaries = {id: await last_summary(writer, members) for id, members in writer.groups.items()}
    of_groups = {id: _to_reject(each, digest) for id, each in summaries.items()}

    async def planner(entry: Entry) -> Plan:
        _check_patchable(entry)
        if (group := writer.group_of(entry)) and (rejected := of_groups[group]):
            plan = await _rejecting_with_group(writer, entry, rejected)
        elif bad:
            plan = await _rejecting(writer, entry, following_repository(entry, bad), fingerprint)
        elif digest:
            plan = await _rejecting(writer, entry, entry.triggers, await _fingerprint(writer, entry, digest))
        else:
            if container is None:
                _check_one_release(
                    entry, lambda each: writer.command(entry, "reject", releases_of(entry, each).fingerprint)
                )
            destination = await _destination(writer, entry, _named_triggers(entry, container))
            plan = _going_back(writer, entry, destination, destination.digests_left(entry), pauses=False)
        paused = f"It stays paused. To follow again: {writer.command(entry, 'resume')}"
        return replace(plan, advice=(*plan.advice, paused)) if entry.asked.paused else plan

    return await writer.carry_out(targets, planner, names_digest=bool(bad or digest or any(of_groups.values())))


def _way_back(group: GroupSummary, to: str | None) -> GroupRelease | None:
    """Return the release that a group goes back to. With none, each member finds its own way."""
    if to:
        is_one_image = not any(len(each.images) > 1 for each in group.releases)  # else some members might find none
        release = group.release_meant(to) if is_one_image else known_release(group, to)
        if release and group.rejects(release):
            raise BadInput(
                f"{quoted(to)} is rejected; to lift that, run: {group.id.command('approve')} {release.digest}"
            )
        return release
    if (state := group.state) is None:
        return None
    return state.release if state.left else fallback(group, state.release)


class _Rejected(Value):
    """What `reject` keeps out of a group."""

    fingerprints: Collection[str]  # but for those that the version to go back to has too
    release: GroupRelease | None = None  # None where the group has left it already


def _to_reject(group: GroupSummary, typed: str) -> _Rejected | None:
    if not typed and (state := group.state) and state.left:  # a script's retry or a colleague must not take it further
        return _Rejected(state.left)
    present = group.state.release if group.state else None
    if (release := known_release(group, typed) if typed else present) is None:
        return None
    stays = present if present and not present.is_same(release) else fallback(group, release)
    return _Rejected(release.fingerprints - (stays.fingerprints if stays else set()), release)


async def _rejecting_with_group(writer: Writer, entry: Entry, rejected: _Rejected) -> Plan:
    triggers = group_triggers(entry)
    own = {releases_of(entry, each.container).rolled_back_from for each in triggers}
    if rejected.release:
        own = set(map(fingerprint_of, images_in(entry, rejected.release).values()))
    if fingerprint := next((each for each in rejected.fingerprints if each in own), None):
        return await _rejecting(writer, entry, triggers, fingerprint)
    return Plan("has no digest of that version alone", EventReason.IMAGE_REJECTED, Edit())


async def _fingerprint(writer: Writer, entry: Entry, typed: str) -> str:
    """Return the fingerprint of a typed version or digest, which may be of a release that only waits."""
    published = await follower_of(writer.cluster, entry.workload)
    return meant_by(entry, typed, versions_of(entry, published.detail if published else None))


async def _healths(runner: Runner, targets: Sequence[Found]) -> dict[str, Entry]:
    """Return the entries with their health, by key. A way back must not wait for pods that cannot be read."""
    with suppress(TagwakeError, TimeoutError):
        async with runner.clock.timeout(_LOOK_SECONDS):
            rollouts = await RolloutReader(runner.cluster, runner.clock).rollouts(targets)
            return {each.entry.key: each.entry for each in rollouts}
    return {}


def _named_triggers(entry: Entry, container: str | None) -> Sequence[Trigger]:
    if triggers := [each for each in entry.triggers if container in (None, each.label)]:
        return triggers
    followed = ", ".join(each.label for each in containers_of(entry.triggers))
    raise BadInput(f"it has no followed container {quoted(container)}, only {followed}")


def _check_one_release(entry: Entry, command_for: Callable[[Container], str]) -> None:
    """Refuse to guess which container is meant, where they were released apart."""
    if apart := released_apart(entry):
        choices = (f"for {each.label} on {short_image(entry.image(each))}, run: {command_for(each)}" for each in apart)
        raise BadInput(f"its containers were released apart, so name one; {'; '.join(choices)}")


def _knows(entry: Entry, fingerprint: str) -> bool:
    """Whether a workload has had this digest, or has rejected it."""
    known = known_images(entry, containers_of(entry.triggers)).values()
    return entry.rejects(fingerprint) or any(fingerprint in map(fingerprint_of, images) for images in known)


def _check_patchable(entry: Entry) -> None:
    if entry.observed.ignored or not containers_of(entry.triggers):
        raise BadInput(entry.observed.ignored or "; ".join(entry.asked.problems) or "it has no followed container")


async def _destination(
    writer: Writer, entry: Entry, triggers: Sequence[Trigger], shunned: Collection[str] = ()
) -> Destination:
    """Find the images to go back to: by the stamp, or else by the workload's revisions."""
    containers = containers_of(triggers)
    if not written_by_others(entry, containers):
        with suppress(BadInput):  # the stamp is nearly always enough, and a thousand followers then cost no list
            return find_destination(entry, containers, (), shunned)
    history = await writer.revisions.images(entry.workload)
    try:
        return find_destination(entry, containers, history, shunned)
    except BadInput as error:
        raise BadInput(f"{error}; name an image with: {writer.command(entry, 'rollback')} --to IMAGE") from None


async def _going_to(writer: Writer, entry: Entry, triggers: Sequence[Trigger], typed: str) -> Plan:
    """Plan a rollback to the image that a person has named."""
    with suppress(BadInput):  # its revisions are listed only if the stamp does not know the image
        images = chosen_images(entry, triggers, typed)
        if _has_had(entry, images, ()):
            return _going_back(writer, entry, Destination.of(entry, Basis.CHOSEN, images), (), pauses=True)
    history = await writer.revisions.images(entry.workload)
    images = chosen_images(entry, triggers, typed, history)
    plan = _going_back(writer, entry, Destination.of(entry, Basis.CHOSEN, images), (), pauses=True)
    unknown = "it is not known to have run that image, and no registry was asked whether it exists"
    return plan if _has_had(entry, images, history) else replace(plan, warning=unknown)


def _has_had(entry: Entry, images: Images, history: Sequence[ImageSet]) -> bool:
    known = known_images(entry, images, history)
    return all(fingerprint_of(image) in map(fingerprint_of, known[each]) for each, image in images.items())


async def _rejecting(writer: Writer, entry: Entry, triggers: Sequence[Trigger], fingerprint: str) -> Plan:
    """Plan the rejection of one digest, with a way back for the triggers that run it."""
    edit = Edit(verdicts=verdicts(Verdict.REJECTED, [fingerprint], writer.clock.now()))
    kept_out = Plan(f"keeps {fingerprint[:12]} out", EventReason.IMAGE_REJECTED, edit)
    running = [each for each in triggers if releases_of(entry, each.container).may_run(fingerprint)]
    if not running:
        return kept_out
    try:
        destination = await _destination(writer, entry, running, [fingerprint])
    except BadInput as error:
        summary = f"rejects {fingerprint[:12]}, and still runs it"
        return replace(kept_out, summary=summary, warning=str(error), is_partial=True)
    return _going_back(writer, entry, destination, [fingerprint], pauses=False)


def _going_back(
    writer: Writer, entry: Entry, destination: Destination, rejected: Collection[str], *, pauses: bool
) -> Plan:
    """Plan a way back to a destination."""
    if pauses and (health := entry.observed.health) and health.state is HealthState.FAILED:
        rejected = blamed_digests(entry, destination.digests_left(entry)) if destination.basis is not Basis.SAME else ()
    edit = destination.edit(entry, rejected, writer.clock.now(), pauses=pauses)
    images = {container.label: image for container, image in destination.images.items()}
    verb = "is back on" if destination.basis is Basis.SAME else "rolled back to"
    summary = f"{verb if edit.images else 'stays on'} {destination.basis.value}"
    job = job_sentence(entry, edit.images)
    further = (f"To go further back: {writer.command(entry, 'rollback')} --to DIGEST",)
    otherwise = EventReason.PAUSED if pauses else EventReason.IMAGE_REJECTED
    return Plan(
        summary,
        EventReason.ROLLED_BACK if edit.images else otherwise,
        edit,
        paused=pauses or None,
        advice=further if destination.basis is Basis.SAME else (job,) if job else (),
        leaves=tuple(filter(None, destination.digests_left(entry))),
        restored=images,
        basis=destination.basis,
    )
