"""Finds out who has signed each digest that a workload with `signedBy` could take, once for all its followers.

A checker lasts for one term. It counts what entries demand, and when the tracker names a repository it works out which
digests are wanted there. Each of those has one task, which searches until the wanted keys have signed and then sleeps.
A task whose digest has not been wanted for a while drops its fact, and ends. Its requests go last in the registry's
queue.
"""

import asyncio
import random
from collections import Counter
from dataclasses import dataclass, field

import structlog

from tagwake.lookup import repository_of
from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.facts import Signature
from tagwake.model.reference import digest_of
from tagwake.model.release import Release
from tagwake.model.source import SourceKey
from tagwake.model.workload import PullAccess
from tagwake.registry.client import Registries
from tagwake.registry.scheduler import Priority, Urgency
from tagwake.registry.signatures import SignatureSearch
from tagwake.rules.facts.signatures import LONG_AGO, Candidates, demands_of, pause_after, to_check
from tagwake.rules.signing.keys import fingerprints, still_signed_by
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_pieces
from tagwake_indexer.facts.tracker import FactTracker
from tagwake_indexer.leader.cache import LeaderCache, add_count
from tagwake_indexer.settings import IndexerSettings
from tagwake_indexer.topic_state import TopicState

LINGER_SECONDS = 300  # a tag and its moves come by different topics, so a digest can be unwanted for a moment
_PATIENCE_SECONDS = 45
_REPOSITORIES_AT_ONCE = 50

_Requesters = Counter[tuple[str, PullAccess]]  # by the key's name, and the logins

log = structlog.get_logger()


@dataclass(slots=True)
class _Wanted:
    """The keys whose signatures the followers want on one digest, and whose logins may be used to look."""

    release: Release
    keys: set[str] = field(default_factory=set)
    is_awaited: bool = False  # otherwise it is one of the older candidates
    requesters: list[_Requesters] = field(default_factory=list)


@dataclass(slots=True)
class _Check:
    repository: SourceKey
    digest: str
    answer: Signature | None
    wanted: _Wanted | None = None  # None while no workload could take it
    wake: asyncio.Event = field(default_factory=asyncio.Event)


