"""`tagwake freeze` and `unfreeze`."""

from datetime import datetime, timedelta
from typing import Annotated

from pydantic import PlainValidator

from tagwake.annotations.freeze import MAX_REASON
from tagwake.errors import BadInput, quoted
from tagwake.model.durations import parse_duration
from tagwake.model.rollout import Freeze
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake_cli.command import command, option
from tagwake_cli.render.terminal import warn
from tagwake_cli.times import parse_time
from tagwake_cli.writing.freezer import Freezer, FreezerFlags


def _span(text: str | None) -> timedelta | None:
    if text is None:
        return None
    if (span := parse_duration(text)) < timedelta(seconds=1):
        raise BadInput("it must be at least 1s")
    return span


class FreezeFlags(FreezerFlags):
    """The flags of `tagwake freeze`."""

    until: Annotated[
        str | None, option(metavar="TIME", help="When it ends: a date, a time or both. Without a zone, this machine's.")
    ] = None
    for_: Annotated[
        timedelta | None, PlainValidator(_span), option(metavar="DURATION", help="For this long from now, such as 48h.")
    ] = None
    reason: Annotated[str | None, option(metavar="TEXT", help="Shown wherever a release is held.")] = None


@command(FreezeFlags)
async def freeze(flags: FreezeFlags) -> int:
    """Hold every release in a namespace, until a time or until unfreeze.

    It is kept on the Namespace, and replaces any freeze there. Pauses and rejections stay as they are. Ways back still
    work, and so does approve --now. -A freezes the Namespaces that exist now, and none that is made later.

    \b
    Examples:
      tagwake freeze -n shop --for 48h --reason "Black Friday"
      tagwake freeze -A --until "2030-01-07 09:00 Europe/Berlin"
    """
    flags.check_target("freeze")
    if len(flags.reason or "") > MAX_REASON:
        raise BadInput(f"--reason: it has more than {MAX_REASON} characters")
    reason = (flags.reason or "").encode(errors="replace").decode()  # a shell can pass bytes that are no text
    wanted = Freeze(_end(flags, SYSTEM_CLOCK.now()), reason or None)
    async with flags.connect() as cluster:
        code = await Freezer(cluster, flags, wanted).carry_out()
    if flags.all_namespaces:
        warn("note: a Namespace that is made later is not frozen; run this again for it")
    return code


@command(FreezerFlags)
async def unfreeze(flags: FreezerFlags) -> int:
    """End a freeze. What it held rolls out at once, unless it is paused or another gate holds it.

    \b
    Examples:
      tagwake unfreeze -n shop
      tagwake unfreeze -A --dry-run
    """
    flags.check_target("unfreeze")
    async with flags.connect() as cluster:
        return await Freezer(cluster, flags, None).carry_out()


def _end(flags: FreezeFlags, now: datetime) -> datetime | None:
    if flags.until is None:
        return (now + flags.for_).replace(microsecond=0) if flags.for_ else None
    if flags.for_:
        raise BadInput("give --until or --for, and not both")
    try:
        end, reading = parse_time(flags.until, now)
    except BadInput as error:
        raise BadInput(f"--until: {error}") from None
    if end <= now:
        raise BadInput(f"--until: {quoted(flags.until)} is in the past, as it means {reading}")
    warn(f"note: --until is taken as {reading}")
    return end
