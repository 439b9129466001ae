"""A workload as `status` reads it: with when it was created, and when each of its images was written."""

from datetime import datetime
from functools import cache, partial
from typing import Annotated, Any

from pydantic import AliasPath, AwareDatetime, BeforeValidator, Field, create_model

from tagwake.model.workload import Container, Workload, workload_model
from tagwake.wire.ownership import MANAGED_FIELDS, WHOLE_LIST, image_times

_Times = dict[tuple[str, str], AwareDatetime]  # as `image_times` gives them


class TimedWorkload(Workload):
    """A workload whose managedFields are cut down to times as they are parsed."""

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
