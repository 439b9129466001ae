"""`tagwake freeze` and `unfreeze`."""

from datetime import datetime, timedelta
from typing import Annotated

from pydantic import PlainValidator

from tagwake.actions import freeze as actions
from tagwake.errors import BadInput, quoted
from tagwake.model.durations import parse_duration
from tagwake.model.rollout import Freeze
from tagwake.model.workload import Json
from tagwake.rules.reasons import time_in_words
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake_cli.acting import ActionFlags, conclude, printing_runner
from tagwake_cli.command import command, option, with_commas
from tagwake_cli.flags import KubeFlags
from tagwake_cli.render.terminal import warn
from tagwake_cli.times import parse_time


def _span(text: str | None) -> timedelta | None:
    if text is None:
        return None
    if (span := parse_duration(text)) < timedelta(seconds=1):
        raise BadInput("it must be at least 1s")
    return span


class UnfreezeFlags(ActionFlags, KubeFlags):
    """The flags of `tagwake unfreeze`, which `freeze` has too."""

    namespace: Annotated[
        tuple[str, ...], option("-n", multiple=True, callback=with_commas, help="These namespaces, as in staging,prod.")
    ] = ()
    selector: Annotated[str, option("-l", metavar="LABELS", help="The namespaces that have these labels.")] = ""
    all_namespaces: Annotated[bool, option("-A", is_flag=True, help="Every namespace that exists now.")] = False

    def check_target(self, verb: str) -> None:
        if bool(self.namespace) + bool(self.selector.strip()) + self.all_namespaces != 1:
            raise BadInput(f"name namespaces, their labels or all: tagwake {verb} -n shop, -l stage=prod, or -A")


class FreezeFlags(UnfreezeFlags):
    """The flags of `tagwake freeze`."""

    until: Annotated[
        str | None, option(metavar="TIME", help="When it ends: a date, a time or both. Without a zone, this machine's.")
    ] = None
    for_: Annotated[
        timedelta | None, PlainValidator(_span), option(metavar="DURATION", help="For this long from now, such as 48h.")
    ] = None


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
    wanted = Freeze(_end(flags, SYSTEM_CLOCK.now()), flags.reason or None)
    async with flags.connect() as cluster:
        results = await actions.freeze(printing_runner(cluster, flags), flags.namespace, flags.selector, wanted)
    code = conclude(results, cluster, flags, _as_json, if_none="no namespace is frozen")
    if not flags.namespace:
        warn("note: a Namespace that is made later is not frozen; run this again for it")
    return code


@command(UnfreezeFlags)
async def unfreeze(flags: UnfreezeFlags) -> int:
    """End a freeze. What it held rolls out at once, unless it is paused or another gate holds it.

    \b
    Examples:
      tagwake unfreeze -n shop
      tagwake unfreeze -A --dry-run
    """
    flags.check_target("unfreeze")
    async with flags.connect() as cluster:
        results = await actions.unfreeze(printing_runner(cluster, flags), flags.namespace, flags.selector)
    return conclude(results, cluster, flags, _as_json, if_none="no namespace is frozen")


def _end(flags: FreezeFlags, now: datetime) -> datetime | None:
    """Return when the freeze ends, by --until or --for. None if it lasts until `unfreeze`."""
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


def _as_json(change: actions.FreezeChange, dry_run: bool) -> Json:
    def state(each: actions.FreezeState) -> Json:
        return {"frozen": each.is_frozen, "until": each.until and time_in_words(each.until), "reason": each.reason}

    return {"before": state(change.before), "after": state(change.after), "dryRun": dry_run}
