"""What the committer should write for one container, given the image that Git has now."""

from collections.abc import Collection
from enum import Enum, auto

from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.model.group import GroupState
from tagwake.model.reference import is_pinned, same_image, without_digest
from tagwake.model.stamp import Intent, Proposal
from tagwake.model.workload import Container
from tagwake.rules.deciding.through_git import is_bare_followed_tag, way_back_due
from tagwake.rules.decisions import Decision
from tagwake.rules.releases.proposals import group_state_in, is_image_of, proposal_id, proposals_of


class Standing(Enum):
    """Where an order's image stands."""

    DUE = auto()  # it is to be written
    HELD = auto()  # a gate has closed since it was proposed. A pull request that is open stays so
    IN_GIT = auto()
    TAKEN_OUT = auto()  # it was in Git, and a person has replaced it
    OVERTAKEN = auto()  # a person's commit has made it needless


class Order(Value):
    """One image for one container. Without an id, it only gets Git back to what runs."""

    container: Container
    image: str
    intent: Intent
    standing: Standing
    id: str = ""
    group: GroupState | None = None


def order_for(entry: Entry, decision: Decision, in_git: str, landed: Collection[str]) -> Order | None:
    """Return the order that matters most for a trigger. `landed` has the ids of proposals that have been in Git."""
    container = decision.trigger.container
    if container is None or container not in entry.observed.images:
        return None
    is_bad = entry.is_rejected(in_git) or (not entry.asked.paused and _is_unpinned(entry, decision, in_git))

    def order(proposal: Proposal, standing: Standing) -> Order:
        id = proposal_id(entry, container, proposal)
        if standing in (Standing.DUE, Standing.HELD) and id in landed and not is_bad:
            standing = Standing.TAKEN_OUT
        return Order(container, proposal.image, proposal.intent, standing, id, group_state_in(proposal))

    usable = [each for each in proposals_of(entry, container) if not entry.is_rejected(each.image)]
    present = next((each for each in reversed(usable) if _has(in_git, each)), None)
    coming = usable[usable.index(present) + 1 :] if present else usable
    if (back := way_back_due(entry, container)) and back in coming:
        is_own = any(_has(in_git, each) for each in proposals_of(entry, container))
        if is_bad or is_own or is_image_of(in_git, back.replaces or ""):
            return order(back, Standing.DUE)
        if decision.proposal == back:
            return order(back, Standing.OVERTAKEN)
    if (due := decision.proposal) and due in coming:
        is_needless = due.intent is Intent.PIN and in_git != due.replaces and not (is_bad or present)
        return order(due, Standing.OVERTAKEN if is_needless else Standing.DUE)
    if is_bad and (running := _safe_to_restore(entry, container)):
        return Order(container, running, Intent.WAY_BACK if is_pinned(in_git) else Intent.PIN, Standing.DUE)
    if present:
        return order(present, Standing.IN_GIT)
    is_last = bool(coming) and coming[-1] == proposals_of(entry, container)[-1]
    return order(coming[-1], Standing.HELD) if is_last and coming[-1].intent is Intent.RELEASE else None


def _has(in_git: str, proposal: Proposal) -> bool:
    return is_image_of(in_git, proposal.image)


def _is_unpinned(entry: Entry, decision: Decision, in_git: str) -> bool:
    """Whether Git has the container's tag bare. Under a policy, any other version is a person's choice."""
    running = entry.image(decision.trigger.container)
    is_same_tag = same_image(in_git, without_digest(running))
    return is_bare_followed_tag(decision.trigger, in_git) and is_same_tag


def _safe_to_restore(entry: Entry, container: Container) -> str | None:
    """Return what runs, if Git may be put back to that before its bad image is applied."""
    running = entry.image(container)
    if not is_pinned(running) or entry.is_rejected(running):
        return None
    return running
