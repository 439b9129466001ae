"""When a workload's images were written, by its managedFields. Only `status` pays for reading those.

They are cut down to times as they are parsed, since a watch keeps every workload. managed.py has them whole.
"""

from datetime import datetime
from functools import cache, partial
from typing import Annotated, Any

from pydantic import AliasPath, AwareDatetime, BeforeValidator, Field, create_model

from tagwake.delivery.ownership import MANAGED_FIELDS, WHOLE_LIST, image_times
from tagwake.model.workload import Container, Workload, workload_model

_Times = dict[tuple[str, str], AwareDatetime]  # as `image_times` gives them


class TimedWorkload(Workload):
    """A workload with its times."""

    created: AwareDatetime | None = Field(default=None, validation_alias=AliasPath("metadata", "creationTimestamp"))
    written: _Times = Field(default={})

    def written_at(self, container: Container) -> datetime | None:
        """The last write by a manager of its image. That may have been to another field, so the image is no newer."""
        of_its_list = self.written.get((container.group, WHOLE_LIST))
        return self.written.get((container.group, container.name or WHOLE_LIST), of_its_list)


@cache
def timed_model(pod_spec: str) -> type[Workload]:
    times = Annotated[_Times, BeforeValidator(partial(image_times, pod_spec))]
    written: Any = Field(default={}, validation_alias=MANAGED_FIELDS)
    model: type[Workload] = create_model(
        "TimedWorkload", __base__=(workload_model(pod_spec), TimedWorkload), written=(times, written)
    )
    return model
