"""When a workload's images were written, by its managedFields. Only `status` pays for reading those."""

import json
from datetime import datetime
from functools import cache, partial
from typing import Annotated, Any

from pydantic import AliasPath, AwareDatetime, BeforeValidator, Field, create_model

from tagwake.model.workload import Container, Workload, workload_model

_ALL = "*"  # a list that is owned as a whole, as in a custom resource without a schema for it
_Times = dict[tuple[str, str], AwareDatetime]  # by the list and the name


class Dated(Workload):
    """A workload with its times."""

    created: AwareDatetime | None = Field(default=None, validation_alias=AliasPath("metadata", "creationTimestamp"))
    written: _Times = Field(default={})

    def written_at(self, container: Container) -> datetime | None:
        """The last write by a manager of its image. That may have been to another field, so the image is no newer."""
        return self.written.get((container.group, container.name or _ALL)) or self.written.get((container.group, _ALL))


@cache
def dated_model(pod_spec: str) -> type[Workload]:
    times = Annotated[_Times, BeforeValidator(partial(_times_of_images, pod_spec))]
    written: Any = Field(default={}, validation_alias=AliasPath("metadata", "managedFields"))
    model: type[Workload] = create_model("Dated", __base__=(workload_model(pod_spec), Dated), written=(times, written))
    return model


def _times_of_images(pod_spec: str, managers: list[dict[str, Any]] | None) -> dict[tuple[str, str], datetime]:
    times: dict[tuple[str, str], datetime] = {}
    for manager in sorted((each for each in managers or () if each.get("time")), key=lambda each: each["time"]):
        fields, time = manager.get("fieldsV1") or {}, datetime.fromisoformat(manager["time"])
        for part in pod_spec.split("."):
            fields = fields.get(f"f:{part}", {})
        for group in ("initContainers", "containers", "volumes"):
            if (items := fields.get(f"f:{group}")) == {}:
                times[group, _ALL] = time
            for key, owned in (items or {}).items():
                is_owner = "f:reference" in owned.get("f:image", ()) if group == "volumes" else "f:image" in owned
                if is_owner and key.startswith("k:"):
                    times[group, str(json.loads(key[2:]).get("name"))] = time
    return times
