"""What `approve`, `reject` and `rollback` mean for a group: which release, and each member's part in it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from tagwake.actions.approval import send_approval
from tagwake.actions.digests import just_approved
from tagwake.actions.runner import Failure, Runner, few_at_once
from tagwake.actions.writer import Plan, WorkloadState, Writer, Written
from tagwake.errors import BadInput, TagwakeError, quoted
from tagwake.model.base import replace
from tagwake.model.entry import Entry, WorkloadId
from tagwake.model.facts import NO_FACTS
from tagwake.model.group import GROUP, GroupRelease
from tagwake.model.labels import Verdict, verdict_on
from tagwake.rules.deciding.members import group_of
from tagwake.rules.events import EventReason
from tagwake.rules.gates import before
from tagwake.rules.gates.table import OPENED_BY
from tagwake.rules.groups.membership import shares_of
from tagwake.rules.releases.edit import Edit, verdicts
from tagwake.status.groups import GroupSummary, gates_of, is_partial
from tagwake.status.reading.followers import current_status, follower_of
from tagwake.status.reading.workloads import Found
from tagwake.status.workload import Observations, WorkloadStatus, build_status

if TYPE_CHECKING:
    from tagwake.status.reading.decision_inputs import InputSettings


async def approve_groups(
    runner: Runner,
    writer: Writer,
    targets: Sequence[Found],
    verdict: Verdict,
    typed: str,
    settings: Callable[[], "InputSettings"],
) -> tuple[list[Written | Failure], list[Found]]:
    """Approve for the groups that the order names, and for workloads with `before` alone, whose Job has a digest too.

    Return the results, and the targets that are left.
    """
    alone = {e.entry.group: [e] for e in targets if e.entry.group and e.entry.group.kind != GROUP}
    results, done = list[Written | Failure](), set[str]()
    for id, members in (writer.groups | alone).items():
        try:
            group = await _current_summary(runner, members, settings)
            if id in alone and not (group.release_meant(typed) if typed else group.status.offers):
                continue  # it is of a sidecar, or ahead of its push
            results += await _approve(
                runner, writer, group, members, verdict, _to_approve(runner, group, members, typed)
            )
        except TagwakeError as error:
            results.append(Failure(id, str(error)))
            await runner.report(results[-1])
        done.update(each.entry.key for each in members)
    return results, [each for each in targets if each.entry.key not in done]


async def last_summary(writer: Writer, members: Sequence[Found]) -> GroupSummary:
    """Return a group as its stamps show it now, with what Followers last said was waiting. A way back must not wait."""

    async def status_of(entry: Entry) -> WorkloadStatus:
        own = build_status(entry, ())
        with suppress(TagwakeError):
            if (
                own.group
                and (published := await follower_of(writer.cluster, entry.workload))
                and published.detail.group
            ):
                group = replace(published.detail.group, state=own.group.state)
                return replace(own, group=group, versions=published.detail.versions)
        return own

    return _summary(await few_at_once(status_of, [each.entry for each in members]))


def known_release(group: GroupSummary, typed: str) -> GroupRelease:
    if release := group.release_meant(typed):
        return release
    known = ", ".join(dict.fromkeys(map(group.name_of, group.releases)))
    raise BadInput(
        f"{quoted(typed)} is no known version of {group.id.short}" + (f", which has {known}" if known else "")
    )


def fallback(group: GroupSummary, release: GroupRelease) -> GroupRelease | None:
    """Return the last proven release that is not this one, and is not rejected."""
    proven = group.state.proven if group.state else ()
    return next((each for each in proven if not (each.is_same(release) or group.rejects(each))), None)


def _summary(statuses: Sequence[WorkloadStatus]) -> GroupSummary:
    if (group := GroupSummary.of(statuses)) is None:
        raise BadInput("the rollout rules of all the group's members must be mended first")
    return group


async def _current_summary(
    runner: Runner, members: Sequence[Found], settings: Callable[[], "InputSettings"]
) -> GroupSummary:
    """Return a group by its members' Followers, or else by the indexer's facts."""
    entries = [each.entry for each in members]
    statuses = await few_at_once(lambda entry: current_status(runner.cluster, entry, runner.on_warning), entries)
    indexer = None if any(statuses) else settings().indexer
    facts = await indexer.facts() if indexer else NO_FACTS
    worked_out = (build_status(each, (), Observations(group=group_of(each, facts))) for each in entries)
    return _summary([published or own for published, own in zip(statuses, worked_out, strict=True)])


def _to_approve(runner: Runner, group: GroupSummary, members: Sequence[Found], typed: str) -> GroupRelease:
    """Return the release that is typed, or else the one that waits."""
    approve, offers = group.id.command("approve"), group.status.offers
    if not group.status.members:
        raise BadInput(
            "only a running tagwake knows the versions of a group, and no Follower shows them; pass --server"
        )
    if not (typed or offers):
        raise BadInput(group.status.problem or "no version is waiting")
    release = known_release(group, typed) if typed else offers[0].release
    if (offer := group.offer_of(release)) and is_partial(offer):
        raise BadInput(
            f"an approval is of all a version's digests, and {'; '.join(each.message for each in offer.holds)}"
        )
    recent = {each for member in members for each in just_approved(member.entry, runner.clock.now())}
    if not typed and recent - release.fingerprints and release.fingerprints - recent:
        name = group.name_of(release)
        raise BadInput(
            f"{name} waits, but another version was approved minutes ago; name it: {approve} {release.digest}"
        )
    return release


async def _approve(
    runner: Runner,
    writer: Writer,
    group: GroupSummary,
    members: Sequence[Found],
    verdict: Verdict,
    release: GroupRelease,
) -> Sequence[Written | Failure]:
    entries, texts = [each.entry for each in members], verdicts(verdict, release.fingerprints, runner.clock.now())
    own = shares_of(entries, release.fingerprints, [release])
    shares = [(entry, {each: texts[each] for each in own[entry.key]}) for entry in entries]
    images = tuple(f"{each.source.name}@{each.digest}" for each in release.images)
    summary, advice = f"may take {group.name_of(release)}", _advice(group, release, verdict)
    plan = Plan(summary, EventReason.IMAGE_APPROVED, Edit(verdicts=texts), advice=advice, approved=images)
    if sent := await send_approval(runner, group.id, shares, plan, images):
        await runner.report(written := _as_written(group.id, entries, sent))
        return [written]

    async def by_label(entry: Entry) -> Plan:
        return replace(plan, edit=Edit(verdicts={each: texts[each] for each in own[entry.key]}))

    return (await writer.carry_out(members, by_label, names_digest=True)).items


def _advice(group: GroupSummary, release: GroupRelease, verdict: Verdict) -> tuple[str, ...]:
    if (offer := group.offer_of(release)) is None:
        is_past = group.state and not group.state.release.is_same(release) and not group.status.next
        return ("It has had a later version, and never goes backwards.",) if is_past else ()
    holds = zip(offer.holds, gates_of(offer), strict=True)
    left = (
        e for hold, e in holds if e.gate not in OPENED_BY[verdict] and hold.reason != before.Reasons.JOB_FAILED.name
    )
    return tuple(f"Still held by {each.gate}: {each.reason}" for each in left)


def _as_written(group: WorkloadId, members: Sequence[Entry], plan: Plan) -> Written:
    """Return an Approval as one result for the whole group."""
    written = plan.edit.verdicts if plan.edit else {}
    had = {e: next(filter(None, (verdict_on(member.observed.labels, e) for member in members)), None) for e in written}
    has, is_paused = (
        {each: text.partition(".")[0] for each, text in written.items()},
        any(e.asked.paused for e in members),
    )
    return Written(
        target=group,
        summary=plan.summary,
        changes=(f"made the Approval {plan.approval}",)
        if plan.approval
        else tuple(f"digest {e[:12]}: {v}" for e, v in has.items()),
        event=plan.event,
        event_note="",
        advice=plan.advice,
        warnings=(plan.warning,) if plan.warning else (),
        is_partial=plan.is_partial,
        plan=plan,
        before=WorkloadState({}, had, is_paused),
        after=WorkloadState({}, has, is_paused),
    )
