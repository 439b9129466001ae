"""`tagwake history`. What is said about the answer goes to standard error, so that JSON stays a plain list."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from pydantic import Field, ValidationError

from tagwake.errors import BadInput, TagwakeError, causes, quoted
from tagwake.indexing.index import Indexed
from tagwake.kube.kubeconfig import find_target
from tagwake.model.entry import Entry
from tagwake.model.follower import RECENT_OUTCOMES
from tagwake.model.group import GROUP
from tagwake.model.kinds import BUILT_IN, parse_resource
from tagwake.model.outcome import KEPT_FOR, Outcome
from tagwake.rules.reasons import time_in_words
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.runtime.logs import configure_logs
from tagwake.status.history import read_history
from tagwake.status.reading.recent import WHOLE_HISTORY, recent_history
from tagwake.status.reading.unrecorded import index_again
from tagwake.status.reading.versions import names_a_version, with_digest
from tagwake.status.reading.workloads import group_named, kind_and_name
from tagwake.topics import Topic
from tagwake.topics.views import EntryView
from tagwake.wire.history import DEFAULT_LIMIT, MAX_LIMIT, History, HistoryQuery
from tagwake.wire.outcomes import decode_outcome
from tagwake_cli.broker import has_topics, read_topic
from tagwake_cli.command import command, option, with_commas
from tagwake_cli.flags import KafkaFlags, OutputFlags, ScopeFlags, ServerFlags, WorkloadFlags
from tagwake_cli.render.history import say_outcomes, say_what_ran
from tagwake_cli.render.terminal import say_data, say_warning, scope_in_words, warn
from tagwake_cli.times import parse_past_time


class HistoryFlags(OutputFlags, ScopeFlags, ServerFlags, KafkaFlags, WorkloadFlags):
    """The flags of `tagwake history`."""

    since: Annotated[
        str | None, option(metavar="TIME", help="Only from then on: 7d, yesterday, or a date and time.")
    ] = None
    until: Annotated[str | None, option(metavar="TIME", help="Only up to then.")] = None
    type: Annotated[
        tuple[str, ...],
        option(multiple=True, callback=with_commas, metavar="TYPE", help="Only these, such as failed,rolledback."),
    ] = ()
    image: Annotated[
        str | None,
        option(metavar="REF", help="Only about this repository, tag or REPO@DIGEST, in all namespaces unless -n."),
    ] = None
    at: Annotated[str | None, option(metavar="TIME", help="Say what each workload ran then.")] = None
    limit: Annotated[
        int, Field(ge=1, le=MAX_LIMIT), option(type=int, help="Show at most this many outcomes, or workloads.")
    ] = DEFAULT_LIMIT


@command(HistoryFlags)
async def history(flags: HistoryFlags) -> int:
    """List what has happened to workloads, or say what they ran at some time.

    Followers have each workload's last 20 outcomes. For older ones, and for --at, give --server or --brokers. A time
    without a zone is this machine's.

    \b
    Examples:
      tagwake history deploy/web -n shop
      tagwake history -n shop --type approved,rolledback --until yesterday
      tagwake history -A --since 7d --brokers kafka:9092 -o json
      tagwake history -n shop --at 'tuesday 14:00' --server http://127.0.0.1:8080
    """
    if flags.at is not None:
        if other := next((name for name in ("since", "until", "type", "image") if getattr(flags, name)), None):
            raise BadInput(f"give --{other} for what has happened, or --at for what ran then, and not both")
        if not (flags.server or flags.brokers):
            raise BadInput(f"--at needs the whole history, which is not kept in the cluster; {WHOLE_HISTORY}")
    now, is_cut = SYSTEM_CLOCK.now(), False
    query = await _query(flags, now)
    if indexer := flags.indexer:
        answer = await indexer.history(query)
    elif flags.brokers:
        answer = await history_on_broker(flags, query, now)
    else:
        async with flags.connect() as cluster:
            answer, is_cut = await recent_history(cluster, query, now, say_warning)
    code = _show_what_ran(answer, query, flags) if query.at else _show_outcomes(answer, query, flags)
    if is_cut:
        warn(f"A Follower keeps only its last {RECENT_OUTCOMES} outcomes. For older ones, {WHOLE_HISTORY}.")
    _say_how_far_back(answer, query)
    if answer.unreadable:
        say_warning(f"records that could not be read were skipped: {answer.unreadable:,}")
    return code


async def _query(flags: HistoryFlags, now: datetime) -> HistoryQuery:
    resource, name = _named(flags.workload) if flags.workload else ("", "")
    namespace, image = _namespace(flags), (flags.image or "").strip()
    if names_a_version(image):
        async with flags.connect() as cluster:
            image = await with_digest(cluster, namespace, image)
    try:
        return HistoryQuery(
            namespace=namespace,
            resource=resource,
            name=name,
            since=_moment("--since", flags.since, now),
            until=_through_its_second(_moment("--until", flags.until, now)),
            type=",".join(flags.type),
            image=image,
            at=_through_its_second(_moment("--at", flags.at, now)),
            limit=flags.limit,
        )
    except ValidationError as error:
        raise BadInput(f"--{causes(error)}") from None


def _named(words: Sequence[str]) -> tuple[str, str]:
    """Return the resource and the name in KIND/NAME. With no cluster to ask, a kind must be well known or in full."""
    alias, name = kind_and_name(words)
    if group := group_named(words):
        return GROUP.resource, group
    resource = parse_resource(alias).name
    first, _, group = resource.partition(".")
    if (usual := parse_resource(first or resource).name) in BUILT_IN and usual.partition(".")[2] == group:
        return usual, name  # as in deployment.apps, which kubectl prints
    if not (group or resource in BUILT_IN):
        raise BadInput(f"{quoted(alias)} is not a kind such as deploy or sts; name any other as PLURAL.GROUP")
    return resource, name


def _namespace(flags: HistoryFlags) -> str:
    if flags.namespace or flags.all_namespaces or (flags.image and not flags.workload):
        return flags.scope("")
    try:
        return find_target(flags.kubeconfig, flags.context).namespace
    except TagwakeError as error:
        raise BadInput(f"give -n or -A, since there is no context to take a namespace from: {error}") from None


def _moment(flag: str, text: str | None, now: datetime) -> datetime | None:
    if text is None:
        return None
    try:
        moment, reading = parse_past_time(text, now)
    except BadInput as error:
        raise BadInput(f"{flag}: {error}") from None
    warn(f"{flag} is {reading}")
    return moment


def _through_its_second(moment: datetime | None) -> datetime | None:
    """Move a whole second to its end, so that a time copied from the table takes in that row's outcome."""
    return moment and moment.replace(microsecond=moment.microsecond or 999_999)


