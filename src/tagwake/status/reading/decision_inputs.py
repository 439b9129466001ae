"""Gathers the tags and facts that a reactor has, so that a command can take the reactor's step."""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import aclosing, nullcontext, suppress
from datetime import datetime
from typing import Self

from tagwake.errors import BadInput
from tagwake.kube.client import Cluster
from tagwake.lookup import look_up, signature_of
from tagwake.model.base import Value
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Entry
from tagwake.model.facts import NO_FACTS, Fact, FactKey, Facts
from tagwake.model.git import GitReport
from tagwake.model.kinds import Resource
from tagwake.model.release import Release
from tagwake.model.source import SourceKey
from tagwake.model.workload import PullAccess
from tagwake.registry.client import Registries
from tagwake.registry.settings import RegistrySettings
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.candidate import policy_of
from tagwake.rules.deciding.gated_candidates import candidates
from tagwake.rules.deciding.step import Action, step
from tagwake.rules.decisions import Decision
from tagwake.rules.gates import signature
from tagwake.rules.signing.keys import Keys
from tagwake.rules.tables.tags import TagTable
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.status.reading import OnWarning
from tagwake.status.reading.indexer import IndexerClient
from tagwake.status.reading.upstreams import Upstreams
from tagwake.status.tags import Contenders, first_heard
from tagwake.wire.answers import WaitingTrigger

_ASK_THE_INDEXER = "only the indexer knows that (pass --server)"


class InputSettings(Value):
    """Where to learn of tags, and of the facts that gates need."""

    indexer: IndexerClient | None  # if there is one, nothing else is asked
    config: IndexerConfig
    resources: Sequence[Resource]
    registries: Callable[[], RegistrySettings]  # called only where they are needed, since it may raise
    signing_keys: Keys
    offline: bool = False


class DecisionInputs:
    """The tags and facts that `step` needs: an indexer's, or else what registries and the cluster answer now."""

    def __init__(self, settings: InputSettings, on_warning: OnWarning, clock: Clock = SYSTEM_CLOCK) -> None:
        self._settings, self._on_warning, self.clock = settings, on_warning, clock
        self.config, self.tags = settings.config, TagTable()
        self._listed: dict[SourceKey, set[str]] = {}
        self._contenders = Contenders(self.tags, self._listed)
        self._waiting: dict[str, list[WaitingTrigger]] = defaultdict(list)
        self._facts = self._signed_facts = Facts(absence=_ASK_THE_INDEXER)

    @classmethod
    async def load(cls, settings: InputSettings, on_warning: OnWarning, clock: Clock = SYSTEM_CLOCK) -> Self:
        """Start with the indexer's tags and stream map, if there is an indexer."""
        self = cls(settings, on_warning, clock)
        if indexer := settings.indexer:
            # In this order, a trigger that is answered in between meets its answer.
            for trigger in await indexer.waiting_triggers():
                self._waiting[trigger.key].append(trigger)
            known = await indexer.known_tags()
            self.config = IndexerConfig(self.config.stream_map or known.stream_map)
            for event in known.images:
                # The route gives no offsets. Each event is its tag's newest, so it wins a tie with the stamp's.
                self.tags.observe(event, event.time or clock.now(), sys.maxsize)
            for problem in known.problems:
                self.tags.report(problem)
            for arrivals in known.arrivals:
                self.tags.note_arrivals(arrivals.key, arrivals)
        return self

    async def look_up(
        self,
        entries: Sequence[Entry],
        cluster: Cluster | None,
        *,
        registries: Registries | None = None,
    ) -> None:
        """Read the tags, proofs and signatures that these entries need.

        A caller that asks again and again passes its own `registries`, to keep their logins and their back-off.
        """
        settings, gated = self._settings, [entry for entry in entries if entry.is_gated]
        if settings.indexer:
            self._facts = await settings.indexer.facts() if gated else self._facts
            return
        client = registries or Registries(settings.registries(), cluster.find if cluster else None, self.clock)
        async with nullcontext() if registries else aclosing(client):
            asked = None if settings.offline else client
            for fault in await look_up(entries, self.tags, asked, cluster, self.clock, self._listed):
                self._on_warning(fault)
            signatures = await _read_signatures(gated, self.tags, settings.signing_keys, asked) if asked else {}
        if cluster:
            upstreams = Upstreams(cluster, settings.resources, self.config, self.clock)
            await upstreams.read(gated)
            self._facts = Facts(upstreams.facts, _ASK_THE_INDEXER)
        self._signed_facts = Facts(self._facts.known | signatures, _ASK_THE_INDEXER)

    def facts(self, entry: Entry) -> Facts:
        """Return the facts for one entry.

        Signatures count only if we have its key, since our lack of one says nothing of the indexer's keys.
        """
        has_key = not self._settings.indexer and _key_name(entry) in self._settings.signing_keys
        return self._signed_facts if has_key else self._facts

    def put_git_report(self, key: str, report: GitReport) -> None:
        for facts in (self._facts, self._signed_facts):
            facts.put(FactKey.git(key), report)

    def step(self, entry: Entry) -> Action:
        return step(self._as_indexed(entry), self.tags, NO_MEMORY, self.clock.now(), self.facts(entry))

    def first_heard(self, decision: Decision, image: str) -> datetime | None:
        """Return since when the trigger's tag has had this image. Only an indexer or an ImageStream can say."""
        source = decision.trigger.source
        if self._settings.indexer or (source and source.key.is_stream and not decision.gated):
            return first_heard(decision, image, self.tags)
        return None

    def tags_of(self, entry: Entry) -> dict[SourceKey, set[str]]:
        return self._contenders.of(entry)

    def _as_indexed(self, entry: Entry) -> Entry:
        """Add what the live object cannot show: since when the indexer has waited, and what it withholds."""
        found = {
            trigger: waiting
            for waiting in self._waiting.get(entry.key, ())
            for trigger in entry.triggers
            if trigger.source
            and (waiting.uid, waiting.container) == (entry.workload.uid, trigger.label)
            and waiting.source == str(trigger.source.key)
        }
        since = {trigger: each.since for trigger, each in found.items() if each.since}
        withheld = {SourceKey.parse(each.source): each.withheld for each in found.values() if each.withheld is not None}
        return entry.with_since(since).with_withheld(withheld)


async def _read_signatures(
    entries: Iterable[Entry], tags: TagTable, keys: Keys, registries: Registries
) -> dict[FactKey, Fact]:
    """Ask registries who has signed the releases on offer to these entries, where their key is among `keys`."""
    releases: dict[FactKey, Release] = {}
    access: dict[FactKey, list[PullAccess]] = defaultdict(list)
    wanted: dict[FactKey, set[str]] = defaultdict(set)
    for entry in entries:
        if (name := _key_name(entry)) and name in keys and not entry.observed.ignored:
            for release in _releases_on_offer(entry, tags):
                fact = FactKey.signature(release.source, release.digest)
                releases[fact] = release
                access[fact].append(entry.observed.access)
                wanted[fact].add(name)
    asked = (signature_of(each, access[fact], keys, registries, wanted[fact]) for fact, each in releases.items())
    return dict(zip(releases, await asyncio.gather(*asked), strict=True))


def _key_name(entry: Entry) -> str:
    return signature.KEY.of(entry.asked.rules)


def _releases_on_offer(entry: Entry, tags: TagTable) -> Iterator[Release]:
    for trigger in entry.triggers:
        with suppress(BadInput):
            yield from (each.release for each in candidates(entry, trigger, policy_of(entry, trigger), tags, NO_FACTS))
