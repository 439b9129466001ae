"""`tagwake announce`.

The count of followers goes to standard error, and standard output stays the one line that scripts read.
"""

from typing import Annotated

from tagwake.errors import BadInput, TagwakeError
from tagwake.model.base import replace
from tagwake.model.release import ANNOUNCEMENT_ORIGIN, ImageEvent, RegistryProblem
from tagwake.model.source import Source
from tagwake.rules.tables.tags import TagTable
from tagwake.rules.tables.triggers import TriggerCache
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.status.followers import count_followers
from tagwake.status.reading.indexer import IndexerClient
from tagwake.topics import Log, Topic
from tagwake.topics.views import EntryView, TagView, image_record
from tagwake.wire.answers import Followers
from tagwake.wire.images import announced
from tagwake_cli.broker import connect_broker, read_topic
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

    A polled tag is checked with its registry, whose digest counts. It also says how many workloads follow the tag,
    and warns if none does.

    \b
    Examples:
      TAGWAKE_TOKEN=... tagwake announce ghcr.io/acme/web:prod@sha256:... --server https://tagwake.example.com
    """
    event = announced(flags.image, origin=ANNOUNCEMENT_ORIGIN)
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
        _say_moved(event, (await indexer.announce(event)).digest)
    try:
        followers = await indexer.followers(event.source)
    except TagwakeError as error:
        warn(f"its followers were not counted: {error}")
    else:
        _say_followers(event, followers, "--server")


async def _to_broker(flags: AnnounceFlags, event: ImageEvent) -> None:
    async with connect_broker(flags) as topics:
        tags, cache = await _read_tables(topics)
        if flags.dry_run:
            known = tags.latest(event.source)
            _say_would_move(event, known.digest if known else None)
        elif any(cache.entries[key].polls(Source(event.source)) for key in cache.affected_by(event.source)):
            # It may be late, so the leader asks the registry. With no message, the record shows as no problem.
            problem = tags.problem(event.source) or RegistryProblem(event.source, "")
            hint = replace(problem, hinted=SYSTEM_CLOCK.now(), announced=event.digest)
            await topics.append(Topic.IMAGES, [image_record(hint)])
            _say_moved(event, None)
        else:
            await topics.append(Topic.IMAGES, [image_record(event)])
            _say_moved(event, event.digest)
    _say_followers(event, count_followers(cache, tags, event.source), "--cluster")


async def _read_tables(topics: Log) -> tuple[TagTable, TriggerCache]:
    tags, entries = TagView(), EntryView()
    try:
        table = await read_topic(topics, Topic.IMAGES, tags, lambda: tags.table)
        return table, await read_topic(topics, Topic.TRIGGERS, entries, lambda: entries.cache)
    except TagwakeError as error:
        raise TagwakeError(f"nothing was sent, as only the topics show whether the tag is polled: {error}") from None


def _say_moved(event: ImageEvent, digest: str | None) -> None:
    name = event.source.name
    say(f"{name} is at {digest}" if digest else f"{name} is announced, and the indexer will ask its registry")
    if digest not in (None, event.digest):
        say_warning(f"the registry has moved on from {event.digest}, so its own digest counts")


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
