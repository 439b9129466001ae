"""The broker, for the commands that use it for a moment. Most runs need none, so its client is imported late."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

from tagwake.errors import Unavailable
from tagwake.runtime.logs import configure_logs
from tagwake.topics import ESSENTIAL_TOPICS, Log, Sink, Topic
from tagwake_cli.flags import KafkaFlags

_SECONDS = 15

T = TypeVar("T")


def connect_broker(flags: KafkaFlags) -> AbstractAsyncContextManager[Log]:
    from tagwake.topics.kafka.log import KafkaLog

    configure_logs("warning")  # to standard error, so that the command's own output stays clean
    return KafkaLog.connect(flags.kafka)


async def has_topics(flags: KafkaFlags, topics: Iterable[Topic] = ESSENTIAL_TOPICS) -> bool:
    """Whether these topics exist."""
    from aiokafka.admin import AIOKafkaAdminClient
    from aiokafka.errors import KafkaError

    configure_logs("warning")
    settings = flags.kafka
    admin = AIOKafkaAdminClient(**settings.connection)
    try:
        async with asyncio.timeout(_SECONDS):
            await admin.start()
            return set(map(settings.topic, topics)) <= set(await admin.list_topics())
    except (KafkaError, OSError) as error:
        raise Unavailable(
            f"cannot list the topics at {','.join(settings.brokers)} ({type(error).__name__}); "
            "check --brokers, and the --kafka-* options for TLS and SASL"
        ) from None
    finally:
        await admin.close()


async def read_topic(topics: Log, topic: Topic, sink: Sink, answer: Callable[[], T]) -> T:
    """Read a whole topic into a sink, and return `answer()`.

    That is called before the reader stops, since stopping empties the sink.
    """
    reader = topics.reader(topic, sink)
    reading = asyncio.create_task(reader.run())
    caught_up = asyncio.create_task(reader.caught_up.wait())
    try:
        await asyncio.wait([reading, caught_up], timeout=_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if reading.done():
            reading.result()
        if not reader.caught_up.is_set():
            raise Unavailable(f"the {topic} topic could not be read in {_SECONDS} s; check that its ACL allows Read")
        return answer()
    finally:
        reading.cancel()
        caught_up.cancel()
        await asyncio.wait([reading, caught_up])
