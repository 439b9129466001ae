"""Health as an entry stores it, and as `GET /v1/health` answers."""

from functools import lru_cache

from pydantic import BaseModel

from tagwake.model.health import Health, HealthState
from tagwake.wire import v1


class WorkloadHealth(BaseModel):
    """The health of one workload, which holds only while its containers have these images."""

    key: str
    uid: str
    images: dict[str, str | None]
    health: v1.Health


class HealthList(BaseModel):
    """All of them."""

    workloads: list[WorkloadHealth] = []


def stored_health(health: Health) -> v1.Health:
    return v1.Health(health.state.value, health.reason, health.blames_image, health.since)


@lru_cache(maxsize=256)  # most entries have one of a few
def load_health(stored: v1.Health) -> Health:
    return Health(HealthState(stored.state), stored.reason, stored.blames_image, stored.since)
