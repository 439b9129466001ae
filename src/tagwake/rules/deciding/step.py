"""The one step from what is known about a workload to what should happen to it.

    before all:   what was lost with the stamp counts as there          (../releases/memory.py)
    first:        an undo to keep, or a failed release to take back    (../releases/, ../recovery/)
    or:           a way back with its group                            (members.py)
    then:         an Approval to turn into a verdict                   (../gates/approvals.py)
    each trigger: candidate -> ordering -> a change, or why not        (decide.py)
    if gated:     the newest release that its gates pass               (gating.py, ../gates/)
    in a group:   the release that the leader has chosen for all       (members.py, ../groups/)
    through Git:  no set-back, and nothing that is proposed already     (through_git.py)
    all of them:  blockers -> one edit                                 (blockers.py, ../releases/)
    or else:      healthy images to record in the stamp, new gates in a label, or its group's state
    after all:    through Git, the edit's images become proposals      (../releases/proposals.py)

The reactor, `replay`, `plan`, `status`, `explain` and the webhook all call it, so they cannot disagree.
"""

from datetime import datetime
from enum import Enum, auto

from tagwake.model.base import Value, replace
from tagwake.model.entry import Entry
from tagwake.model.facts import NO_FACTS, Facts
from tagwake.model.git import GitReport
from tagwake.model.group import Group
from tagwake.model.reference import is_pinned, same_image
from tagwake.model.release import Change
from tagwake.rules.deciding.blockers import (
    BLOCKERS,
    Context,
    Memory,
)
from tagwake.rules.deciding.decide import decide
from tagwake.rules.deciding.gated_candidates import stale_rejections
from tagwake.rules.deciding.members import group_of, rejections_due, way_back
from tagwake.rules.deciding.ordering import awaited_answer
from tagwake.rules.deciding.through_git import declined, not_yet_proposed, stuck_ways_back
from tagwake.rules.decisions import Decision, instead
from tagwake.rules.gates.approvals import verdicts_due
from tagwake.rules.reasons import Reason, State
from tagwake.rules.recovery.destination import digests_left
from tagwake.rules.recovery.on_failure import blamed_digests, rollback_images
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.edit import Edit, new_rejections
from tagwake.rules.releases.group import group_containers
from tagwake.rules.releases.memory import as_remembered, remembered_image, restore
from tagwake.rules.releases.proposals import arrivals, note_destination, propose, with_arrivals, writes_git
from tagwake.rules.releases.transitions import go_back, keep_undo, note_rules, prove, release, with_group_state
from tagwake.rules.releases.undo import is_undone, rules_hash
from tagwake.rules.releases.workload import Images
from tagwake.rules.tables.tags import TagTable


class Purpose(Enum):
    """Why a patch is sent. UNDO, APPROVAL, PROOF, RULES, GROUP, ARRIVAL and DECLINED change no image."""

    RELEASE = auto()
    SET_BACK = auto()  # it only restores images that someone else changed
    ROLLBACK = auto()
    GROUP_ROLLBACK = auto()  # its group goes back
    UNDO = auto()
    APPROVAL = auto()  # it writes the verdict that Approvals call for
    PROOF = auto()
    RULES = auto()
    GROUP = auto()  # it copies its group's state or rejections
    RESTORE = auto()  # it puts back what was lost with the stamp
    ARRIVAL = auto()  # it stores that a proposal has been applied
    DECLINED = auto()  # it rejects what a person has declined in Git
    UNSTICK = auto()  # it writes the way back that Git has, since the applier is stuck


class Update(Value):
    """Deliver this edit."""

    decisions: list[Decision]
    changes: list[Change]
    edit: Edit
    purpose: Purpose
    proposes: bool = False  # the edit has the changes as proposals, and no image

    @property
    def set_back(self) -> bool:
        return self.purpose is Purpose.SET_BACK


class Wait(Value):
    """Take another step at that time, or sooner if the entry, its tags or its facts change."""

    decisions: list[Decision]
    until: datetime


class Nothing(Value):
    """There is nothing to do until the entry, its tags or its facts change."""

    decisions: list[Decision]


