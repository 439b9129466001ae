"""The broker, for the commands that use it for a moment."""

from contextlib import AbstractAsyncContextManager

from tagwake.runtime.logs import configure_logs
from tagwake.topics import Log
from tagwake.topics.kafka.log import KafkaLog
from tagwake_cli.flags import Flags, kafka_settings


def connect_broker(flags: Flags) -> AbstractAsyncContextManager[Log]:
    configure_logs("warning")  # to standard error, so that the command's own output stays clean
    return KafkaLog.connect(kafka_settings(flags))
