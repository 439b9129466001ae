"""Watches the followers of one pushed image, and judges their rollouts as the indexer does.

`run` keeps one watch for each kind, a `Judge`, and a loop that polls Namespaces and upstreams, until it is
cancelled. `news` is set after each change. A kind that may not be listed, or is not served, is left out with a warning.
A login that is refused from the start is an error; any other failure of a watch is tried again.
"""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import aclosing, suppress

from tagwake.errors import TagwakeError, Unavailable
from tagwake.indexing.entries import entry_as_stamped
from tagwake.indexing.namespaces import in_namespace
from tagwake.judging import Judge
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.watch import Scope, Watch
from tagwake.lookup import look_up
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Entry
from tagwake.model.facts import Facts
from tagwake.model.health import HEALTHY, ROLLING, HealthState
from tagwake.model.kinds import Kind
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import Reference
from tagwake.model.rollout import NamespaceRules
from tagwake.model.source import SourceKey
from tagwake.model.workload import Workload, workload_model
from tagwake.registry.client import Registries
from tagwake.registry.settings import RegistrySettings
from tagwake.rules.health.trials import Trials
from tagwake.rules.releases.workload import is_proven
from tagwake.rules.tables.tags import TagTable
from tagwake.runtime.backoff import retrying
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together
from tagwake.status.reading.namespaces import rules_by_namespace
from tagwake.status.reading.upstreams import Upstreams
from tagwake.status.wait import awaited_triggers
from tagwake_cli.render.terminal import say_warning

_PAUSE_SECONDS = 1
_READS_PER_SECOND = 20
_ASK_SECONDS = 5


class FollowerWatch:
    """The entries of the workloads that are to get an image. Those that have it also have a health."""

    def __init__(
        self, cluster: Cluster, scopes: Sequence[Scope], config: IndexerConfig, wanted: Reference, clock: Clock
    ) -> None:
        self._cluster, self._scopes, self._config, self._wanted, self._clock = cluster, scopes, config, wanted, clock
        self.entries: dict[str, Entry] = {}
        self.news = asyncio.Event()
        self._unlisted = set(scopes)
        self._refusals: dict[Scope, ApiError] = {}
        self._refused_login: ApiError | None = None
        self._trials = Trials()
        self._judge = Judge(cluster, self._trials, clock, self._judged, self._on_right)
        self._warned_of_pods = False
        self.pushed_again: set[SourceKey] = set()
        upstreams = Upstreams(cluster, [scope.resource for scope in scopes], config, clock)
        self.rules_and_proofs = RulesAndProofs(cluster, upstreams, clock)

    async def first_lists(self, seconds: float) -> None:
        """Wait until every kind is listed or refused, and each follower on trial has had its first look."""
        try:
            async with self._clock.timeout(seconds):
                while self._unlisted - self._refusals.keys() or any(map(self._trials.awaits_first_look, self.entries)):
                    if self._refused_login:
                        raise self._refused_login
                    self.news.clear()
                    await self.news.wait()
        except TimeoutError:
            raise Unavailable(
                f"the workloads could not be listed in {seconds:.0f} s; check that the API server answers"
            ) from None
        if len(self._refusals) == len(self._scopes):
            raise self._refusals[self._scopes[0]]

    @property
    def are_recorded(self) -> bool:
        """Whether the running tagwake has recorded each healthy rollout, as it does under rollout rules."""
        healthy = (each for each in self.entries.values() if each.observed.health == HEALTHY and each.asked.rules)
        return all(map(is_proven, healthy))

    async def ask_registries(self, settings: RegistrySettings) -> None:
        """Note which tags point at the wanted digest now. One that was pushed again may not have been polled yet."""
        tags = TagTable()
        async with aclosing(Registries(settings, self._cluster.find, self._clock)) as registries:
            with suppress(TimeoutError):
                async with self._clock.timeout(_ASK_SECONDS):
                    await look_up(list(self.entries.values()), tags, registries, None, self._clock)
        self.pushed_again = {each.source for each in tags if each.digest == self._wanted.digest}

    async def run(self) -> None:
        watches = (
            Watch(self._cluster, scope, workload_model(scope.resource.pod_spec), self, self._clock)
            for scope in self._scopes
        )
        await together(self._judge.run(), self._poll_rules_and_proofs(), *(watch.run() for watch in watches))

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Workload]], *, relist: bool) -> None:
        entries = [self._follower(kind, workload) if is_present else None for is_present, workload in present]
        await self.rules_and_proofs.read(list(filter(None, entries)))
        for entry, (_, workload) in zip(entries, present, strict=True):
            if entry:
                self._see(self.rules_and_proofs.with_rules(entry), workload)
            else:
                self._forget(kind.key(workload.metadata.namespace, workload.metadata.name))
        self._judge.wake()

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        for key, entry in list(self.entries.items()):
            if entry.workload.kind.resource == scope.resource.name and key not in keys:
                self._forget(key)
        self._unlisted.discard(scope)
        self._refusals.pop(scope, None)
        self.news.set()

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        if isinstance(error, ApiError) and error.status in (403, 404) and scope in self._unlisted:
            if scope not in self._refusals:
                say_warning(f"a kind is left out: {error}")
            self._refusals[scope] = error
            self.news.set()
        elif isinstance(error, ApiError) and error.status == 401 and self._unlisted == set(self._scopes):
            self._refused_login = error
            self.news.set()
        else:
            say_warning(f"cannot watch {scope}, and will try again: {error}")

    def _follower(self, kind: Kind, workload: Workload) -> Entry | None:
        entry = entry_as_stamped(kind, workload, self._config)
        return entry if entry and awaited_triggers(entry, self._wanted) else None

    async def _poll_rules_and_proofs(self) -> None:
        while True:
            await self.rules_and_proofs.pause()
            await self.rules_and_proofs.read(list(self.entries.values()), afresh=True)
            for key, old in self.entries.items():
                if (entry := self.rules_and_proofs.with_rules(old)) is not old:
                    self.entries[key] = entry
                    self._trials.rules_changed(entry)
                    self._judge.wake()
                if entry.is_gated or old.is_gated:  # time alone may have opened a gate
                    self.news.set()

    def _see(self, entry: Entry, workload: Workload) -> None:
        """Keep a follower's new entry, and judge its rollout if it has the wanted digest."""
        old = self.entries.get(entry.key)
        if old and entry.continues_rollout_of(old):
            entry = entry.with_health(old.observed.health)
        running = {fingerprint_of(entry.image(trigger.container)) for trigger in entry.triggers}
        if fingerprint_of(f"@{self._wanted.digest}") in running:
            entry = self._trials.see(entry, workload, self._clock.now())
            if self._trials.awaits_first_look(entry.key):
                self._trials.look_at(entry.key, self._clock.now())
                # Whether one with no replicas is unproven depends on that look.
                is_unproven = entry.observed.health and entry.observed.health.state is HealthState.UNPROVEN
                entry = entry.with_health(ROLLING) if is_unproven else entry
        else:  # how its old images do is no concern
            self._trials.forget(entry.key)
        self.entries[entry.key] = entry
        self.news.set()

    def _forget(self, key: str) -> None:
        self._trials.forget(key)
        if self.entries.pop(key, None):
            self.news.set()

    async def _judged(self, judged: Sequence[Entry]) -> None:
        for entry in judged:
            if entry.key in self.entries:
                self.entries[entry.key] = self.entries[entry.key].with_health(entry.observed.health)
                self.news.set()

    def _on_right(self, resource: str, namespace: str, error: ApiError | None) -> None:
        if error and resource != "nodes" and not self._warned_of_pods:
            self._warned_of_pods = True
            say_warning(f"pods are left out, so a crash shows only at the deadline: {error}")


