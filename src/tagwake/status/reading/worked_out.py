"""Works statuses out as `plan` does, where no running tagwake keeps a Follower: by one look, and the reactor's step."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tagwake.indexing.entries import entry_as_stamped
from tagwake.kube.client import Cluster
from tagwake.model.entry import Entry
from tagwake.model.reference import Reference
from tagwake.model.workload import Workload
from tagwake.registry.client import Registries
from tagwake.rules.deciding.members import group_of
from tagwake.rules.recovery.followers import containers_of
from tagwake.runtime.clock import Clock
from tagwake.status.reading import OnWarning
from tagwake.status.reading.decision_inputs import DecisionInputs, InputSettings
from tagwake.status.reading.rollouts import Rollout, RolloutReader
from tagwake.status.reading.timed import TimedWorkload
from tagwake.status.reading.upstreams import Upstreams
from tagwake.status.reading.workloads import Found, with_namespace_rules
from tagwake.status.wait import status_after_push
from tagwake.status.workload import Observations, WorkloadStatus, build_status, next_image

INDEXER_ROUND_SECONDS = 5
REGISTRY_ROUND_SECONDS = 30


class _Answer(NamedTuple):
    entry: Entry  # as it was when its tags were asked for
    inputs: DecisionInputs
    time: float


class Estimator:
    """Works statuses out, once or again and again. It asks for a workload's tags again only after a while."""

    def __init__(
        self, cluster: Cluster, settings: InputSettings, rollouts: RolloutReader, on_warning: OnWarning, clock: Clock
    ) -> None:
        self._cluster, self._settings, self._rollouts = cluster, settings, rollouts
        self._on_warning, self._clock = on_warning, clock
        self._config = None if settings.indexer else settings.config
        self._upstreams = Upstreams(cluster, settings.resources, settings.config, clock)
        self._registries: Registries | None = None  # kept for their logins and their back-off
        self._answers: dict[str, _Answer] = {}

    async def aclose(self) -> None:
        if self._registries:
            await self._registries.aclose()

    async def statuses(
        self,
        found: Sequence[Found],
        namespace: str,
        wants: Callable[[Entry], object],
        wants_judged: Callable[[Entry], object],
        pushed: Reference | None,
    ) -> list[tuple[Entry, WorkloadStatus]]:
        """Return the entries that are wanted, each with its status."""
        found = [each for each in await self._as_mapped(found) if wants(each.entry)]
        found = await with_namespace_rules(self._cluster, found, self._on_warning)
        indexer = self._settings.indexer
        rollouts = await self._rollouts.rollouts(found, await indexer.health(namespace) if indexer else {})
        wanted = [(each, live) for each, (_, live) in zip(rollouts, found, strict=True) if wants_judged(each.entry)]
        entries = [each.entry for each, _ in wanted]
        if pushed:
            await self._upstreams.read(entries, afresh=True)
            now, proofs = self._clock.now(), self._upstreams.facts
            return [(each, status_after_push(each, pushed, now, proofs)) for each in entries]
        await self._ask(entries)
        return [(each.entry, status_of(each, live, self._answers[each.entry.key].inputs)) for each, live in wanted]

    async def _as_mapped(self, found: Sequence[Found]) -> Sequence[Found]:
        """Return the entries under the indexer's stream map, if that is another."""
        config = self._config = self._config or (await DecisionInputs.load(self._settings, self._on_warning)).config
        if config == self._settings.config:
            return found
        return [Found(entry_as_stamped(entry.workload.kind, live, config) or entry, live) for entry, live in found]

    async def _ask(self, entries: Sequence[Entry]) -> None:
        settings, now = self._settings, self._clock.monotonic()
        oldest = now - (INDEXER_ROUND_SECONDS if settings.indexer else REGISTRY_ROUND_SECONDS)

        def is_answered(entry: Entry) -> bool:
            old = self._answers.get(entry.key)  # one from before a change would call a new image stale
            return bool(old and old.time > oldest and old.entry.has_images_of(entry) and old.entry.asked == entry.asked)

        if unasked := [each for each in entries if not is_answered(each)]:
            if not (settings.indexer or self._registries):
                self._registries = Registries(settings.registries(), self._cluster.find, self._clock)
            inputs = await DecisionInputs.load(settings, self._on_warning, self._clock)
            await inputs.look_up(unasked, self._cluster, registries=self._registries)
            self._answers |= {each.key: _Answer(each, inputs, now) for each in unasked}
        self._answers = {each.key: self._answers[each.key] for each in entries}


def status_of(rollout: Rollout, live: Workload, inputs: DecisionInputs) -> WorkloadStatus:
    """Take the reactor's step for a workload, and build its status."""
    assert isinstance(live, TimedWorkload)
    entry = rollout.entry
    decisions = inputs.step(entry).decisions
    coming = ((each, image) for each in decisions if (image := next_image(entry, each)))
    seen = Observations(
        group=group_of(entry, inputs.facts(entry)),
        git=inputs.facts(entry).git(entry.key),
        created_at=live.created,
        written_at={each: live.written_at(each) for each in containers_of(entry.triggers)},
        serving=rollout.serving,
        next_seen_at={each.trigger: time for each, image in coming if (time := inputs.first_heard(each, image))},
        tags=inputs.tags_of(entry),
    )
    return build_status(entry, decisions, seen)
