"""Keeps the committer's facts on their topic."""

import asyncio

import structlog

from tagwake.errors import TagwakeError
from tagwake.model.facts import FactKey, FactKind, Facts
from tagwake.model.git import GitReport
from tagwake.runtime.backoff import retrying, wait_backoff
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_pieces
from tagwake.topics import Log, Topic
from tagwake.topics.facts import FactFeed, fact_record

_BATCH = 500

log = structlog.get_logger()


class Reports:
    """`put` never waits. A report that the topic has already is not written, so a restart writes nothing."""

    def __init__(self, topics: Log, feed: FactFeed, clock: Clock) -> None:
        self._topics, self._feed, self._clock = topics, feed, clock
        self._own: dict[FactKey, GitReport | None] = {}
        self._unwritten: set[FactKey] = set()
        self._wake = asyncio.Event()

    def last(self, key: str) -> GitReport | None:
        return self._own.get(FactKey.git(key)) or self._feed.facts.git(key)

    def put(self, key: str, report: GitReport | None) -> None:
        fact = FactKey.git(key)
        if self._own.get(fact, self._feed.facts.known.get(fact)) != report:
            self._unwritten.add(fact)
            self._wake.set()
        self._own[fact] = report
        if report is None and fact not in self._unwritten:
            del self._own[fact]

    def keys_on_topic(self) -> list[str]:
        return [each.name for each in self._feed.facts.known if each.kind is FactKind.GIT]

    def reloaded(self) -> None:
        """Write again what the topic has lost."""
        self._unwritten.update(key for key, report in self._own.items() if self._feed.facts.known.get(key) != report)
        self._wake.set()

    async def run(self) -> None:
        def warn(error: TagwakeError, attempt: int) -> None:
            if attempt == 1:
                log.warning("cannot publish the committer's reports", cause=str(error))

        while True:
            await self._wake.wait()
            await retrying(self._clock.sleep, TagwakeError, wait_backoff(0.2, 15), warn)(self._write)

    async def _write(self) -> None:
        if not self._feed.caught_up:  # the topic may be gone, and a write could create it uncompacted
            await self._feed.catch_up()
        self._wake.clear()
        async for keys in in_pieces(list(self._unwritten), _BATCH):
            sent = {key: self._own.get(key) for key in keys}
            facts = Facts({key: report for key, report in sent.items() if report})
            await self._topics.append(Topic.FACTS, [fact_record(key, facts) for key in keys], rebuildable=True)
            for key, report in sent.items():
                if self._own.get(key) == report:
                    self._unwritten.discard(key)
                    if report is None:
                        self._own.pop(key, None)
