"""`tagwake announce`.

Followers are counted after the event is sent, so a count that fails stops no release. It goes to standard error, and
standard output stays the one line that scripts read.
"""

from typing import Annotated

from tagwake.errors import BadInput, TagwakeError
from tagwake.model.release import ImageEvent
from tagwake.status.followers import count_followers
from tagwake.status.reading.indexer import IndexerClient
from tagwake.topics import Log, Topic
from tagwake.topics.views import EntryView, TagView, image_record
from tagwake.wire.answers import Followers
from tagwake.wire.images import announced
from tagwake_cli.broker import connect_broker, has_topics, read_topic
from tagwake_cli.command import argument, command, option
from tagwake_cli.flags import KafkaFlags, ServerFlags
from tagwake_cli.render.terminal import say, say_warning, warn


class AnnounceFlags(KafkaFlags, ServerFlags):
    """The flags of `tagwake announce`."""

    image: Annotated[str, argument(metavar="REPOSITORY:TAG@DIGEST")]
    dry_run: Annotated[bool, option(is_flag=True, help="Show what would change, and send nothing.")] = False


@command(AnnounceFlags)
async def announce(flags: AnnounceFlags) -> int:
    """Report that a tag has moved, from CI.

    It also says how many workloads follow the tag, and warns if none does.

    \b
    Examples:
      TAGWAKE_TOKEN=... tagwake announce ghcr.io/acme/web:prod@sha256:... --server https://tagwake.example.com
    """
    event = announced(flags.image, origin="api")
    if indexer := flags.indexer:
        await _to_indexer(indexer, flags, event)
    elif flags.brokers:
        await _to_broker(flags, event)
    else:
        raise BadInput("say where to send it: name an indexer with --server, or Kafka with --brokers")
    return 0


async def _to_indexer(indexer: IndexerClient, flags: AnnounceFlags, event: ImageEvent) -> None:
    if flags.dry_run:
        known = (await indexer.known_tags()).images
        _say_would_move(event, next((each.digest for each in known if each.source == event.source), None))
    else:
        await indexer.announce(event)
        _say_moved(event)
    try:
        followers = await indexer.followers(event.source)
    except TagwakeError as error:
        warn(f"its followers were not counted: {error}")
    else:
        _say_followers(event, followers, "--server")


async def _to_broker(flags: AnnounceFlags, event: ImageEvent) -> None:
    if flags.dry_run and not await has_topics(flags):  # connecting would create them
        _say_would_move(event, None)
        _say_followers(event, Followers(workloads=0), "--cluster")
        return
    async with connect_broker(flags) as topics:
        if flags.dry_run:
            tags = TagView()
            known = await read_topic(topics, Topic.IMAGES, tags, lambda: tags.table.latest(event.source))
            _say_would_move(event, known.digest if known else None)
        else:
            await topics.append(Topic.IMAGES, [image_record(event)])
            _say_moved(event)
        try:
            followers = await _count_on_broker(topics, event)
        except TagwakeError as error:
            warn(f"its followers were not counted: {error}")
        else:
            _say_followers(event, followers, "--cluster")


async def _count_on_broker(topics: Log, event: ImageEvent) -> Followers:
    tags, entries = TagView(), EntryView()
    table = await read_topic(topics, Topic.IMAGES, tags, lambda: tags.table)
    tag = event.source
    return await read_topic(topics, Topic.TRIGGERS, entries, lambda: count_followers(entries.cache, table, tag))


def _say_moved(event: ImageEvent) -> None:
    say(f"{event.source.name} is at {event.digest}")


def _say_would_move(event: ImageEvent, before: str | None) -> None:
    now = f"it is at {before}" if before else "it is not known yet"
    say(f"{event.source.name} would be at {event.digest}; {now} (dry run)")


def _say_followers(event: ImageEvent, followers: Followers, flag: str) -> None:
    count = followers.workloads
    if count == 0:
        say_warning(f"no workload follows {event.source.name}; check the repository, the tag and {flag}")
    else:
        paused = f" ({followers.paused} paused)" if followers.paused else ""
        warn(("1 workload follows it" if count == 1 else f"{count} workloads follow it") + paused)
    if followers.past:
        say_warning(f"{followers.past} will not take it, since newest: takes a tag only when it first appears")
