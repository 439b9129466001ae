"""`tagwake announce`.

The count of followers goes to standard error, and standard output stays the one line that scripts read.
"""

from typing import Annotated, NamedTuple

from tagwake.errors import BadInput, TagwakeError
from tagwake.model.release import ANNOUNCEMENT_ORIGIN, ImageEvent
from tagwake.model.source import Source
from tagwake.rules.tables.tags import TagTable
from tagwake.rules.tables.triggers import TriggerCache
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.status.followers import count_followers
from tagwake.status.reading.indexer import IndexerClient
from tagwake.topics import Log, Topic
from tagwake.topics.views import EntryView, TagView, hint_record, image_record
from tagwake.wire.answers import Followers
from tagwake.wire.images import announced
from tagwake_cli.broker import connect_broker, read_topic
from tagwake_cli.command import argument, command, option
from tagwake_cli.flags import KafkaFlags, OutputFlags, ServerFlags
from tagwake_cli.render.terminal import say, say_data, say_warning, warn


class AnnounceFlags(OutputFlags, KafkaFlags, ServerFlags):
    """The flags of `tagwake announce`."""

    image: Annotated[str, argument(metavar="REPOSITORY:TAG@DIGEST")]
    dry_run: Annotated[bool, option(is_flag=True, help="Show what would change, and send nothing.")] = False


@command(AnnounceFlags)
async def announce(flags: AnnounceFlags) -> int:
    """Report that a tag has moved, from CI.

    A polled tag is checked with its registry, whose digest counts. It also says how many workloads follow the tag,
    and warns if none does.

    \b
    Examples:
      TAGWAKE_TOKEN=... tagwake announce ghcr.io/acme/web:prod@sha256:... --server https://tagwake.example.com
    """
    event = announced(flags.image, origin=ANNOUNCEMENT_ORIGIN)
    if indexer := flags.indexer:
        result = await _to_indexer(indexer, flags, event)
    elif flags.brokers:
        result = await _to_broker(flags, event)
    else:
        raise BadInput("say where to send it: name an indexer with --server, or Kafka with --brokers")
    if flags.output != "text":
        count = result.followers.workloads if result.followers else None
        tag = {"tag": event.source.name, "announced": event.digest, "digest": result.digest}
        say_data(tag | {"followers": count, "dryRun": flags.dry_run}, flags.output)
    else:
        say((_would_move if flags.dry_run else _moved)(event, result.digest))
    if not flags.dry_run and result.digest not in (None, event.digest):
        say_warning(f"the registry does not have the tag at {event.digest}, so its own digest counts")
    if result.followers:
        _say_followers(event, result.followers, "--server" if indexer else "--cluster")
    return 0


class _Result(NamedTuple):
    digest: str | None  # where the tag is now, if that is known
    followers: Followers | None


async def _to_indexer(indexer: IndexerClient, flags: AnnounceFlags, event: ImageEvent) -> _Result:
    if flags.dry_run:
        known = (await indexer.known_tags()).images
        digest = next((each.digest for each in known if each.source == event.source), None)
    else:
        digest = (await indexer.announce(event)).digest
    try:
        return _Result(digest, await indexer.followers(event.source))
    except TagwakeError as error:
        warn(f"its followers were not counted: {error}")
        return _Result(digest, None)


async def _to_broker(flags: AnnounceFlags, event: ImageEvent) -> _Result:
    async with connect_broker(flags) as topics:
        tags, cache = await _read_tables(topics)
        digest = None
        if flags.dry_run:
            digest = known.digest if (known := tags.latest(event.source)) else None
        elif any(cache.entries[key].polls(Source(event.source)) for key in cache.affected_by(event.source)):
            # It may be late, so the leader asks the registry. With no message, the record shows as no problem.
            await topics.append(Topic.IMAGES, [hint_record(tags, event.source, "", SYSTEM_CLOCK.now(), event.digest)])
        else:
            await topics.append(Topic.IMAGES, [image_record(event)])
            digest = event.digest
    return _Result(digest, count_followers(cache, tags, event.source))


async def _read_tables(topics: Log) -> tuple[TagTable, TriggerCache]:
    tags, entries = TagView(), EntryView()
    try:
        table = await read_topic(topics, Topic.IMAGES, tags, lambda: tags.table)
        return table, await read_topic(topics, Topic.TRIGGERS, entries, lambda: entries.cache)
    except TagwakeError as error:
        raise TagwakeError(f"nothing was sent, as only the topics show whether the tag is polled: {error}") from None


def _moved(event: ImageEvent, digest: str | None) -> str:
    name = event.source.name
    return f"{name} is at {digest}" if digest else f"{name} is announced, and the indexer will ask its registry"


def _would_move(event: ImageEvent, before: str | None) -> str:
    now = f"it is at {before}" if before else "it is not known yet"
    return f"{event.source.name} would be at {event.digest}; {now} (dry run)"


def _say_followers(event: ImageEvent, followers: Followers, flag: str) -> None:
    count = followers.workloads
    if count == 0:
        say_warning(f"no workload follows {event.source.name}; check the repository, the tag and {flag}")
    else:
        paused = f" ({followers.paused} paused)" if followers.paused else ""
        warn(("1 workload follows it" if count == 1 else f"{count} workloads follow it") + paused)
    if followers.past:
        say_warning(f"{followers.past} will not take it, since newest: takes a tag only when it first appears")
