"""`tagwake pause` and `resume`."""

import contextlib
from collections.abc import Sequence

from tagwake.actions.pause import digests_that_may_return, will_return
from tagwake.errors import TagwakeError
from tagwake.kube.client import Cluster
from tagwake.model.entry import Entry
from tagwake.model.reference import parse_reference
from tagwake.rules.events import EventReason
from tagwake.rules.recovery.followers import following
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.status.reading.decision_inputs import DecisionInputs
from tagwake.status.reading.workloads import Found
from tagwake_cli.command import command
from tagwake_cli.flags import DecisionInputFlags
from tagwake_cli.render.terminal import say_warning
from tagwake_cli.writing.order import Order
from tagwake_cli.writing.writer import WriteFlags, Writer

_LOOK_UP_SECONDS = 5


class ResumeFlags(WriteFlags, DecisionInputFlags):
    """The flags of `tagwake resume`."""


@command(WriteFlags)
async def pause(flags: WriteFlags) -> int:
    """Stop changing a workload's images, until resume.

    It only sets a label, so no pod restarts. To go back as well, use rollback.

    \b
    Examples:
      tagwake pause deploy/web -n shop
      tagwake pause --image ghcr.io/acme/base:stable
    """
    flags.check_target("pause")

    async def plan(_: Found) -> Order:
        return Order("paused", EventReason.PAUSED, paused=True)

    async with flags.connect() as cluster:
        writer = Writer(cluster, flags, "pause")
        return await writer.carry_out(await _targets(writer, flags), plan)


@command(ResumeFlags)
async def resume(flags: ResumeFlags) -> int:
    """Follow tags again. The workload gets each tag's newest image.

    After a rollback it asks the registry, or --server, whether that is the image which the workload left, and warns.

    \b
    Examples:
      tagwake resume deploy/web -n shop --dry-run
      tagwake resume deploy/web -n shop
    """
    flags.check_target("resume")
    async with flags.connect() as cluster:
        writer = Writer(cluster, flags, "resume")
        targets = await _targets(writer, flags)
        inputs = await _best_effort(flags, cluster, [e for e, _ in targets if digests_that_may_return(e)])

        async def plan(found: Found) -> Order:
            return Order("resumed", EventReason.RESUMED, paused=False, warning=_warning(found.entry, inputs, writer))

        return await writer.carry_out(targets, plan)


async def _targets(writer: Writer, flags: WriteFlags) -> list[Found]:
    if flags.image:
        parse_reference(flags.image)
    return await writer.targets(lambda entry: following(entry, flags.image or ""))


async def _best_effort(flags: ResumeFlags, cluster: Cluster, entries: Sequence[Entry]) -> DecisionInputs:
    """A registry or an indexer that is away must not stop a resume."""
    inputs = DecisionInputs(flags.input_settings, say_warning)
    if entries:
        with contextlib.suppress(TagwakeError, TimeoutError):
            async with SYSTEM_CLOCK.timeout(_LOOK_UP_SECONDS):
                inputs = await DecisionInputs.load(flags.input_settings, say_warning)
                await inputs.look_up(entries, cluster)
    return inputs


def _warning(entry: Entry, inputs: DecisionInputs, writer: Writer) -> str | None:
    certain, possible = will_return(entry, inputs.tags, inputs.clock.now(), inputs.facts(entry))
    way_out = f"to keep that one out and still follow, run: {writer.command(entry, 'reject')}"
    if certain:
        return f"it gets {_listed(certain)} again, which it was rolled back from; {way_out}"
    if possible and entry.is_gated:
        return f"{_listed(possible)}, which it was rolled back from, may return once its gates allow; {way_out}"
    if possible:
        return f"if its tag still points at {_listed(possible)}, which it was rolled back from, that returns; {way_out}"
    return None


def _listed(fingerprints: set[str]) -> str:
    return ", ".join(fingerprint[:12] for fingerprint in sorted(fingerprints))
