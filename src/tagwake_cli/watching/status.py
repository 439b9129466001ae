"""Keeps the rows of `status` up to date, for `--watch`.

Workloads, the reactor's Events and Namespaces are mirrored by watches, and so are the pods of each namespace while a
rollout there is unfinished. `run` makes the rows again after each change, and every two seconds for what time alone
changes. Tags and facts cannot be watched. They are asked for at once when a workload's images or
rules change, and otherwise in rounds, which run beside the rest so that a slow registry holds up nothing else.
A failure before the first rows is an error. A later one is a warning, and is tried again until `run` is cancelled.
"""

import asyncio
import os
import signal
import stat
import sys
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import aclosing, suppress
from typing import Any, NamedTuple, TypeVar

from tagwake.errors import TagwakeError, Unavailable
from tagwake.indexing.entries import entry_as_stamped
from tagwake.indexing.namespaces import in_namespace
from tagwake.judging import PodWatches
from tagwake.kube.client import Cluster
from tagwake.kube.watch import Scope
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Entry
from tagwake.model.kinds import Kind, Resource
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.model.workload import Object, Workload
from tagwake.registry.client import Registries
from tagwake.rules.health.one_look import needs_a_look
from tagwake.rules.health.progress import read_progress
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together, until_first
from tagwake.status.reading.decision_inputs import DecisionInputs
from tagwake.status.reading.events import OWN_EVENTS, Event, by_uid
from tagwake.status.reading.namespaces import rules_by_namespace
from tagwake.status.reading.rollouts import Rollout, RolloutReader
from tagwake.status.reading.statuses import status_of, timed_model
from tagwake.status.reading.workloads import Found, check_kinds
from tagwake.wire.answers import WorkloadHealth
from tagwake_cli.flags import DecisionInputFlags
from tagwake_cli.render.rows import Filter, rows_of
from tagwake_cli.render.status import Changes
from tagwake_cli.render.terminal import say_warning, warn
from tagwake_cli.watching.mirror import Mirror, is_refusal

INDEXER_ROUND_SECONDS = 5
REGISTRY_ROUND_SECONDS = 30
_TICK_SECONDS = 2
_REST_SECONDS = 0.5
_REST_FOR_WORK = 4  # so that a large cluster takes at most a fifth of a core

T = TypeVar("T")
O = TypeVar("O", bound=Object)  # noqa: E741


class _Answer(NamedTuple):
    entry: Entry  # as it was when its tags were asked for
    inputs: DecisionInputs

    def holds_for(self, entry: Entry) -> bool:
        """Whether the entry still has the same images and rules. An older answer would call a new image stale."""
        return self.entry.has_images_of(entry) and self.entry.asked == entry.asked


class _Seen(NamedTuple):
    found: Found
    judged: WorkloadHealth | None
    rollout: Rollout

    @property
    def is_unfinished(self) -> bool:
        """Whether its pods can still change its row."""
        entry = self.rollout.entry
        progress = read_progress(entry.workload.kind, self.found.live)
        is_soaking = entry.observed.health is not None and entry.observed.health.since is not None
        return needs_a_look(entry, progress) or (is_soaking and progress.may_have_pods)


class _PodChanges:
    """Handles the pod watches. It keeps no pod, and only says in which namespace some have changed."""

    def __init__(self, on_change: Callable[[str], None], on_failure: Callable[[Scope, TagwakeError], None]) -> None:
        self._on_change, self._on_failure = on_change, on_failure
        self._listed: set[str] = set()
        self._refused: set[str] = set()

    def allowed(self, namespaces: set[str]) -> set[str]:
        """Return those of the wanted namespaces whose first list was not refused, and forget all others."""
        self._listed &= namespaces
        self._refused &= namespaces
        return namespaces - self._refused

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Object]], *, relist: bool) -> None:
        for _, pod in present:
            self._on_change(pod.metadata.namespace)

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        self._listed.add(scope.namespace)
        self._on_change(scope.namespace)

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        if is_refusal(error) and scope.namespace not in self._listed:
            self._refused.add(scope.namespace)  # the look warns of that
        else:
            self._on_failure(scope, error)


