"""What has come of an Approval, for its own status."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from tagwake.model.approval import MAX_APPROVALS, Approval, ApprovalState
from tagwake.model.entry import Entry
from tagwake.model.labels import Verdict, fingerprint_of, verdict_on
from tagwake.rules.gates.approvals import KEY, is_outdated, people_for, verdicts_due, why_it_is_no_persons
from tagwake.rules.releases.workload import followed_releases

MAY_TAKE_IT = "the workload may take it"
AWAITS_THE_REACTOR = "the reactor has yet to note it on the workload"
_BY_PROGRESS = (ApprovalState.OUTDATED, ApprovalState.NO_EFFECT, ApprovalState.WAITING, ApprovalState.APPLIED)
_UNCHECKED = "the policy that checks `by` and `now` was not bound before it was made, so it skips no gate"


class Standing(NamedTuple):
    """An Approval's state, and why."""

    state: ApprovalState
    message: str
    is_applied: bool = False  # its verdicts are on the workload


def standing(approval: Approval, entry: Entry | None, on_offer: Collection[str]) -> Standing | None:
    """Return what has come of an Approval, or None to leave what was said of one that has done its work.

    `on_offer` has the fingerprints that the workload's tags are known to have had, and that it could still take.
    """
    if entry is None or not entry.triggers:
        return (
            None
            if approval.is_applied
            else _no_effect("no workload or group of that name follows a tag in this namespace")
        )
    if is_outdated(approval, entry):
        return Standing(ApprovalState.OUTDATED, "its digest has been rejected since it was made", approval.is_applied)
    if approval.is_applied:
        return _of_its_digests(approval, entry, on_offer)
    if entry.observed.ignored:
        return _no_effect(f"tagwake never patches that workload: {entry.observed.ignored}")
    if all(each.name != approval.name for each in entry.observed.approvals):
        return _no_effect(f"only a workload's last {MAX_APPROVALS} Approvals count")
    needed = KEY.of(entry.asked.rules)
    if needed and (cause := why_it_is_no_persons(approval)):
        return _no_effect(f"it does not count under approvals: {needed}, since {cause}")
    if (people := min(len(people_for(entry, each)) for each in approval.fingerprints)) < needed:
        return Standing(ApprovalState.WAITING, f"{people} of {needed} people have approved")
    due, labels = verdicts_due(entry), entry.observed.labels
    if any(each in due or verdict_on(labels, each) in (None, Verdict.REJECTED) for each in approval.fingerprints):
        return Standing(ApprovalState.WAITING, AWAITS_THE_REACTOR)
    return _of_its_digests(approval, entry, on_offer)


def least_standing(standings: Iterable[Standing | None]) -> Standing | None:
    """Return what has come of a group's Approval: the least that has come of it for any member."""
    known = [each for each in standings if each]
    least = min(known, key=lambda each: (_BY_PROGRESS.index(each.state), each.is_applied), default=None)
    return least and least._replace(is_applied=all(each.is_applied for each in known))


def _of_its_digests(approval: Approval, entry: Entry, on_offer: Collection[str]) -> Standing:
    """Return the standing of an Approval whose verdicts have been written."""
    releases = followed_releases(entry).values()
    running = {each.fingerprint for each in releases}
    if unknown := [each for each in approval.fingerprints if each not in on_offer and each not in running]:
        if unknown[0] in {fingerprint_of(image) for each in releases for image in each.earlier_images}:
            return Standing(ApprovalState.NO_EFFECT, f"it has had a later release than {unknown[0][:12]}", True)
        message = f"{unknown[0][:12]} is not on offer to the workload; the approval counts if a tag moves to it"
        return Standing(ApprovalState.WAITING, message, True)
    message = MAY_TAKE_IT + (f", but {_UNCHECKED}" if approval.now and not approval.is_verified else "")
    return Standing(ApprovalState.APPLIED, message, True)


def _no_effect(message: str) -> Standing:
    return Standing(ApprovalState.NO_EFFECT, message)