class RulesAndProofs:
    """The rules of the followers' Namespaces, and the proofs of their upstreams.

    They are polled and not watched, since that needs only the right to get them.
    """

    def __init__(self, cluster: Cluster, upstreams: Upstreams, clock: Clock) -> None:
        self._cluster, self._upstreams, self._clock = cluster, upstreams, clock
        self._namespaces: dict[str, NamespaceRules] = {}
        self._last_error = ""

    @property
    def facts(self) -> Facts:
        return Facts(self._upstreams.facts, "only the indexer knows that")

    def with_rules(self, entry: Entry) -> Entry:
        """Return an entry with its Namespace's rules. `read` must have been given it before."""
        return in_namespace(entry, self._namespaces[entry.workload.namespace])

    async def pause(self) -> None:
        await self._clock.sleep(self._pause_seconds())

    async def read(self, entries: Collection[Entry], *, afresh: bool = False) -> None:
        """Reads the entries' Namespaces and upstreams, and tries until it has an answer.

        Without its Namespace's soak, a rollout would be called healthy too soon.
        """
        until_answered = retrying(self._clock.sleep, TagwakeError, lambda _: self._pause_seconds(), self._warn)
        await until_answered(self._read_once, entries, afresh=afresh)

    async def _read_once(self, entries: Collection[Entry], *, afresh: bool) -> None:
        names = {entry.workload.namespace for entry in entries}
        unread = names if afresh else names - self._namespaces.keys()
        self._namespaces |= await rules_by_namespace(self._cluster, unread, None if afresh else say_warning)
        await self._upstreams.read(map(self.with_rules, entries), afresh=afresh)

    def _pause_seconds(self) -> float:
        reads = len(self._namespaces) + len(self._upstreams.proofs)
        return max(_PAUSE_SECONDS, reads / _READS_PER_SECOND)

    def _warn(self, error: TagwakeError, _attempt: int) -> None:
        if str(error) != self._last_error:
            self._last_error = str(error)
            say_warning(f"cannot read a Namespace or an upstream, and will try again: {error}")
