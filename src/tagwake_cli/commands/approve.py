"""`tagwake approve`."""

from typing import Annotated

from tagwake.actions import approve as actions
from tagwake.errors import BadInput, quoted
from tagwake.model.base import replace
from tagwake.model.labels import Verdict
from tagwake.model.reference import parse_reference
from tagwake_cli.acting import WriteFlags, conclude, name_and_digest, printing_runner, written_json
from tagwake_cli.command import argument, command, option
from tagwake_cli.flags import DecisionInputFlags


class ApproveFlags(WriteFlags, DecisionInputFlags):
    """The flags of `tagwake approve`."""

    workload: Annotated[tuple[str, ...], argument(nargs=-1, metavar="[KIND/NAME [DIGEST]]")] = ()
    image: Annotated[
        str | None,
        option(metavar="REPO@DIGEST", help="For every follower of this repository, in all namespaces unless -n."),
    ] = None
    now: Annotated[
        bool, option(is_flag=True, help="Also skip minAge, windows, after, a soak and a freeze; never the signature.")
    ] = False


@command(ApproveFlags)
async def approve(flags: ApproveFlags) -> int:
    """Let a digest through that needs approval, or is rejected.

    Without a digest it approves what is waiting, and prints that. It learns it from --server, else from the reactor's
    last Event, else from the registry. If several wait, or one has just been approved, name the digest.

    \b
    Examples:
      tagwake approve deploy/web -n shop --dry-run
      tagwake approve deploy/web -n shop 8168c15df460
      tagwake approve deploy/web -n shop 8168c15df460 --now
    """
    flags.check_target("approve")
    if flags.image and not parse_reference(flags.image).digest:
        raise BadInput(f"--image: {quoted(flags.image)} has no digest; an approval is of one, as in REPOSITORY@DIGEST")
    name, digest = name_and_digest(flags.workload)
    selection = replace(flags.selection, workload=name)
    verdict = Verdict.APPROVED_NOW if flags.now else Verdict.APPROVED
    async with flags.connect() as cluster:
        runner = printing_runner(cluster, flags)
        results = await actions.approve(runner, selection, verdict, digest, flags.input_settings)
    return conclude(results, cluster, flags, written_json)
