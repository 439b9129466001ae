"""The answer to a question about the past, straight from the broker. server.py asks an indexer instead."""

from datetime import datetime

from tagwake.errors import TagwakeError
from tagwake.model.entry import Entry
from tagwake.runtime.logs import configure_logs
from tagwake.status.history import read_history
from tagwake.topics import Topic
from tagwake.topics.views import EntryView
from tagwake.wire.history import History, HistoryQuery
from tagwake_cli.flags import KafkaFlags
from tagwake_cli.inputs.broker import has_topics, read_topic


async def history_on_broker(flags: KafkaFlags, query: HistoryQuery, now: datetime) -> History:
    from tagwake.topics.kafka.log import KafkaLog

    configure_logs("warning")
    topics = KafkaLog(flags.kafka)  # and not `connect`, which creates topics
    entries: list[Entry] = []
    if query.at:
        if not await has_topics(flags, [Topic.TRIGGERS]):
            name = flags.kafka.topic(Topic.TRIGGERS)
            raise TagwakeError(f"--at needs the topic {name}, which does not exist or no ACL allows; check --cluster")
        view = EntryView()
        entries = await read_topic(topics, Topic.TRIGGERS, view, lambda: list(view.cache.entries.values()))
    return History.model_validate_json(await read_history(topics.outcomes, query, entries, now))
