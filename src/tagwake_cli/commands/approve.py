"""`tagwake approve`."""

from typing import Annotated

from tagwake.actions import approve as actions
from tagwake.model.labels import Verdict
from tagwake_cli.acting import DigestFlags, conclude, printing_runner, written_json
from tagwake_cli.command import command, option
from tagwake_cli.flags import DecisionInputFlags


class ApproveFlags(DigestFlags, DecisionInputFlags):
    """The flags of `tagwake approve`."""

    now: Annotated[
        bool, option(is_flag=True, help="Also skip minAge, windows, after, a soak and a freeze; never the signature.")
    ] = False


@command(ApproveFlags)
async def approve(flags: ApproveFlags) -> int:
    """Let a digest through that needs approval, or is rejected.

    It makes an Approval in your name or, where it cannot, sets the workload's label. Without a digest it approves what
    is waiting, and prints that. If several wait, or one has just been approved, name the digest or the version.

    \b
    Examples:
      tagwake approve deploy/web -n shop --dry-run
      tagwake approve deploy/web -n shop 8168c15df460 --reason "tested in staging"
      tagwake approve group/core -n prod b2b2b2b
      tagwake approve -n prod -l team=shop 1.4.2 --now
    """
    flags, digest = flags.split()
    flags.check_target("approve")
    flags.check_image_has_digest("an approval")
    verdict = Verdict.APPROVED_NOW if flags.now else Verdict.APPROVED
    async with flags.connect() as cluster:
        runner = printing_runner(cluster, flags)
        results = await actions.approve(runner, flags.selection, verdict, digest, lambda: flags.input_settings)
    return conclude(results, cluster, flags, written_json)
