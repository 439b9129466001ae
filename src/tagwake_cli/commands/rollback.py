"""`tagwake rollback`, which goes back and pauses, and `tagwake reject`, which goes back and keeps following."""

from typing import Annotated

from tagwake.actions import rollback as actions
from tagwake.errors import BadInput
from tagwake_cli.acting import DigestFlags, WriteFlags, conclude, printing_runner, written_json
from tagwake_cli.command import command, option


class WayBackFlags(WriteFlags):
    """What `rollback` and `reject` both have."""

    container: Annotated[str | None, option("-c", metavar="NAME", help="Only this container goes back.")] = None

    def check_target(self, verb: str) -> None:
        super().check_target(verb)
        if self.container is not None and (self.image or not self.container):
            raise BadInput(f"-c takes the name of one workload's container: tagwake {verb} deploy/web -c web")


class RollbackFlags(WayBackFlags):
    """The flags of `tagwake rollback`."""

    to: Annotated[
        str | None, option(metavar="IMAGE", help="This image, digest or version, instead of the last healthy ones.")
    ] = None


class RejectFlags(DigestFlags, WayBackFlags):
    """The flags of `tagwake reject`."""


@command(RollbackFlags)
async def rollback(flags: RollbackFlags) -> int:
    """Restore the last healthy images and pause, in one patch.

    With --image, those that run the image which was applied last go back, and the other followers are only paused.
    A release that has failed is also rejected, so that resume does not bring it back.

    \b
    Examples:
      tagwake rollback deploy/web -n shop --dry-run
      tagwake rollback deploy/web -n shop --to 8168c15df460
      tagwake rollback group/core -n shop
      tagwake rollback --image ghcr.io/acme/web:prod
    """
    flags.check_target("rollback")
    if flags.to is not None and not flags.to.strip():  # as from a script's unset variable
        raise BadInput("--to is empty; name an image, or leave the flag out")
    async with flags.connect() as cluster:
        results = await actions.rollback(printing_runner(cluster, flags), flags.selection, flags.to, flags.container)
    return conclude(results, cluster, flags, written_json)


@command(RejectFlags)
async def reject(flags: RejectFlags) -> int:
    """Restore the last healthy images, and keep the bad digest out. The next push rolls.

    \b
    Examples:
      tagwake reject deploy/web -n shop
      tagwake reject deploy/web -n shop 8168c15df460
      tagwake reject deploy/web -n shop -c proxy
      tagwake reject group/core -n shop b2b2b2b
      tagwake reject --image ghcr.io/acme/web@sha256:... --dry-run
    """
    flags, digest = flags.split()
    flags.check_target("reject")
    flags.check_image_has_digest("a rejection")
    if digest and flags.container:
        raise BadInput("give a digest or -c, and not both: a rejection holds for all of a workload's containers")
    async with flags.connect() as cluster:
        results = await actions.reject(printing_runner(cluster, flags), flags.selection, digest, flags.container)
    return conclude(results, cluster, flags, written_json)
