"""The broker, for the commands that use it for a moment."""

from contextlib import AbstractAsyncContextManager

from tagwake.runtime.logs import configure_logs
from tagwake.topics import Log
from tagwake_cli.flags import KafkaFlags


def connect_broker(flags: KafkaFlags) -> AbstractAsyncContextManager[Log]:
    from tagwake.topics.kafka.log import KafkaLog  # most runs of these commands need no broker

    configure_logs("warning")  # to standard error, so that the command's own output stays clean
    return KafkaLog.connect(flags.kafka)
