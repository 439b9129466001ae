"""`tagwake announce`."""

from typing import Annotated

from tagwake.errors import BadInput
from tagwake.topics import Topic
from tagwake.topics.views import image_record
from tagwake.wire.images import announced
from tagwake_cli.command import argument, command
from tagwake_cli.flags import KafkaFlags, ServerFlags
from tagwake_cli.inputs.broker import connect_broker
from tagwake_cli.inputs.server import post_event
from tagwake_cli.output.terminal import say


class AnnounceFlags(KafkaFlags, ServerFlags):
    """The flags of `tagwake announce`."""

    image: Annotated[str, argument(metavar="REPOSITORY:TAG@DIGEST")]


@command(AnnounceFlags)
async def announce(flags: AnnounceFlags) -> int:
    """Report that a tag has moved, from CI.

    \b
    Examples:
      TAGWAKE_TOKEN=... tagwake announce ghcr.io/acme/web:prod@sha256:... --server https://tagwake.example.com
    """
    event = announced(flags.image, origin="api")
    if flags.server:
        await post_event(flags.server, event)
    elif flags.brokers:
        async with connect_broker(flags) as topics:
            await topics.append(Topic.IMAGES, [image_record(event)])
    else:
        raise BadInput("say where to send it, with --server or --brokers")
    say(f"{event.source.name} is at {event.digest}")
    return 0
