"""`tagwake approve`."""

from typing import Annotated

from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Entry
from tagwake.model.labels import Verdict, rulings, verdict_on, verdict_text
from tagwake.model.reference import parse_reference
from tagwake.rules.deciding.event_reasons import EventReason
from tagwake.rules.patching.chosen import chosen_fingerprint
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
    words = 1 if flags.workload and "/" in flags.workload[0] else 2
    name, typed = flags.workload[:words], " ".join(flags.workload[words:]) or flags.image

    async with connect(flags) as cluster:
        writer = Writer(cluster, flags.model_copy(update={"workload": name}), "approve")

        async def plan(found: Found) -> Order:
            entry = found.entry
            if not entry.triggers:
                raise BadInput("; ".join(entry.asked.problems) or "it has no followed container")
            digests = [chosen_fingerprint(entry, typed)] if typed else _rejected_last(entry)
            text = verdict_text(Verdict.APPROVED, SYSTEM_CLOCK.now())
            new = {each: text for each in digests if verdict_on(entry.observed.labels, each) is not Verdict.APPROVED}
            advice = (f"It stays paused. To follow again: {writer.command(entry, 'resume')}",)
            done = f"may take {', '.join(each[:12] for each in digests)}"
            return Order(done, EventReason.IMAGE_APPROVED, Edit(verdicts=new), advice=advice * entry.asked.paused)

        targets = await writer.targets(lambda entry: wanted and following_repository(entry, wanted))
        return await writer.carry_out(targets, plan, names_digest=bool(typed))


def _rejected_last(entry: Entry) -> list[str]:
    """One way back may have rejected several. Running this twice must not lift an older rejection too."""
    known = rulings(entry.observed.labels)
    if not known:
        raise BadInput("it has rejected no digest; to approve one all the same, name it")
    return [each.fingerprint for each in known if each.time == known[-1].time]