class SignatureChecker:
    """Searches registries for signatures, and gives the results to the fact tracker."""

    def __init__(
        self, tracker: FactTracker, cache: LeaderCache, state: TopicState, settings: IndexerSettings, clock: Clock
    ) -> None:
        """`cache` must still be empty, so that this sees every entry."""
        self._tracker, self._tags, self._settings, self._clock = tracker, state.tags, settings, clock
        self._keys, self._fingerprints = settings.signing_keys, fingerprints(settings.signing_keys)
        self._demands: dict[SourceKey, dict[Candidates, _Requesters]] = {}  # by repository, as are the next two
        self._checks: dict[SourceKey, dict[str, _Check]] = {}
        self._dirty: set[SourceKey] = set()
        self._wake = asyncio.Event()
        cache.listeners.append(self.track)
        tracker.on_signatures_needed(self._mark_dirty)

    async def run(self, registries: Registries) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                await self._wake.wait()
                self._wake.clear()
                dirty, self._dirty = self._dirty, set()
                async for repositories in in_pieces(list(dirty), _REPOSITORIES_AT_ONCE):
                    for check in (check for repository in repositories for check in self._reconcile(repository)):
                        group.create_task(self._run_check(check, registries))

    def track(self, _key: str, old: Entry | None, new: Entry | None) -> None:
        """Search for the signatures that an entry needs, in place of those that the old one did."""
        before, after = demands_of(old), demands_of(new)
        for demand in before ^ after:
            repository, requester = demand.candidates.source.key.without_tag(), (demand.key, demand.access)
            demands = self._demands.setdefault(repository, {})
            requesters = demands.setdefault(demand.candidates, Counter())
            add_count(requesters, requester, 1 if demand in after else -1)
            if not requesters:
                del demands[demand.candidates]
            if not demands:
                del self._demands[repository]
            if repository in self._checks:  # the tracker does not name one that has lost its last follower
                self._mark_dirty(repository)

    def _mark_dirty(self, repository: SourceKey) -> None:
        self._dirty.add(repository)
        self._wake.set()

    def _reconcile(self, repository: SourceKey) -> list[_Check]:
        """Update a repository's checks to what is wanted now, and return the new ones, which still need a task."""
        by_digest, checks = self._wanted_digests(repository), self._checks.get(repository, {})
        kept = (digest_of(key.name) for key in self._tracker.signatures(repository))
        new = {
            digest: _Check(repository, digest, self._stored_answer(repository, digest))
            for digest in (*by_digest, *kept)
            if digest not in checks
        }
        if new:
            checks = self._checks[repository] = checks | new
        for digest, check in checks.items():
            if _summary(check.wanted) != _summary(by_digest.get(digest)):
                check.wake.set()
            check.wanted = by_digest.get(digest)
            if check.answer:
                self._tracker.put(repository, digest, check.answer)
        return list(new.values())

    def _wanted_digests(self, repository: SourceKey) -> dict[str, _Wanted]:
        by_digest: dict[str, _Wanted] = {}
        for candidates, requesters in self._demands.get(repository, {}).items():
            awaited, older = to_check(candidates, self._tags.table, self._tracker.facts)
            keys = {key for key, _ in requesters}
            for release in (*awaited, *older):
                wanted = by_digest.setdefault(release.digest, _Wanted(release))
                wanted.keys |= keys
                wanted.is_awaited |= release in awaited
                wanted.requesters.append(requesters)
        return by_digest

    def _stored_answer(self, repository: SourceKey, digest: str) -> Signature | None:
        """Return a digest's stored fact, without the keys that the indexer no longer has.

        What a key has signed stops counting as soon as that key is gone, and not only once the registry answers.
        """
        stored = self._tracker.facts.signature(repository, digest)
        if stored is None or stored.keys == self._fingerprints:
            return stored
        problem = "the indexer has yet to try its new keys"
        return Signature(still_signed_by(stored, self._keys), self._fingerprints, problem)

    async def _run_check(self, check: _Check, registries: Registries) -> None:
        """Search for one digest's signatures for as long as it is wanted, and then drop its fact."""
        registries = registries.with_patience(_PATIENCE_SECONDS, priority=Priority(Urgency.SIGNATURE))
        search = None
        tries = LONG_AGO if check.answer else 0  # a new leader does not hurry over what the last one has asked
        while check.wanted or await self._is_wanted_again(check):
            if check.wanted:
                signed = check.answer.signed_by if check.answer else ()
                where = repository_of(check.wanted.release)
                search = search or SignatureSearch(registries, where, check.digest, self._keys, signed)
                await self._search_until_woken(check, check.wanted, search, tries)
                tries = 0
        self._tracker.drop(check.repository, check.digest)
        del self._checks[check.repository][check.digest]
        if not self._checks[check.repository]:
            del self._checks[check.repository]

    async def _is_wanted_again(self, check: _Check) -> bool:
        """Wait a while, and return whether the digest is wanted again by then."""
        check.wake.clear()
        await self._clock.wait(check.wake, LINGER_SECONDS)
        return check.wake.is_set()

    async def _search_until_woken(self, check: _Check, wanted: _Wanted, search: SignatureSearch, tries: int) -> None:
        check.wake.clear()
        can_be_asked = self._settings.config.polls(repository_of(wanted.release))
        while check.wanted and not check.wake.is_set():
            answer = await self._search(check, check.wanted, search)
            if answer.problem and not (check.answer and check.answer.problem == answer.problem):
                image = f"{check.repository.repository}@{check.digest}"
                log.warning("cannot check a signature", image=image, cause=answer.problem)
            check.answer = answer
            self._tracker.put(check.repository, check.digest, answer)
            if can_be_asked and self._is_missing(wanted, answer):
                tries += 1
                pause = pause_after(tries, self._settings.poll_interval, is_awaited=wanted.is_awaited)
                await self._clock.wait(check.wake, pause * random.uniform(0.9, 1.1))
            else:
                await check.wake.wait()

    async def _search(self, check: _Check, wanted: _Wanted, search: SignatureSearch) -> Signature:
        so_far = Signature(check.answer.signed_by if check.answer else (), self._fingerprints)
        if not self._is_missing(wanted, so_far):
            return so_far
        if not self._settings.poll_interval:
            return replace(so_far, problem="the indexer contacts no registry, with --poll-interval 0")
        try:
            return await search.ask(
                dict.fromkeys(access for each in wanted.requesters for _, access in each), wanted.keys
            )
        except Exception:  # whatever one registry sends, the others must still be asked
            log.exception("checking a signature failed", repository=check.repository.repository)
            return replace(so_far, problem="checking it failed; see the indexer's log")

    def _is_missing(self, wanted: _Wanted, answer: Signature) -> bool:
        """Whether some wanted key that the indexer has is not among the signers."""
        return any(key in self._keys and key not in answer.signed_by for key in wanted.keys)


def _summary(wanted: _Wanted | None) -> tuple[set[str], bool] | None:
    """Return the part of what is wanted whose change calls for a new search at once."""
    return (wanted.keys, wanted.is_awaited) if wanted else None
