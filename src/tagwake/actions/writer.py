"""Finds the workloads that an order means, and writes each one's plan, for approve, reject, rollback and pause."""

import shlex
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence

from tagwake.actions.runner import JUST_CHANGED, Done, Results, Runner, few_at_once
from tagwake.actions.stuck_pods import delete_stuck_pods
from tagwake.delivery.sender import Conflict, Sender
from tagwake.errors import BadInput, TagwakeError, quoted
from tagwake.kube.revisions import RevisionReader
from tagwake.model.base import Value, replace
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Entry, WorkloadId, means_paused
from tagwake.model.group import GROUP
from tagwake.model.kinds import Resource
from tagwake.model.labels import fingerprint_of, verdict_on
from tagwake.model.names import COMMAND_MANAGER, LAST_ORDER, PAUSE_LABEL, VERDICT_LABELS
from tagwake.model.reference import parse_reference
from tagwake.rules.events import EventReason
from tagwake.rules.groups.membership import last_group
from tagwake.rules.recovery.destination import Basis
from tagwake.rules.releases.edit import Edit
from tagwake.rules.releases.proposals import is_stamped_for_git, propose, releases_on_their_way, writes_git
from tagwake.status.reading.followers import follower_of, why_uncommitted
from tagwake.status.reading.versions import versions_of, with_digest
from tagwake.status.reading.workloads import Found, WorkloadReader, group_named, names_in
from tagwake.status.versions import image_meant
from tagwake.status.wording import image_change, name_of

_ATTEMPTS = 4


class Selection(Value, kw_only=True):
    """Which workloads an order means: those that are named, or all that follow an image or have some labels."""

    workload: tuple[str, ...] = ()  # as kubectl names them
    labels: str = ""
    image: str = ""
    namespace: str = ""  # by default, the context's, but all for an image
    all_namespaces: bool = False
    resources: Sequence[Resource]
    config: IndexerConfig


class Plan(Value):
    """What an action is to do to one workload."""

    summary: str  # completes "deploy/web in shop ..."
    event: EventReason
    edit: Edit | None = None  # with None, only the pause label is written, whatever else has changed
    paused: bool | None = None  # None leaves it as it is
    advice: tuple[str, ...] = ()
    warning: str | None = None
    is_partial: bool = False  # it does less than was asked
    approved: tuple[str, ...] | None = None  # for an approval: the waiting images that it lets through
    restored: Mapping[str, str] | None = None  # for a way back: the images that it goes to, by container
    basis: Basis | None = None  # why those
    leaves: tuple[str, ...] = ()  # the fingerprints of the digests that it gets away from
    # Sends it in another way than by a patch. It returns what was done, or None if a patch must do after all.
    send: Callable[[], Awaitable["Plan | None"]] | None = None
    approval: str | None = None  # the name of the Approval that was made for it


class WorkloadState(Value):
    """The parts of a workload that a plan is about, before it or after."""

    images: Mapping[str, str | None]
    verdicts: Mapping[str, str | None]  # by a digest's fingerprint
    paused: bool


class Written(Done, kw_only=True):
    """A plan that has been written to one workload."""

    plan: Plan
    before: WorkloadState
    after: WorkloadState


Planner = Callable[[Entry], Awaitable[Plan]]