def _show_outcomes(answer: History, query: HistoryQuery, flags: HistoryFlags) -> int:
    if flags.output != "text":
        say_data(answer.outcomes, flags.output)
    elif outcomes := _readable(answer):
        say_outcomes(outcomes, with_namespace=not query.namespace, with_workload=not query.name or bool(query.group))
    else:
        which = " that matches" if query.until or query.type or query.image else " since then" if query.since else ""
        hint = " An image is named with its registry, as in ghcr.io/acme/web." if query.image else ""
        warn(f"Nothing is recorded of {_whom(query, flags)}{which}.{hint}")
        if not (flags.server or flags.brokers or which):
            warn(f"Followers are only of workloads that follow a tag now. For the others, {WHOLE_HISTORY}.")
    if answer.more:
        warn(
            "Only the newest are shown, and older ones are left out. "
            f"Ask about fewer workloads, or raise --limit (at most {MAX_LIMIT:,})."
        )
    return 0


def _readable(answer: History) -> list[Outcome]:
    """Decode the outcomes, and count as unreadable those of a type that only a later version knows."""
    outcomes = []
    for event in answer.outcomes:
        try:
            outcomes.append(decode_outcome(json.dumps(event).encode()))
        except BadInput:
            answer.unreadable += 1
    return outcomes


def _show_what_ran(answer: History, query: HistoryQuery, flags: HistoryFlags) -> int:
    if flags.output != "text":
        say_data([each.model_dump(by_alias=True) for each in answer.workloads], flags.output)
    elif answer.workloads:
        say_what_ran(answer.workloads)
    if query.at and query.at < answer.complete_since:
        warn("What ran then is not known: history does not reach back so far.")
    elif not answer.workloads:
        warn(f"Nothing is recorded of {_whom(query, flags)}.")
    if answer.more:
        warn(
            f"These are the first {len(answer.workloads):,} workloads, and more are left out. "
            f"Name a namespace, or raise --limit (at most {MAX_LIMIT:,})."
        )
    return 0 if answer.workloads and not any(each.reason for each in answer.workloads) else 1


def _say_how_far_back(answer: History, query: HistoryQuery) -> None:
    start, asked = time_in_words(answer.complete_since), query.at or query.since
    if answer.in_memory:
        warn(f"This indexer keeps history only in memory, and has it since {start}. --data-dir or --brokers keeps it.")
    elif asked and asked < answer.complete_since:
        warn(
            f"History goes back to {start}. It is kept for {KEPT_FOR.days} days, or until its disk has no room for it."
        )


def _whom(query: HistoryQuery, flags: HistoryFlags) -> str:
    return f"{'/'.join(flags.workload) or 'a workload'} in {scope_in_words(query.namespace)}"


async def history_on_broker(flags: HistoryFlags, query: HistoryQuery, now: datetime) -> History:
    """Answer a query straight from the broker, with no indexer."""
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
    stored = [each for each in entries if query.covers(each.key)]
    found = await _found_in_cluster(flags, query, stored, now) if stored else {}
    return History.model_validate_json(await read_history(topics.outcomes, query, stored, found, now))


async def _found_in_cluster(
    flags: HistoryFlags, query: HistoryQuery, entries: Sequence[Entry], now: datetime
) -> dict[str, Indexed]:
    """Return what `index_again` does, or nothing without a cluster. Outcomes settle most moments even then."""
    try:
        async with flags.connect() as cluster:
            return await index_again(cluster, query, entries, now, say_warning)
    except TagwakeError as error:
        say_warning(f"cannot check the cluster: {error}")
        return {}
