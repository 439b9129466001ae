"""`tagwake rollback`, which goes back and pauses, and `tagwake reject`, which goes back and keeps following."""

from typing import Annotated

from tagwake.actions import rollback as actions
from tagwake.errors import BadInput, quoted
from tagwake.model.reference import parse_reference
from tagwake_cli.acting import WriteFlags, conclude, printing_runner, written_json
from tagwake_cli.command import command, option


class RollbackFlags(WriteFlags):
    """The flags of `tagwake rollback`."""

    to: Annotated[
        str | None, option(metavar="IMAGE", help="This image or digest, instead of the last healthy ones.")
    ] = None


class RejectFlags(WriteFlags):
    """The flags of `tagwake reject`."""

    image: Annotated[
        str | None,
        option(metavar="REPO@DIGEST", help="For every follower of this repository, in all namespaces unless -n."),
    ] = None


@command(RollbackFlags)
async def rollback(flags: RollbackFlags) -> int:
    """Restore the last healthy images and pause, in one patch.

    With --image, those that run the image which was applied last go back, and the other followers are only paused.

    \b
    Examples:
      tagwake rollback deploy/web -n shop --dry-run
      tagwake rollback deploy/web -n shop --to 8168c15df460
      tagwake rollback --image ghcr.io/acme/web:prod
    """
    flags.check_target("rollback")
    if flags.to is not None and not flags.to.strip():  # as from a script's unset variable
        raise BadInput("--to is empty; name an image, or leave the flag out")
    if flags.image:
        parse_reference(flags.image)
    async with flags.connect() as cluster:
        results = await actions.rollback(printing_runner(cluster, flags), flags.selection, flags.to)
    return conclude(results, cluster, flags, written_json)


@command(RejectFlags)
async def reject(flags: RejectFlags) -> int:
    """Restore the last healthy images, and keep the bad digest out. The next push rolls.

    \b
    Examples:
      tagwake reject deploy/web -n shop
      tagwake reject --image ghcr.io/acme/web@sha256:... --dry-run
    """
    flags.check_target("reject")
    if flags.image and not parse_reference(flags.image).digest:
        raise BadInput(f"--image: {quoted(flags.image)} has no digest; a rejection is of one, as in REPOSITORY@DIGEST")
    async with flags.connect() as cluster:
        results = await actions.reject(printing_runner(cluster, flags), flags.selection)
    return conclude(results, cluster, flags, written_json)