class Writer:
    """One run of one action on workloads. `verb` is the action's name, for its Events."""

    def __init__(self, runner: Runner, selection: Selection, verb: str) -> None:
        self.cluster, self.clock = runner.cluster, runner.clock
        self.revisions = RevisionReader(runner.cluster)
        self._runner, self._selection, self._verb = runner, selection, verb
        self._sender = Sender(runner.cluster, runner.clock, COMMAND_MANAGER, dry_run=runner.dry_run)
        self._is_complete = True
        self.groups: dict[WorkloadId, list[Found]] = {}  # the members of each that the order names

    @classmethod
    async def open(cls, runner: Runner, selection: Selection, verb: str) -> "Writer":
        """Return a writer whose `image` has a digest in place of any version."""
        image = await with_digest(runner.cluster, selection.namespace, selection.image)
        if image:
            parse_reference(image)  # so that a bad one is an error even where no workload is listed
        return cls(runner, replace(selection, image=image), verb)

    @property
    def image(self) -> str:
        return self._selection.image

    async def pinned(self, entry: Entry, typed: str) -> str:
        """Return the image that a typed version means for a workload, and any other text as it is."""
        text = typed.strip()
        if not text or "@" in text or ":" in text:
            return typed
        published = await follower_of(self.cluster, entry.workload)
        return image_meant(text, versions_of(entry, published.detail if published else None)) or typed

    def group_of(self, entry: Entry) -> WorkloadId | None:
        """Return the group that the order names this workload by, if it does."""
        return group if (group := last_group(entry)) in self.groups else None

    def command(self, entry: Entry, verb: str, fingerprint: str = "") -> str:
        """Return a command to copy and run. It names the context, so that it still works after a change of that."""
        context = self.cluster.context
        return (self.group_of(entry) or entry.workload).command(verb, fingerprint) + (
            f" --context {shlex.quote(context)}" if context else ""
        )

    async def targets(self, follows: Callable[[Entry], object], relation: str = "follows") -> list[Found]:
        """Return the workloads that are named, or have the labels. For an image, those for which `follows` holds."""
        chosen = self._selection
        reader = WorkloadReader(self.cluster, chosen.resources, chosen.config, self._runner.on_warning)
        namespace = chosen.namespace or ("" if chosen.image or chosen.all_namespaces else self.cluster.namespace)
        if chosen.workload:
            names = names_in(chosen.workload)
            named = await few_at_once(lambda name: reader.named_or_members(name, namespace), names)
            groups = zip(map(group_named, names), named, strict=True)
            self.groups = {WorkloadId(GROUP, namespace, name): members for name, members in groups if name}
            return list({each.entry.key: each for some in named for each in some}.values())
        listed, self._is_complete = await reader.listed(namespace, chosen.labels)
        found = [
            each for each in listed if not each.entry.observed.ignored and (not chosen.image or follows(each.entry))
        ]
        if not found:
            where = f" in the namespace {namespace}" if namespace else ""
            labelled = f" with the labels {quoted(chosen.labels)}" if chosen.labels else ""
            what = f"{relation} {chosen.image}" if chosen.image else "follows a tag"
            raise BadInput(f"no workload{where}{labelled} {what}; see the sources in: tagwake status -A")
        return found

    async def carry_out(
        self, targets: Sequence[Found], planner: Planner, *, names_digest: bool = False
    ) -> Results[Written]:
        """Plan and write each target's change, and plan again if it has changed meanwhile.

        A target whose images have changed fails instead, unless the order `names_digest` and so still means the same.
        """

        async def act(found: Found) -> Written:
            for _ in range(_ATTEMPTS):
                plan = await planner(found.entry)
                if plan.send and (sent := await plan.send()):
                    return await self._finish(found, sent)
                if (conflict := await self._send(found, plan)) is None:
                    return await self._finish(found, plan)
                # If a new image has just arrived, "previous" is now the very one to get away from.
                if conflict.entry is None or not (names_digest or conflict.entry.has_images_of(found.entry)):
                    break
                found = Found(conflict.entry, conflict.live)
            raise TagwakeError(JUST_CHANGED)

        return Results(await self._runner.run(targets, act), self._is_complete)

    async def _send(self, found: Found, plan: Plan) -> Conflict | None:
        is_change = found.entry.workload.uid and any(_differences(*_before_and_after(found, plan)))
        order = await self._runner.order(self._verb) if is_change else None
        if plan.edit is None:
            labels = {PAUSE_LABEL: "true" if plan.paused else None}
            noted = {"annotations": {LAST_ORDER: order}} if order else {}
            await self._runner.merge(found.id.path, {"metadata": {"labels": labels, **noted}})
        elif plan.edit != Edit():
            edit = propose(found.entry, plan.edit, self.clock.now()) if _goes_through_git(found, plan) else plan.edit
            sent = await self._sender.send(found.entry, replace(edit, last_order=order))
            if isinstance(sent, Conflict):
                return sent
            if sent.refusal:
                self._runner.on_warning(f"{name_of(found.id)}: its overrides are left as they were: {sent.refusal}")
        if plan.paused and (found.live.metadata.labels or {}).get(PAUSE_LABEL) == "true":
            await self._own_the_pause(found.id)
        return None

    async def _own_the_pause(self, workload: WorkloadId) -> None:
        """Become an owner of a pause label that was there already.

        Flux removes a label that only kubectl owns, and a patch that changes nothing takes no ownership.
        """
        metadata = {"name": workload.name, "uid": workload.uid, "labels": {PAUSE_LABEL: "true"}}
        body = {"apiVersion": workload.kind.api_version, "kind": workload.kind.name, "metadata": metadata}
        await self._runner.merge(workload.path, body, form="apply-patch+yaml")

    async def _finish(self, found: Found, plan: Plan) -> Written:
        """Delete the pods that block a way back, and return what was done."""
        deleted, warnings = list[str](), [plan.warning] if plan.warning else []
        if _goes_through_git(found, plan):
            plan = replace(plan, summary=plan.summary.replace("rolled back to", "goes back, through Git, to"))
            watch = (
                f"It runs these images once they are committed and applied. See: {self.command(found.entry, 'explain')}"
            )
            plan = replace(plan, advice=(watch, *plan.advice))
            warnings += filter(None, [await why_uncommitted(self.cluster, found.id)])
        elif plan.leaves:
            deleted = await delete_stuck_pods(self._runner, found, plan.leaves, self._selection.config)
        if self._verb in ("reject", "pause"):
            warnings += (
                f"{image} is on its way through Git, and may still roll; to keep it out, run: "
                + self.command(found.entry, "reject", fingerprint_of(image))
                for image in releases_on_their_way(found.entry)
                if not (plan.edit and fingerprint_of(image) in plan.edit.verdicts)
            )
        before, after = _before_and_after(found, plan)
        changes = (*_differences(before, after), *([f"made the Approval {plan.approval}"] if plan.approval else []))
        return Written(
            target=found.id,
            summary=plan.summary,
            changes=changes,
            event=plan.event,
            event_note="" if plan.approval else f"tagwake {self._verb}: {plan.summary}. {'; '.join(changes)}",
            advice=(*deleted, *plan.advice),
            warnings=tuple(warnings),
            is_partial=plan.is_partial,
            plan=plan,
            before=before,
            after=after,
        )


