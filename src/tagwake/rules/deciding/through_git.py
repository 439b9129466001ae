"""Git says what runs: takes what a trigger would do in the cluster, and gives what it does where it writes to Git.

Nothing is set back, since a person's commit stands. A bare tag first gets the digest that its pods run. A change that
is proposed already is not made again, and its reason says how far the committer has come.
"""

from collections.abc import Sequence

from tagwake.model.base import replace
from tagwake.model.entry import Entry, Trigger
from tagwake.model.git import GitReport, Progress, Stage
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import is_pinned, same_image, try_reference
from tagwake.model.release import Change, ImageEvent, Release
from tagwake.model.stamp import NO_EVENT, Intent, Proposal
from tagwake.model.workload import Container
from tagwake.rules.deciding.gating import waiting
from tagwake.rules.decisions import Decision
from tagwake.rules.reasons import Reason, State, Why
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.proposals import is_image_of, proposal_id, proposals_of
from tagwake.rules.releases.workload import Images

_LEFT_ALONE = (State.PAUSED, State.BROKEN, State.IGNORED, State.HELD)
_REASONS = {
    Stage.WAITING: Reason.COMMIT_WAITS,
    Stage.FAILING: Reason.COMMIT_FAILS,
    Stage.NO_EDIT: Reason.NO_EDIT,
    Stage.IN_REVIEW: Reason.IN_REVIEW,
    Stage.COMMITTED: Reason.COMMITTED,
    Stage.STUCK: Reason.COMMITTED,
    Stage.NO_EFFECT: Reason.COMMIT_HAS_NO_EFFECT,
    Stage.DECLINED: Reason.COMMIT_DECLINED,
}
_ON_ITS_WAY = (Reason.PROPOSED, Reason.COMMIT_WAITS, Reason.COMMITTED)


def through_git(entry: Entry, decision: Decision, report: GitReport | None) -> Decision:
    """Return what a trigger does, given what it would do if it wrote to the cluster."""
    trigger, container = decision.trigger, decision.trigger.container
    if container is None or container not in entry.observed.images:
        return decision
    decision = _pinned_first(entry, _without_set_back(entry, decision), report)
    change, proposals = decision.change, proposals_of(entry, container)
    if change and change.release and not change.set_back and _is_going_back(entry, container, report):
        change = None  # so that a stuck sync is freed by an image that it has run, and never by a new one
    if change and not (proposals and proposals[-1].image == change.image):
        return decision
    proposal = proposals[-1] if change else way_back_due(entry, container)
    if proposal is None:
        proposal = next((each for each in reversed(proposals) if _is_out(entry, container, each, report)), None)
        if proposal is None or (decision.gated and decision.gated.image != proposal.image):
            is_placeless = report and report.problem and decision.state not in _LEFT_ALONE and not decision.gated
            why = Reason.NO_PLACE.format(problem=report.problem) if report and is_placeless else decision.why
            return replace(decision, why=why)
        return Decision(trigger, _how_far(entry, container, proposal, report), decision.newest, until=decision.until)
    why = _how_far(entry, container, proposal, report)
    if change and decision.also_gated and why.reason is Reason.IN_REVIEW:  # a newer one may need someone too
        return replace(waiting(entry, decision, container, decision.also_gated), proposal=proposal)
    return Decision(trigger, why, decision.newest, until=decision.until, proposal=proposal)


def way_back_due(entry: Entry, container: Container) -> Proposal | None:
    """Return the way back that a container waits for. A person's other image ends it."""
    running = entry.image(container)
    for each in reversed(proposals_of(entry, container)):
        if each.intent is Intent.WAY_BACK and not entry.is_rejected(each.image):
            return each if running == each.replaces or entry.is_rejected(running) else None
    return None


def not_yet_proposed(entry: Entry, images: Images) -> Images:
    """Return the images of a way back, or none if its containers are on their way back already."""
    return {} if all(way_back_due(entry, container) for container in images) else images


def declined(entry: Entry, report: GitReport | None) -> set[str]:
    """Return the fingerprints of the releases that a person has declined before they ran."""
    return {
        fingerprint_of(proposal.image)
        for container in entry.observed.images
        for proposal in proposals_of(entry, container)
        if proposal.intent is Intent.RELEASE and not entry.is_rejected(proposal.image)
        if (progress := _progress(entry, container, proposal, report)) and progress.stage is Stage.DECLINED
    } - set(map(fingerprint_of, entry.observed.images.values()))