Action = Update | Wait | Nothing
_NO_EDIT = Edit()


def step(entry: Entry, tags: TagTable, memory: Memory, now: datetime, facts: Facts = NO_FACTS) -> Action:
    """Decide what one workload should run next, and why. A gate whose fact is not among `facts` holds."""
    whole = as_remembered(entry)
    action = _step(whole, tags, memory, now, facts)
    if whole is not entry:
        action = _restore(entry, action, tags, now)
    if (
        isinstance(action, Update)
        and action.edit.images
        and action.purpose is not Purpose.UNSTICK
        and writes_git(whole)
    ):
        action = replace(action, edit=propose(whole, action.edit, now), proposes=True)
    if isinstance(action, Update) and (stale := stale_rejections(whole, action.edit, tags, facts)):
        return replace(action, edit=replace(action.edit, dropped=stale))
    return action


def _step(entry: Entry, tags: TagTable, memory: Memory, now: datetime, facts: Facts) -> Action:
    decisions, group = decide(entry, tags, now, facts), group_of(entry, facts)
    if writes_git(entry) and (update := _after_report(entry, decisions, facts.git(entry.key), now)):
        return update
    if not (entry.asked.paused or entry.observed.ignored):
        if undo := keep_undo(entry, now):
            return Update(decisions, [], undo, Purpose.UNDO)
        if images := not_yet_proposed(entry, rollback_images(entry)):
            return _rollback(entry, decisions, images, now)
        if group and (images := not_yet_proposed(entry, way_back(entry, group))):
            return _group_rollback(entry, decisions, images, group, now)
    times = []
    if entry.observed.approvals and not entry.observed.ignored and (verdicts := verdicts_due(entry)):
        if (due := memory.may_note_at(Edit(verdicts=verdicts), rules_hash(entry))) is None or now >= due:
            return Update(decisions, [], Edit(verdicts=verdicts), Purpose.APPROVAL)
        times.append(due)
    if changes := [decision.change for decision in decisions if decision.change]:
        context = Context(entry, decisions, changes, memory, now)
        hold = next(filter(None, (blocker(context) for blocker in BLOCKERS)), None)
        if hold is None:
            edit = _with_group(entry, release(entry, changes), group)
            return Update(decisions, changes, edit, _purpose(entry, changes, memory))
        decisions = instead(decisions, hold.why, hold.until)
    times += [decision.until for decision in decisions if decision.until]
    # A paused workload is proven too, or a restart would put it on trial again.
    proof = prove(entry, [d.trigger.container for d in decisions if d.trigger.container and d.state is State.CURRENT])
    own_note = proof or note_rules(entry) or _note_destination(entry)
    if (note := _with_group(entry, own_note or _NO_EDIT, group)) != _NO_EDIT:
        if (due := memory.may_note_at(note, rules_hash(entry))) is None or now >= due:
            return Update(decisions, [], note, Purpose.PROOF if proof else Purpose.RULES if own_note else Purpose.GROUP)
        times.append(due)
    return Wait(decisions, min(times)) if times else Nothing(decisions)


def _after_report(entry: Entry, decisions: list[Decision], report: GitReport | None, now: datetime) -> Update | None:
    """Return the patch that the way through Git itself calls for, if any."""
    if entry.observed.ignored or is_undone(entry):
        return None
    if arrivals(entry):
        return Update(decisions, [], Edit(stamp=entry.observed.stamp), Purpose.ARRIVAL)
    if images := stuck_ways_back(entry, decisions, report):
        changes = [Change(container, image, None, set_back=False) for container, image in images.items()]
        return Update(decisions, changes, Edit(images, with_arrivals(entry.observed.stamp, images)), Purpose.UNSTICK)
    if fingerprints := declined(entry, report):
        return Update(decisions, [], Edit(verdicts=new_rejections(entry, fingerprints, now)), Purpose.DECLINED)
    return None


def _note_destination(entry: Entry) -> Edit | None:
    return None if entry.observed.ignored or is_undone(entry) else note_destination(entry)