def _goes_through_git(found: Found, plan: Plan) -> bool:
    """Whether a plan's images are only proposed. The stamp counts too, since the caller may not see the Namespace."""
    return bool(plan.edit and plan.edit.images) and (writes_git(found.entry) or is_stamped_for_git(found.entry))


def _before_and_after(found: Found, plan: Plan) -> tuple[WorkloadState, WorkloadState]:
    entry, edit = found.entry, plan.edit or Edit()
    paused = means_paused((found.live.metadata.labels or {}).get(PAUSE_LABEL))
    written = {VERDICT_LABELS + fingerprint: text for fingerprint, text in edit.verdicts.items()}
    before = WorkloadState(
        {container.label: entry.image(container) for container in edit.images},
        {fingerprint: verdict_on(entry.observed.labels, fingerprint) for fingerprint in edit.verdicts},
        paused,
    )
    after = WorkloadState(
        {container.label: image for container, image in edit.images.items()},
        {fingerprint: verdict_on(written, fingerprint) for fingerprint in edit.verdicts},
        paused if plan.paused is None else plan.paused,
    )
    return before, after


def _differences(before: WorkloadState, after: WorkloadState) -> Iterator[str]:
    for label, new in after.images.items():
        yield f"{label}: {image_change(before.images[label], new)}"
    for fingerprint, verdict in after.verdicts.items():
        if verdict != before.verdicts[fingerprint]:
            yield f"digest {fingerprint[:12]}: {before.verdicts[fingerprint] or 'no verdict'} -> {verdict}"
    if before.paused != after.paused:
        yield "paused: no -> yes" if after.paused else "paused: yes -> no"
