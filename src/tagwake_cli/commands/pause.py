"""`tagwake pause` and `resume`."""

from tagwake.actions import pause as actions
from tagwake_cli.acting import WriteFlags, conclude, printing_runner, written_json
from tagwake_cli.command import command
from tagwake_cli.flags import DecisionInputFlags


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
    async with flags.connect() as cluster:
        results = await actions.pause(printing_runner(cluster, flags), flags.selection)
    return conclude(results, cluster, flags, written_json)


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
        results = await actions.resume(printing_runner(cluster, flags), flags.selection, flags.input_settings)
    return conclude(results, cluster, flags, written_json)
