"""Puts all that has been read of a workload together as its status."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache, partial
from typing import Annotated, Any

from pydantic import AliasPath, AwareDatetime, BeforeValidator, Field, create_model

from tagwake.model.entry import Entry
from tagwake.model.workload import Container, Workload, workload_model
from tagwake.rules.decisions import Decision
from tagwake.rules.recovery.followers import containers_of, following
from tagwake.status.reading.decision_inputs import DecisionInputs
from tagwake.status.reading.events import Event, times_held, with_events
from tagwake.status.reading.rollouts import Rollout
from tagwake.status.workload import Observations, WorkloadStatus, build_status, next_image
from tagwake.wire.ownership import MANAGED_FIELDS, WHOLE_LIST, image_times

_Times = dict[tuple[str, str], AwareDatetime]  # as `image_times` gives them


class TimedWorkload(Workload):
    """A workload, with when it was created and when its images were written.

    Its managedFields are cut down to times as they are parsed, since a watch keeps every workload.
    """

    created: AwareDatetime | None = Field(default=None, validation_alias=AliasPath("metadata", "creationTimestamp"))
    written: _Times = Field(default={})

    def written_at(self, container: Container) -> datetime | None:
        """Return the time of the last write by a manager of this image, which may have been to another field."""
        of_its_list = self.written.get((container.group, WHOLE_LIST))
        return self.written.get((container.group, container.name or WHOLE_LIST), of_its_list)


@cache
def timed_model(pod_spec: str) -> type[Workload]:
    """Return the `TimedWorkload` for a kind that keeps its pod spec at this path."""
    times = Annotated[_Times, BeforeValidator(partial(image_times, pod_spec))]
    written: Any = Field(default={}, validation_alias=MANAGED_FIELDS)
    model: type[Workload] = create_model(
        "TimedWorkload", __base__=(workload_model(pod_spec), TimedWorkload), written=(times, written)
    )
    return model


def status_of(
    rollout: Rollout,
    live: Workload,
    inputs: DecisionInputs,
    events: Sequence[Event],
    *,
    image: str | None = None,
) -> WorkloadStatus:
    """Take the reactor's step for a workload, and build its status.

    With `image`, the status has only the triggers that follow it. All of them are still decided together.
    """
    entry = rollout.entry
    decisions = with_events(inputs.step(entry).decisions, events)
    if image is not None:
        decisions = [each for each in decisions if each.trigger in following(entry, image)]
    timed = live if isinstance(live, TimedWorkload) else TimedWorkload(metadata=live.metadata)
    seen = Observations(
        created_at=timed.created,
        written_at={each: timed.written_at(each) for each in containers_of(entry.triggers)},
        serving=rollout.serving,
        next_seen_at={each.trigger: time for each in decisions if (time := _next_seen_at(entry, each, inputs, events))},
        tags=inputs.tags_of(entry),
    )
    return build_status(entry, decisions, seen)


def _next_seen_at(entry: Entry, decision: Decision, inputs: DecisionInputs, events: Sequence[Event]) -> datetime | None:
    """Return when a trigger's next image was first seen, by its tag or by the reactor's Events."""
    if not (image := next_image(entry, decision)):
        return None
    times = (inputs.first_heard(decision, image), *times_held(decision.trigger, image, events))
    return min(filter(None, times), default=None)