class StatusWatch:
    """One run of `status --watch`. The scopes are of one namespace, or all."""

    def __init__(
        self,
        cluster: Cluster,
        flags: DecisionInputFlags,
        config: IndexerConfig,
        scopes: Sequence[Scope],
        chosen: Filter,
        clock: Clock,
    ) -> None:
        self._cluster, self._flags, self._config, self._chosen, self._clock = cluster, flags, config, chosen, clock
        self._namespace = scopes[0].namespace
        self._registries = Registries(flags.registries, cluster.find, clock)
        self._news = asyncio.Event()
        self._warned: set[str] = set()
        self._is_cut_off = False
        self._answers: dict[str, _Answer] = {}
        self._rules: dict[str, NamespaceRules] = {}
        self._warned_namespaces: set[str] = set()
        self._judged: dict[str, WorkloadHealth] = {}
        self._rollout_reader, self._seen = RolloutReader(cluster, clock, self._warn_once), dict[str, _Seen]()
        self._pod_changes = _PodChanges(self._pods_changed, self._watch_failed)
        self._pods = PodWatches(cluster, clock, lambda _: self._pod_changes, Object)
        self._changed_namespaces: set[str] = set()  # the namespaces whose pods have changed since the last rows
        self._scopes = scopes
        self._workloads = [self._mirror(each, timed_model(each.resource.pod_spec), self._found) for each in scopes]
        self._events = self._mirror(Scope(Resource("events"), self._namespace, fields=OWN_EVENTS), Event, _whole)
        self._namespaces: Mirror[Object, None] = self._mirror(
            Scope(Resource("namespaces"), name=self._namespace), Object, self._rules_changed
        )

    async def aclose(self) -> None:
        async with aclosing(self._registries):
            await asyncio.gather(self._pods.close(), *(each.close() for each in self._mirrors))

    async def start(self, changes: Changes) -> None:
        """Shows the first rows."""
        await together(*(each.first_list() for each in self._mirrors))
        refusals = [each.refusal for each in self._workloads if each.refusal]
        check_kinds(refusals, len(self._scopes), say_warning, self._scopes[0].labels)
        if self._events.refusal:
            say_warning(f"Events are left out: {self._events.refusal}")
        await self._show(changes)

    async def run(self, changes: Changes) -> None:
        await together(self._follow(changes), self._ask_in_rounds())

    @property
    def _mirrors(self) -> list[Mirror[Any, Any]]:
        return [*self._workloads, self._events, self._namespaces]

    def _mirror(self, scope: Scope, model: type[O], keep: Callable[[Kind, O], T | None]) -> Mirror[O, T]:
        return Mirror(self._cluster, scope, model, keep, self._news.set, self._watch_failed, self._clock)

    def _found(self, kind: Kind, live: Workload) -> Found | None:
        entry = entry_as_stamped(kind, live, self._config)
        return Found(entry, live) if entry and self._chosen.has_image(entry) else None

    def _rules_changed(self, _: Kind, namespace: Object) -> None:
        """Drop a changed Namespace's rules, so that they are read again by a get, which more people may do."""
        if self._rules.pop(namespace.metadata.name, None) is not None:
            self._news.set()

    def _watch_failed(self, scope: Scope, error: TagwakeError) -> None:
        if not isinstance(error, Unavailable):
            self._warn_once(f"cannot watch {scope}, and will try again: {error}")
        elif not self._is_cut_off:
            self._is_cut_off = True
            say_warning(f"nothing is shown until the API server answers again: {error}")

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            say_warning(f"{text}")

    async def _follow(self, changes: Changes) -> None:
        while True:
            await self._clock.wait(self._news, _TICK_SECONDS)
            began = time.process_time()
            try:
                if self._is_cut_off:
                    await self._cluster.call("GET", "/api")
                    self._is_cut_off = False
                    warn("The API server answers again.")
                await self._show(changes)
            except TagwakeError as error:
                if not self._is_cut_off:
                    self._warn_once(f"the rows may be out of date: {error}")
                await self._clock.sleep(_TICK_SECONDS)
            await asyncio.sleep(max(_REST_SECONDS, (time.process_time() - began) * _REST_FOR_WORK))

    async def _ask_in_rounds(self) -> None:
        has_failed = False
        while True:
            await self._clock.sleep(INDEXER_ROUND_SECONDS if self._flags.server else REGISTRY_ROUND_SECONDS)
            self._changed_namespaces.update(self._pods.namespaces)  # a node may have been lost
            if self._namespaces.refusal:
                self._rules.clear()
            before = dict(self._answers)
            try:
                answers = await self._ask([each.entry for each in before.values()])
            except TagwakeError as error:
                has_failed = True
                self._warn_once(f"the rows may be out of date: {error}")
                continue
            self._answers |= {key: each for key, each in answers.items() if self._answers.get(key) is before[key]}
            self._news.set()
            if has_failed:
                has_failed = False
                self._warned.clear()
                warn("The rows are up to date again.")

    async def _ask(self, entries: Sequence[Entry]) -> dict[str, _Answer]:
        inputs = await DecisionInputs.load(self._flags.input_settings, say_warning, self._clock)
        await inputs.look_up(entries, self._cluster, registries=self._registries)
        return {entry.key: _Answer(entry, inputs) for entry in entries}

    async def _show(self, changes: Changes) -> None:
        has_news = self._news.is_set()
        self._news.clear()
        await together(*(each.first_list() for each in self._mirrors))  # a watch that has died must not go unnoticed
        found = await self._with_rules([each for mirror in self._workloads for each in mirror.kept.values()])
        if has_news and (indexer := self._flags.indexer):
            self._judged = await indexer.health(self._namespace)
        shown = changes.keys
        wanted = [
            (rollout, live)
            for rollout, (entry, live) in zip(await self._rollouts(found), found, strict=True)
            if self._chosen.may_match(rollout.entry) or entry.key in shown
        ]
        answers = await self._answers_for([rollout.entry for rollout, _ in wanted])
        events, rows = by_uid(self._events.kept.values()), []
        for rollout, live in wanted:
            entry = rollout.entry
            inputs = answers[entry.key].inputs
            rows += rows_of(status_of(rollout, live, inputs, events[entry.workload.uid], image=self._chosen.image))
            for warning in entry.asked.warnings:
                self._warn_once(f"{entry.workload.namespace} {entry.workload.short}: {warning}")
        changes.show(rows, list(map(self._chosen.matches, rows)), self._clock.now())

    async def _with_rules(self, found: list[Found]) -> list[Found]:
        """Return the workloads in order, each with its Namespace's rules."""
        names = {entry.workload.namespace for entry, _ in found}
        rules = {name: self._rules[name] for name in names & self._rules.keys()}
        if unread := names - rules.keys():
            self._rules |= dict.fromkeys(unread, NO_NAMESPACE_RULES)  # so that a change during the read is noticed
            try:
                on_warning = None if unread <= self._warned_namespaces else say_warning
                rules |= await rules_by_namespace(self._cluster, unread, on_warning)
            finally:
                self._rules = {name: rules[name] for name in rules.keys() & self._rules.keys()}
            self._warned_namespaces = names
        found.sort(key=lambda each: (each.entry.workload.namespace, each.entry.key))
        return [Found(in_namespace(entry, rules[entry.workload.namespace]), live) for entry, live in found]

    async def _rollouts(self, found: Sequence[Found]) -> list[Rollout]:
        """Return each rollout. It looks again only where a workload or a pod has changed, or a timer has run out."""
        now, changed, self._changed_namespaces = self._clock.now(), self._changed_namespaces, set()

        def is_current(each: Found) -> bool:
            seen = self._seen.get(each.entry.key)
            if seen is None or (seen.found, seen.judged) != (each, self._judged.get(each.entry.key)):
                return False
            is_due = seen.rollout.until is not None and seen.rollout.until <= now
            return not (is_due or (seen.is_unfinished and each.entry.workload.namespace in changed))

        stale = [each for each in found if not is_current(each)]
        for each, rollout in zip(stale, await self._rollout_reader.rollouts(stale, self._judged), strict=True):
            self._seen[each.entry.key] = _Seen(each, self._judged.get(each.entry.key), rollout)
        self._seen = {entry.key: self._seen[entry.key] for entry, _ in found}
        unfinished = {each.found.entry.workload.namespace for each in self._seen.values() if each.is_unfinished}
        await self._pods.watch_only(self._pod_changes.allowed(unfinished))
        return [each.rollout for each in self._seen.values()]

    def _pods_changed(self, namespace: str) -> None:
        self._changed_namespaces.add(namespace)
        self._news.set()

    async def _answers_for(self, entries: Sequence[Entry]) -> dict[str, _Answer]:
        """Return each entry's tags and facts, and ask for those that are missing or stale."""
        unasked = [each for each in entries if not ((old := self._answers.get(each.key)) and old.holds_for(each))]
        fresh = await self._ask(unasked) if unasked else {}
        self._answers = {each.key: fresh.get(each.key) or self._answers[each.key] for each in entries}
        return self._answers


def _whole(_: Kind, thing: O) -> O:
    return thing


async def until_interrupted(printing: Coroutine[Any, Any, None]) -> None:
    """Run a job that prints for ever, until Ctrl-C or until its reader goes, as under `| head`.

    Either end is a quiet one. Nothing can be printed afterwards.
    """
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, ended.set)
    # Linux calls a pipe readable once its reader has gone. A write would show that only at the next change.
    if sys.platform == "linux" and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode):
        loop.add_reader(sys.stdout.fileno(), ended.set)
    with suppress(BrokenPipeError):
        await until_first(ended.wait(), printing)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush would fail aloud
