"""With `--pull-secrets`, finds out which followers can read a source with their own logins.

A poll has one answer for all followers, whoever's login found it. So each entry starts with its sources withheld, and
this lifts that. Each source has one task, which asks first with the logins that serve every namespace, and only if
those fail, once for each distinct set of pull logins. A success counts for five minutes, and a failure until the next
poll is due or the tag moves. All tasks end with the term.
"""

import asyncio
from collections.abc import Mapping
from functools import partial

import structlog

from tagwake.indexing.access import UNCHECKED, after_check, checked_sources, with_access
from tagwake.model.base import Value, replace
from tagwake.model.entry import Entry
from tagwake.model.source import SourceKey
from tagwake.model.workload import PullAccess
from tagwake.registry.client import Registries
from tagwake.registry.errors import RegistryError
from tagwake.registry.keyring import Login
from tagwake.registry.scheduler import Priority, Urgency
from tagwake.rules.tables.tags import Arrival
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_pieces
from tagwake.topics.views import TagChange
from tagwake_indexer.leader.publisher import Publisher
from tagwake_indexer.polling.poll import LONG_THROTTLE_SECONDS
from tagwake_indexer.polling.poller import MIN_GAP_SECONDS
from tagwake_indexer.settings import IndexerSettings
from tagwake_indexer.topic_state import TopicState

TRUST_SECONDS = 300
_WAY_OUT = "give it a pull secret that can, or if the nodes hold the login, start the indexer with --nodes-hold-logins"

log = structlog.get_logger()


class _Answer(Value):
    error: RegistryError | None
    good_until: float


class _Failure(Value):
    cause: str
    is_refusal: bool  # otherwise the registry gave no answer, which takes no right away


class _Source:
    """One source's followers, and what each set of logins was last told."""

    def __init__(self, key: SourceKey) -> None:
        self.key, self.wake = key, asyncio.Event()
        self.followers: set[str] = set()
        self.answers: dict[frozenset[Login], _Answer] = {}
        self.has_new_follower = False


