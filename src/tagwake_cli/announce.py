"""`tagwake announce`."""

from tagwake.model.release import announced
from tagwake.topics import Topic
from tagwake_cli.flags import Flags
from tagwake_cli.output.terminal import say


async def announce(image: str, flags: Flags) -> int:
    event = announced(image).model_copy(update={"origin": "api"})
    if flags["server"]:
        from tagwake_cli.inputs.server import post_event

        await post_event(flags["server"], event)
    else:
        from tagwake.topics.views import image_record
        from tagwake_cli.inputs.broker import connect_broker

        async with connect_broker(flags) as topics:
            await topics.append(Topic.IMAGES, [image_record(event)])
    say(f"{event.name} is at {event.image.rpartition('@')[2]}")
    return 0
