"""`tagwake approve`."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Entry
from tagwake.model.labels import Verdict, rulings
from tagwake.model.reference import parse_reference
from tagwake.rules.deciding.event_reasons import EventReason
from tagwake.rules.patching.chosen import chosen_fingerprint, ruled_last, verdicts
from tagwake.rules.patching.edit import Edit
from tagwake.rules.patching.followers import following_repository
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake_cli.command import argument, command, option
from tagwake_cli.inputs.workloads import Found, connect
from tagwake_cli.writing.order import Order
from tagwake_cli.writing.writer import WriteFlags, Writer


class ApproveFlags(WriteFlags):
    """The flags of `tagwake approve`."""

    workload: Annotated[tuple[str, ...], argument(nargs=-1, metavar="[KIND/NAME [DIGEST]]")] = ()
    image: Annotated[
        str | None,
        option(metavar="REPO@DIGEST", help="For every follower of this repository, in all namespaces unless -n."),
    ] = None


@command(ApproveFlags)
async def approve(flags: ApproveFlags) -> int:
    """Let a rejected digest through again. Without one, it is the digest that was rejected last.

    \b
    Examples:
      tagwake approve deploy/web -n shop
      tagwake approve deploy/web -n shop 8168c15df460
    """
    flags.check_target("approve")
    wanted = parse_reference(flags.image) if flags.image else None
    if wanted and not wanted.digest:
        raise BadInput(f"--image: {quoted(flags.image)} has no digest; an approval is of one, as in REPOSITORY@DIGEST")
    if "" in flags.workload:  # as from a script's unset variable
        raise BadInput("an argument is empty; name a digest, or leave it out")
    words = 1 if flags.workload and "/" in flags.workload[0] else 2
    name, typed = flags.workload[:words], " ".join(flags.workload[words:]) or flags.image

    async with connect(flags) as cluster:
        writer = Writer(cluster, flags.model_copy(update={"workload": name}), "approve")

        async def plan(found: Found) -> Order:
            entry = found.entry
            if not entry.triggers:
                raise BadInput("; ".join(entry.asked.problems) or "it has no followed container")
            digests = [chosen_fingerprint(entry, typed)] if typed else ruled_last(entry)
            edit = Edit(verdicts=verdicts(Verdict.APPROVED, digests, SYSTEM_CLOCK.now()))
            done = f"may take {', '.join(each[:12] for each in digests)}"
            return Order(done, EventReason.IMAGE_APPROVED, edit, advice=tuple(_advice(entry, digests, writer)))

        targets = await writer.targets(lambda entry: wanted and following_repository(entry, wanted))
        return await writer.carry_out(targets, plan, names_digest=bool(typed))


def _advice(entry: Entry, approved: Sequence[str], writer: Writer) -> Iterator[str]:
    kept_out = [each.fingerprint for each in rulings(entry.observed.labels) if entry.rejects(each.fingerprint)]
    if others := [digits[:12] for digits in kept_out if digits not in approved]:
        yield f"Still rejected: {', '.join(others)}. To lift one: {writer.command(entry, 'approve')} DIGEST"
    if entry.asked.paused:
        yield f"It stays paused. To follow again: {writer.command(entry, 'resume')}"
