"""Makes the Approval behind `tagwake approve`, and waits a moment to say what came of it."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from tagwake.actions.runner import Runner
from tagwake.actions.writer import Plan
from tagwake.errors import BadInput, TagwakeError
from tagwake.kube.client import ApiError
from tagwake.model.approval import ApprovalState
from tagwake.model.base import replace
from tagwake.model.entry import Entry, WorkloadId
from tagwake.model.follower import APPROVALS, follower_name
from tagwake.model.labels import Verdict, fingerprint_of, verdict_on
from tagwake.model.reference import DIGEST, digest_of
from tagwake.model.workload import Json, Object
from tagwake.rules.gates import approvals
from tagwake.rules.releases.edit import Edit
from tagwake.status.approvals import AWAITS_THE_REACTOR, MAY_TAKE_IT
from tagwake.wire.approvals import ApprovalObject, ApprovalStatus

Shares = Sequence[tuple[Entry, Mapping[str, str]]]  # each workload, with the verdicts that are to be its own

_WAIT_SECONDS = 5
_AGAIN_SECONDS = 0.1


async def send_approval(
    runner: Runner, workload: WorkloadId, shares: Shares, plan: Plan, images: Iterable[str]
) -> Plan | None:
    """Create the Approval of a workload or a group for a plan's verdicts, and return the plan as it turned out.

    Return None where the cluster has no Approvals or the caller may not make one, so that the label is written instead.
    """
    if all(_is_approved_already(*each) for each in shares):
        return replace(plan, edit=Edit())
    entries, user = [entry for entry, _ in shares], await runner.user()
    try:
        if not (user and workload.namespace):
            raise ApiError(404, "an Approval needs a caller with a name, and a workload in a namespace")
        thing = _approval(workload, entries, plan, images, user, runner.reason)
        made = await runner.cluster.create(APPROVALS.path(workload.namespace), thing, dry_run=runner.dry_run)
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        if needed := max(approvals.KEY.of(each.asked.rules) for each in entries):
            raise BadInput(
                f"under approvals: {needed} only an Approval counts, and none could be made: {error}"
            ) from None
        if error.status == 403 and not await _may_patch(runner, entries[0]):
            raise BadInput(
                f"you may not approve in the namespace {workload.namespace}; that takes the role tagwake-approver there"
            ) from None
        return None
    name = Object.model_validate_json(made).metadata.name
    if runner.dry_run:
        return replace(plan, advice=("The API server would take your Approval.", *plan.advice))
    plan = replace(plan, approval=name)
    status = await _settled(runner, APPROVALS.path(workload.namespace, name))
    if status.applied:
        if plan.edit and not status.verified:  # it has not become `approved-now`
            written = {
                each: text.replace(Verdict.APPROVED_NOW, Verdict.APPROVED) for each, text in plan.edit.verdicts.items()
            }
            plan = replace(plan, edit=Edit(verdicts=written))
        return plan if status.message == MAY_TAKE_IT else _with(plan, status)
    unapplied = replace(plan, summary=plan.summary.replace("may take", "has your approval of", 1), edit=Edit())
    if not status.state:
        see = f"kubectl get approvals.tagwake.dev -n {workload.namespace} {name}"
        return replace(unapplied, warning=f"no tagwake has taken it up yet, and it counts once one does; see: {see}")
    return _with(unapplied, status)


async def _may_patch(runner: Runner, entry: Entry) -> bool:
    try:
        await runner.cluster.patch(entry.workload.path, [], dry_run=True)
    except ApiError as error:
        return error.status != 403 or error.is_from_webhook
    return True


def _is_approved_already(entry: Entry, verdicts: Mapping[str, str]) -> bool:
    """Whether one more Approval would add nothing."""
    has = (
        (verdict_on(entry.observed.labels, fingerprint), text.partition(".")[0])
        for fingerprint, text in verdicts.items()
    )
    return not approvals.KEY.of(entry.asked.rules) and all(old in (new, Verdict.APPROVED_NOW) for old, new in has)


def _with(plan: Plan, status: ApprovalStatus) -> Plan:
    """Return a plan with what its Approval's status says."""
    is_lost = status.state in (ApprovalState.NO_EFFECT, ApprovalState.OUTDATED)
    return replace(plan, advice=(f"{status.state}: {status.message}.", *plan.advice), is_partial=is_lost)


def _approval(
    workload: WorkloadId, entries: Sequence[Entry], plan: Plan, images: Iterable[str], user: str, reason: str
) -> Json:
    verdicts = plan.edit.verdicts if plan.edit else {}
    digests = {
        fingerprint_of(each): digest_of(each) for each in (f"@{e}" if DIGEST.fullmatch(e) else e for e in images)
    }
    spec = {
        "workload": workload.short,
        "digests": [digests.get(each, each) for each in verdicts],  # a rejection's label has only the start of one
        "by": user,
        "now": any(text.startswith(Verdict.APPROVED_NOW) for text in verdicts.values()),
        "reason": reason,
        "lifts": sorted(
            {text for entry in entries for each in verdicts if (text := approvals.rejection_of(entry, each))}
        ),
    }
    metadata = {"generateName": f"{follower_name(workload)[:57].rstrip('.-')}-"}
    return {"apiVersion": APPROVALS.api_version, "kind": APPROVALS.name, "metadata": metadata, "spec": spec}


async def _settled(runner: Runner, path: str) -> ApprovalStatus:
    """Return an Approval's status once tagwake has nothing more to do for it, or the last one that was seen."""
    status = ApprovalStatus()
    with suppress(TagwakeError, TimeoutError):
        async with runner.clock.timeout(_WAIT_SECONDS):
            while not status.state or status.message == AWAITS_THE_REACTOR:
                await asyncio.sleep(_AGAIN_SECONDS)
                status = ApprovalObject.model_validate_json(await runner.cluster.call("GET", path)).status
    return status