class AccessChecker:
    """Keeps each entry's `withheld` in step with what its own logins can read."""

    def __init__(self, publisher: Publisher, state: TopicState, settings: IndexerSettings, clock: Clock) -> None:
        """Create it before the publisher starts, so that it sees every entry."""
        self._publisher, self._state, self._clock = publisher, state, clock
        self._config, self._interval = settings.config, settings.poll_interval
        self._sources: dict[SourceKey, _Source] = {}
        self._to_start: asyncio.Queue[_Source] = asyncio.Queue()
        if self._config.own_logins:
            publisher.cache.listeners.append(self._entry_cached)

    async def start(self) -> None:
        """Withhold the sources of the entries that were published without this check, before anything is polled."""

        def withhold(old: Entry) -> Entry:
            return with_access(replace(old, observed=replace(old.observed, config=self._config)), old)

        entries = self._publisher.cache.triggers.entries if self._config.own_logins else {}
        if keys := [key for key, entry in entries.items() if entry.triggers and not entry.observed.config.own_logins]:
            await self._publisher.change_entries(keys, withhold)
            await self._state.catch_up()

    async def run(self, registries: Registries) -> None:
        with self._state.listening(self):
            async with asyncio.TaskGroup() as group:
                while True:
                    group.create_task(self._keep_checking(await self._to_start.get(), registries))

    def entry_changed(self, key: str) -> None:
        """Do nothing, since entries are taken from the leader's cache."""

    def tag_changed(self, change: TagChange) -> None:
        """Try again where a tag has moved, since a 404 may only have meant that it was not there yet."""
        if change.arrival is Arrival.MOVED:
            for source in filter(None, map(self._sources.get, (change.source, change.source.without_tag()))):
                missing = [key for key, each in source.answers.items() if each.error and each.error.cause == "missing"]
                for key in missing:
                    del source.answers[key]
                    source.wake.set()

    def _entry_cached(self, key: str, old: Entry | None, new: Entry | None) -> None:
        for name in checked_sources(old) if old else ():
            self._sources[name].followers.discard(key)
        for name in checked_sources(new) if new else ():
            if (source := self._sources.get(name)) is None:
                self._sources[name] = source = _Source(name)
                self._to_start.put_nowait(source)
            source.followers.add(key)
            if new and new.observed.withheld.get(name) == UNCHECKED:
                source.has_new_follower = True
                source.wake.set()

    async def _keep_checking(self, source: _Source, registries: Registries) -> None:
        while source.followers:
            urgency = Urgency.NEW_TRIGGER if source.has_new_follower else Urgency.ROUTINE
            source.wake.clear()
            source.has_new_follower = False
            await self._check(source, registries.with_patience(LONG_THROTTLE_SECONDS, priority=Priority(urgency)))
            await self._clock.sleep(min(MIN_GAP_SECONDS, self._interval))
            await self._clock.wait(source.wake, min(self._interval, TRUST_SECONDS))
        del self._sources[source.key]

    async def _check(self, source: _Source, registries: Registries) -> None:
        """Find out what each follower's logins are told, and publish what has changed."""
        now, keys, entries = self._clock.monotonic(), sorted(source.followers), self._publisher.cache.triggers.entries
        source.answers = {logins: answer for logins, answer in source.answers.items() if answer.good_until > now}
        failures: dict[PullAccess, _Failure | None] = {}
        async for some in in_pieces(keys):
            for access in {entries[key].observed.access for key in some if key in entries} - failures.keys():
                failures[access] = await self._failure(source, access, registries)
        await self._publisher.change_entries(keys, partial(_checked, source.key, failures))

    async def _failure(self, source: _Source, access: PullAccess, registries: Registries) -> _Failure | None:
        """Return why this access cannot read the source, or None if it can."""
        faults: list[str] = []
        error = await self._ask(source, frozenset(), [], registries)
        if error and _is_refusal(error):
            logins = await registries.pull_logins(source.key.repository, access, faults)
            error = await self._ask(source, logins, [access], registries)
        if error is None:
            return None
        if not _is_refusal(error):
            return _Failure(str(error), is_refusal=False)
        # Not the error's own words, which may name the Secret of another namespace that has the same login.
        answered = f"the registry answered {error.status}, so this workload's own logins cannot read {source.key.name}"
        or_missing = ", or it does not exist" if error.cause == "missing" else ""
        return _Failure("; ".join([answered + or_missing, *faults[:1], _WAY_OUT]), is_refusal=True)

    async def _ask(
        self, source: _Source, logins: frozenset[Login], access: list[PullAccess], registries: Registries
    ) -> RegistryError | None:
        """Return the error that these logins get, from the registry unless an earlier answer still counts."""
        if (answer := source.answers.get(logins)) is None:
            error = None
            try:
                await registries.check_access(source.key, access)
            except RegistryError as failure:
                error = failure
            except Exception:  # whatever one registry sends, the others must still be asked
                log.exception("checking a login failed", source=source.key.name)
                error = RegistryError("error", f"checking a login for {source.key.name} failed; see the indexer's log")
            seconds = min(self._interval, TRUST_SECONDS) if error else TRUST_SECONDS
            source.answers[logins] = answer = _Answer(error, self._clock.monotonic() + seconds)
        return answer.error


def _is_refusal(error: RegistryError) -> bool:
    return error.cause in ("unauthorized", "missing")


def _checked(source: SourceKey, failures: Mapping[PullAccess, _Failure | None], entry: Entry) -> Entry:
    """Return an entry after a check. One whose logins or triggers have changed meanwhile waits for the next."""
    access, withheld = entry.observed.access, entry.observed.withheld
    if access not in failures or source not in checked_sources(entry):
        return entry
    failure = failures[access]
    if failure and not failure.is_refusal and source not in withheld:
        return entry
    return entry.with_withheld(after_check(withheld, source, failure.cause if failure else None))