def _with_group(entry: Entry, edit: Edit, group: Group | None) -> Edit:
    """Add the group's rejections and state to an edit. A state that is not binding goes only with its images."""
    if group is None:
        return edit
    if rejections := rejections_due(entry, group):
        edit = replace(edit, verdicts={**rejections, **edit.verdicts})
    is_due = group.is_binding or not edit.images.keys().isdisjoint(group_containers(entry))
    return with_group_state(entry, edit, group.state) if group.state and is_due else edit


def _restore(entry: Entry, action: Action, tags: TagTable, now: datetime) -> Update | Wait:
    """Put back what a workload has lost with its stamp, in one patch with whatever else is due."""
    whole, decisions = as_remembered(entry), action.decisions
    update = action if isinstance(action, Update) else Update(decisions, [], Edit(), Purpose.RESTORE)
    changes = {change.container: change for change in update.changes}
    # A pause that it has now wins, as ever. Through Git, its decisions have all that is to be written.
    for decision in () if entry.asked.paused or writes_git(whole) else decisions:
        container = decision.trigger.container
        if container is None or container in changes or container not in entry.observed.images:
            continue
        releases, image = releases_of(whole, container), remembered_image(entry, container)
        if image is None or releases.applied is None or same_image(releases.running, image):
            continue
        # A pause outlasts what the webhook filled in, which is the tag's digest. Any other is a person's choice.
        if whole.asked.paused and is_pinned(releases.running):
            is_filled_in = same_image(releases.running, decision.newest)
            if not is_filled_in and (due := awaited_answer(entry, decision.trigger, tags, now)):
                return Wait(decisions, due)
        else:
            is_filled_in = releases.has_bare_tag
        if is_filled_in:
            changes[container] = Change(container, image, None, set_back=True)
    edit = restore(entry, replace(update.edit, images={each: change.image for each, change in changes.items()}))
    if update.purpose is Purpose.UNSTICK:
        return replace(update, edit=edit)
    is_lost = not entry.observed.stamp  # and not only rewound
    purpose = Purpose.RESTORE if is_lost or not changes else Purpose.SET_BACK
    if update.purpose is Purpose.RELEASE:
        purpose = Purpose.RELEASE
    return Update(decisions, list(changes.values()), edit, purpose)


def _purpose(entry: Entry, changes: list[Change], memory: Memory) -> Purpose:
    if not memory.is_set_back(changes):
        return Purpose.RELEASE
    # After a way back the reactor may remember the image, and yet it is no fight: someone has let it through again.
    returns = any(releases_of(entry, each.container).rolled_back_from for each in changes if not each.set_back)
    return Purpose.RELEASE if returns else Purpose.SET_BACK


def _rollback(entry: Entry, decisions: list[Decision], images: Images, now: datetime) -> Update:
    edit = go_back(entry, images, new_rejections(entry, blamed_digests(entry, digests_left(entry, images)), now))
    return _going_back(entry, decisions, edit, Reason.ROLLS_BACK, Purpose.ROLLBACK)


def _group_rollback(entry: Entry, decisions: list[Decision], images: Images, group: Group, now: datetime) -> Update:
    """Go back with the group. With no version to name in the stamp, only a rejection keeps its own digest out."""
    rejections = new_rejections(entry, digests_left(entry, images).intersection(group.abandoned), now)
    edit = _with_group(entry, go_back(entry, images, rejections, ends_trials=False), group)
    return _going_back(entry, decisions, edit, Reason.GOES_BACK_WITH_GROUP, Purpose.GROUP_ROLLBACK)


def _going_back(entry: Entry, decisions: list[Decision], edit: Edit, reason: Reason, purpose: Purpose) -> Update:
    changes = {container: Change(container, image, None, set_back=False) for container, image in edit.images.items()}

    def going_back(decision: Decision) -> Decision:
        if decision.trigger.container and (change := changes.get(decision.trigger.container)):
            why = reason.format(image=change.image, group=(entry.group or entry.workload).short)
            return replace(decision, why=why, change=change)
        return decision

    return Update(list(map(going_back, decisions)), list(changes.values()), edit, purpose)