def stuck_ways_back(entry: Entry, decisions: Sequence[Decision], report: GitReport | None) -> dict[Container, str]:
    """Return the images of the ways back that Git has, and that the applier has seen and cannot get to."""
    return {
        container: proposal.image
        for each in decisions
        if (container := each.trigger.container) and (proposal := each.proposal) and proposal.intent is Intent.WAY_BACK
        if (progress := _progress(entry, container, proposal, report)) and progress.stage is Stage.STUCK
        if report and is_image_of(report.images.get(container.label), proposal.image)
    }


def is_bare_followed_tag(trigger: Trigger, image: str | None) -> bool:
    return bool(image) and not is_pinned(image) and bool(_tag_followed(trigger, str(image)))


def needs_adoption(entry: Entry, trigger: Trigger) -> bool:
    """Whether a container has a bare tag that it follows, and tagwake has never given it a digest of that."""
    releases = releases_of(entry, trigger.container)
    running = releases.running
    if not is_bare_followed_tag(trigger, running):
        return False
    is_new_tag = releases.is_first_pin(f"{running}@sha256:")
    return is_new_tag and not (trigger.source and trigger.source.policy and is_pinned(releases.applied))


def _tag_followed(trigger: Trigger, image: str) -> str | None:
    reference, source = try_reference(image), trigger.source
    if reference is None or source is None or reference.repository != source.key.repository:
        return None
    tag = reference.tag or "latest"
    return tag if source.policy or tag == source.key.tag else None


def _without_set_back(entry: Entry, decision: Decision) -> Decision:
    """Drop a set-back, unless it gets the container off a bare tag or a rejected image."""
    change = decision.change
    if change is None or not change.set_back:
        return decision
    releases = releases_of(entry, change.container)
    if entry.is_rejected(releases.running):
        return decision
    if releases.has_bare_tag:
        return replace(decision, why=Reason.PINS_AGAIN.format(image=change.image))
    if same_image(releases.running, change.image):  # a new version with the same digest
        return decision
    return Decision(decision.trigger, Reason.STANDS.format(), decision.newest, until=decision.until)


def _pinned_first(entry: Entry, decision: Decision, report: GitReport | None) -> Decision:
    """Make the first pin the digest that runs. Where that is not known, it is the tag's, as in the cluster."""
    trigger, container, source = decision.trigger, decision.trigger.container, decision.trigger.source
    if not (container and source) or decision.state in _LEFT_ALONE or not needs_adoption(entry, trigger):
        return decision
    if report is None or (digest := report.serving.get(container.label)) is None:
        failure = report and report.failure
        why = Reason.COMMIT_FAILS.format(image="its digest", detail=failure) if failure else Reason.AWAITS_PODS.format()
        return Decision(trigger, why, decision.newest, until=decision.until)
    tag = str(_tag_followed(trigger, str(entry.image(container))))
    image = f"{source.spelling}:{tag}@{digest}"
    if not digest or entry.is_rejected(image) or (decision.change and decision.change.image == image):
        return decision
    found = Release(ImageEvent(source.key.with_tag(tag), image), NO_EVENT, NO_EVENT, 0)
    return Decision(trigger, Reason.PINS_RUNNING.format(), decision.newest, Change(container, image, found, False))


def _progress(entry: Entry, container: Container, proposal: Proposal, report: GitReport | None) -> Progress | None:
    found = report.progress.get(container.label) if report else None
    return found if found and found.proposal == proposal_id(entry, container, proposal) else None


def _is_going_back(entry: Entry, container: Container, report: GitReport | None) -> bool:
    """Whether a way back is under way, and no person has declined it."""
    back = way_back_due(entry, container)
    progress = back and _progress(entry, container, back, report)
    return bool(back) and not (progress and progress.stage is Stage.DECLINED)


def _is_out(entry: Entry, container: Container, proposal: Proposal, report: GitReport | None) -> bool:
    """Whether a proposal is in Git or in a pull request, so that no gate which has closed since still holds it."""
    progress = _progress(entry, container, proposal, report)
    return bool(progress and progress.stage in (Stage.IN_REVIEW, Stage.COMMITTED, Stage.STUCK, Stage.NO_EFFECT))


def _how_far(entry: Entry, container: Container, proposal: Proposal, report: GitReport | None) -> Why:
    image = proposal.image
    if progress := _progress(entry, container, proposal, report):
        why = _REASONS[progress.stage].format(image=image, detail=progress.detail)
    elif report and report.problem:
        why = Reason.NO_PLACE.format(problem=report.problem)
    elif report and report.failure:
        why = Reason.COMMIT_FAILS.format(image=image, detail=report.failure)
    else:
        why = Reason.PROPOSED.format(image=image)
    if proposal.intent is Intent.WAY_BACK and why.reason not in _ON_ITS_WAY:
        return Reason.BAD_IMAGE_STAYS.format(running=entry.image(container), detail=why.message)
    return why
