"""For the commands that say what a reactor would do: they gather the facts that it has, and take its step."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import aclosing, nullcontext
from datetime import datetime
from typing import Self

from tagwake.kube.client import Cluster
from tagwake.lookup import look_up
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Entry, Trigger
from tagwake.model.facts import Facts
from tagwake.model.reference import try_reference
from tagwake.model.source import SourceKey
from tagwake.registry.client import Registries
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.step import Action, step
from tagwake.rules.decisions import Decision
from tagwake.rules.tables.tags import TagTable
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.status.skipped_tags import skipped_tag
from tagwake.wire.answers import WaitingTrigger
from tagwake_cli.flags import DecisionInputFlags
from tagwake_cli.inputs.indexer import known_facts, known_tags, waiting_triggers
from tagwake_cli.inputs.signatures import key_name, signatures_for
from tagwake_cli.inputs.upstreams import Upstreams
from tagwake_cli.render.terminal import warn

_ASK_THE_INDEXER = "only the indexer knows that (pass --server)"


class DecisionInputs:
    """The known tags and facts: an indexer's with `--server`, and otherwise answers to this command's own questions."""

    def __init__(self, flags: DecisionInputFlags, clock: Clock) -> None:
        self._flags, self.clock = flags, clock
        self.config, self.tags = flags.config, TagTable()
        self._listed: dict[SourceKey, set[str]] = {}
        self._waiting: dict[str, list[WaitingTrigger]] = defaultdict(list)
        self._facts = self._signed_facts = Facts(absence=_ASK_THE_INDEXER)

    @classmethod
    async def begin(cls, flags: DecisionInputFlags, clock: Clock = SYSTEM_CLOCK) -> Self:
        self = cls(flags, clock)
        if flags.server:
            # In this order, a trigger that is answered in between meets its answer.
            for trigger in await waiting_triggers(flags.server):
                self._waiting[trigger.key].append(trigger)
            known = await known_tags(flags.server)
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
        near_misses: bool = False,
        registries: Registries | None = None,
    ) -> None:
        """`registries` is for a caller that asks again and again, and so must keep its logins and its back-off."""
        flags, gated = self._flags, [entry for entry in entries if entry.is_gated]
        if flags.server:
            self._facts = await known_facts(flags.server) if gated else self._facts
            return
        client = registries or Registries(flags.registries, cluster.find if cluster else None, self.clock)
        async with nullcontext() if registries else aclosing(client):
            asked = None if flags.offline else client
            listed = self._listed if near_misses else None
            for fault in await look_up(entries, self.tags, asked, cluster, self.clock, listed):
                warn(f"warning: {fault}")
            signatures = await signatures_for(gated, self.tags, flags.signing_keys, asked) if asked else {}
        if cluster:
            upstreams = Upstreams(cluster, flags.resources, self.config, self.clock)
            await upstreams.read(gated)
            self._facts = Facts(upstreams.facts, _ASK_THE_INDEXER)
        self._signed_facts = Facts(self._facts.known | signatures, _ASK_THE_INDEXER)

    def facts(self, entry: Entry) -> Facts:
        """That this command lacks a key says nothing of the indexer's keys."""
        has_key = not self._flags.server and key_name(entry) in self._flags.signing_keys
        return self._signed_facts if has_key else self._facts

    def step(self, entry: Entry) -> Action:
        return step(self._as_indexed(entry), self.tags, NO_MEMORY, self.clock.now(), self.facts(entry))

    def first_heard(self, decision: Decision, image: str) -> datetime | None:
        """Since when its tag is known to have this image. A registry that is asked now cannot say."""
        if decision.gated and self._flags.server:
            return decision.gated.since
        if (source := decision.trigger.source) is None or not (self._flags.server or source.key.is_stream):
            return None
        named = try_reference(image)
        release = self.tags.latest(
            source.key.with_tag(named.tag) if source.policy and named and named.tag else source.key
        )
        return release.event.time if release and image.endswith(release.digest) else None

    def skipped_tag(self, entry: Entry, trigger: Trigger) -> tuple[str, str] | None:
        if trigger.source is None:
            return None
        repository = trigger.source.key
        return skipped_tag(entry, trigger, self.tags.tags_of(repository) | self._listed.get(repository, set()))

    def _as_indexed(self, entry: Entry) -> Entry:
        """The live object cannot show since when the indexer has waited for a fresh answer."""
        since = {
            trigger: waiting.since
            for waiting in self._waiting.get(entry.key, ())
            for trigger in entry.triggers
            if trigger.source
            and (waiting.uid, waiting.container) == (entry.workload.uid, trigger.label)
            and waiting.source == str(trigger.source.key)
        }
        return entry.with_since(since)
