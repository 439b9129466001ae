"""`tagwake notifier`, and the flags that `run` shares with it."""

import asyncio
import os
from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator

from tagwake.errors import BadInput, quoted
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.runtime.logs import configure_logs
from tagwake.runtime.service import serve
from tagwake_cli.command import Flags, command, option, several
from tagwake_cli.flags import KafkaFlags, ListenerFlags
from tagwake_cli.process import prepare_process
from tagwake_cli.render.terminal import say
from tagwake_notifier.chat.grouping import CHAT_TYPES, USUAL_CHAT_TYPES
from tagwake_notifier.delivery import NotDelivered
from tagwake_notifier.service import Idle, Notifier, Outlet, outlets_for, sample
from tagwake_notifier.targets import VARIABLE, read_targets


def _chat_type(text: str) -> str:
    if text not in CHAT_TYPES:
        raise BadInput(f"{quoted(text)} is not one of {', '.join(CHAT_TYPES)}")
    return text


class NotifyFlags(Flags):
    """Who is told of what. No flag's name may start with `notify_`, since those variables hold URLs."""

    chat_types: Annotated[
        tuple[Annotated[str, AfterValidator(_chat_type)], ...],
        several(metavar="TYPE", help="What chat and mail are told of: also any type of outcome, or all."),
    ] = USUAL_CHAT_TYPES

    async def outlets(self, clock: Clock, *, is_alone: bool) -> list[Outlet]:
        types = self.chat_types or USUAL_CHAT_TYPES
        return await outlets_for(read_targets(os.environ), types, clock, is_alone=is_alone)


class NotifierFlags(NotifyFlags, KafkaFlags, ListenerFlags):
    """The flags of `tagwake notifier`."""

    test: Annotated[bool, option(is_flag=True, help="Send a sample to every target, and exit. Needs no broker.")] = (
        False
    )


@command(NotifierFlags)
async def notifier(flags: NotifierFlags) -> int:
    """Send outcomes from Kafka to chat, mail and other programs.

    TAGWAKE_NOTIFY holds URLs, with white space between them. TAGWAKE_NOTIFY_NAME also gets the outcomes of workloads
    whose rollout rules say `notify: NAME`. An http or https URL gets each CloudEvent, and any other goes to Apprise.

    \b
    Examples:
      TAGWAKE_NOTIFY=slack://T000/B000/XXXX tagwake notifier --test
      TAGWAKE_NOTIFY=https://ci.example/hook tagwake notifier --brokers kafka:9092
    """
    if flags.test:  # a command for people, and no service
        configure_logs(flags.log_level)
    else:
        prepare_process(flags, "notifier")
    if not (flags.brokers or flags.test):
        raise BadInput("--brokers is required; without a broker, use: tagwake run")
    kafka, address = flags.kafka_for_service, (flags.listen.host, flags.listen.port)
    outlets = await flags.outlets(SYSTEM_CLOCK, is_alone=True)
    if flags.test:
        return await _test(outlets, flags.cluster)
    if not outlets:
        await serve([Idle()], address)
        return 0
    from tagwake.topics.kafka.log import KafkaLog

    _ = kafka.connection  # so that a file which cannot be loaded is an error, and not tried for ever
    journal = KafkaLog(kafka).outcomes  # `connect` would need rights on the other topics
    async with Notifier(journal, outlets, SYSTEM_CLOCK, is_alone=True).started() as service:
        await serve([service], address)
    return 0


async def _test(outlets: Sequence[Outlet], cluster: str) -> int:
    if not outlets:
        raise BadInput(f"there is no target to test; put a URL in {VARIABLE}")

    async def is_sent(outlet: Outlet) -> bool:
        try:
            await outlet.send_sample(sample(cluster, SYSTEM_CLOCK.now()))
        except NotDelivered as failure:
            say(f"{outlet.target.place}: failed: {failure}")
            return False
        target = outlet.target
        only = f"; it hears only of workloads with notify: {' or '.join(target.routes)}" if target.routes else ""
        say(f"{target.place}: sent {'a message' if target.is_chat else 'a CloudEvent'}{only}")
        return True

    return 0 if all(await asyncio.gather(*map(is_sent, outlets))) else 1
