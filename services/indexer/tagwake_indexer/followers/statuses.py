"""Builds each workload's status from what the leader knows, by taking the reactor's step."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import takewhile

from tagwake.errors import BadInput
from tagwake.model.base import Value, replace
from tagwake.model.entry import Entry, Trigger
from tagwake.model.follower import Obstacle
from tagwake.model.health import HealthState
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import digest_of, without_digest
from tagwake.model.workload import Container, Workload
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.candidate import candidate_of, policy_of
from tagwake.rules.deciding.gated_candidates import older_releases, releases_on_offer
from tagwake.rules.deciding.members import group_of
from tagwake.rules.deciding.step import Action, Update, step
from tagwake.rules.decisions import Decision, instead
from tagwake.rules.events import ONLY_A_REACTOR_KNOWS
from tagwake.rules.gates.after import upstreams_of
from tagwake.rules.gates.holds import lacks_a_fact
from tagwake.rules.health.trials import Trials
from tagwake.rules.history.holds import outcomes_of_holds
from tagwake.rules.reasons import Reason, State, Why
from tagwake.rules.recovery.followers import containers_of
from tagwake.status.tags import Contenders, first_heard
from tagwake.status.workload import Observations, WorkloadStatus, build_status, next_image
from tagwake_indexer.topic_state import TopicState

_OBSTACLES = {reason.name: reason for reason in ONLY_A_REACTOR_KNOWS}
_PASSING = (Reason.AWAITS_PODS, Reason.PROPOSED, Reason.COMMITTED)
_COMPLETE = (HealthState.SOAKING, HealthState.HEALTHY)


class Built(Value):
    """A status, and the step that it came of."""

    status: WorkloadStatus
    action: Action
    obstacle: Obstacle | None  # the reactor's, if that still applies
    awaits_outcome: bool  # it has a new hold, whose outcome is on its way

    @property
    def is_fleeting(self) -> bool:
        """Whether it usually changes again within a moment, and is then not worth a write."""
        if isinstance(self.action, Update):
            return self.obstacle is None
        is_early = any(
            each.state is State.WAITING or each.reason in _PASSING or lacks_a_fact(each)
            for each in self.action.decisions
        )
        return is_early or self.awaits_outcome


class _Sighting(Value):
    """What the workload showed, and its cached entry does not."""

    written_at: datetime | None
    paused_images: Mapping[Container, str | None] | None


class StatusBuilder:
    """Builds statuses. `begin_round` forgets what was worked out of the tags."""

    def __init__(self, state: TopicState, trials: Trials) -> None:
        self._state, self._trials = state, trials
        self._sightings: dict[str, _Sighting] = {}
        self.begin_round()

    def begin_round(self) -> None:
        self._contenders = Contenders(self._state.tags.table)

    def see(self, new: Entry, old: Entry | None, workload: Workload) -> bool:
        """Note when a workload's images were written. Return whether that is news."""
        known, paused = self._sightings.get(new.key), new.guard_values.paused_images or None
        if known and old and new.has_images_of(old) and known.paused_images == paused:
            return False
        written = max((each.time for each in workload.writes or () if not each.subresource), default=None)
        self._sightings[new.key] = _Sighting(written, paused)
        return True

    def forget(self, key: str) -> None:
        self._sightings.pop(key, None)

    def build(self, entry: Entry, obstacle: Obstacle | None, now: datetime) -> Built:
        tags, sighting = self._state.tags.table, self._sightings.get(entry.key, _Sighting(None, None))
        if sighting.paused_images:
            entry = replace(entry, guard_values=replace(entry.guard_values, paused_images=sighting.paused_images))
        action = step(entry, tags, NO_MEMORY, now, self._state.facts.facts)
        decisions = action.decisions
        if obstacle and obstacle.reason in _OBSTACLES and isinstance(action, Update) and action.changes:
            decisions = instead(decisions, Why(_OBSTACLES[obstacle.reason], obstacle.message))
        else:
            obstacle = None
        seen = Observations(
            created_at=entry.cursor.since,
            written_at=dict.fromkeys(containers_of(entry.triggers), sighting.written_at),
            serving=self._serving(entry),
            next_seen_at=dict(self._first_heard(entry, decisions)),
            proven={each.trigger: self._proven(entry, each.trigger) for each in decisions if each.gated},
            tags=self._contenders.of(entry),
            checks=list(case.checks.records.values()) if (case := self._trials.cases.get(entry.key)) else (),
            group=group_of(entry, self._state.facts.facts),
            git=self._state.facts.facts.git(entry.key),
        )
        awaits_outcome = entry.is_gated and bool(outcomes_of_holds(entry, action.decisions, now)[1])
        return Built(self._with_namesakes(build_status(entry, decisions, seen)), action, obstacle, awaits_outcome)

    def _with_namesakes(self, status: WorkloadStatus) -> WorkloadStatus:
        """Add the earlier digests of a version that was pushed again, so that no command takes it for the last one."""
        namesakes = {
            f"{without_digest(image)}@{digest_of(move.image)}": version
            for trigger in status.triggers
            for image in trigger.images
            if trigger.source and trigger.source.policy and (version := status.version_of(image))
            for move in self._state.facts.facts.moves(trigger.source.key.with_tag(version))
        }
        return replace(status, versions={**namesakes, **status.versions}) if namesakes else status

    def _serving(self, entry: Entry) -> Mapping[Container, Sequence[str]]:
        """Return what the ready pods run, once a rollout has ended. Before, it would cost a write for each pod."""
        if entry.observed.health and entry.observed.health.state in _COMPLETE:
            return {container: [image] for container, image in entry.observed.images.items() if image}
        case = self._trials.cases.get(entry.key)
        return case.serving if case and case.trial.has_failed else {}

    def _first_heard(self, entry: Entry, decisions: Sequence[Decision]) -> Iterator[tuple[Trigger, datetime]]:
        for each in decisions:
            if (image := next_image(entry, each)) and (time := first_heard(each, image, self._state.tags.table)):
                yield each.trigger, time

    def _proven(self, entry: Entry, trigger: Trigger) -> list[str]:
        """Return the releases before the last ten that all its upstreams have proven, back to the one that it runs."""
        tags, facts, source = self._state.tags.table, self._state.facts.facts, trigger.source
        proofs = [set(proof.proven if (proof := facts.proof(key)) else ()) for key in upstreams_of(entry)]
        running = fingerprint_of(entry.image(trigger.container))
        with suppress(BadInput):
            if source and proofs:
                policy = policy_of(entry, trigger)
                last = releases_on_offer(source, policy, entry.rules_or_default, tags, facts)
                older = older_releases(source, policy, tags, facts, set.intersection(*proofs) | {running})
                images = (candidate_of(source, each, tags).image for each in (*last, *older))
                return list(takewhile(lambda image: fingerprint_of(image) != running, images))[len(last) :]
        return []
