"""Health: how the rollout of a workload's followed images has gone, whoever wrote them."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from tagwake.model.base import Value


class HealthState(StrEnum):
    """A rollout's condition in one word. Users' scripts and alerts match these."""

    ROLLING = "rolling"
    SOAKING = "soaking"
    HEALTHY = "healthy"
    FAILED = "failed"
    UNPROVEN = "unproven"


class PodId(NamedTuple):
    """One pod. A StatefulSet's next pod has the same name, and another uid."""

    name: str
    uid: str


class Health(Value):
    """It holds no counts, so that it changes, and is published, only a few times in a rollout."""

    state: HealthState
    reason: str
    blames_image: bool = False  # only such a failure is rolled back
    since: datetime | None = None  # when a soak began
    holds_until: datetime | None = None  # the next release waits for this soak's verdict, until then at most
    old_pods_failed: bool = False  # before the patch, so no failure of this rollout blames the image
    blamed: tuple[str, ...] = ()  # the names of the containers that failed, where several are followed
    stuck_pods: tuple[PodId, ...] = ()  # a StatefulSet's, on rejected images, for the reactor to delete
    failed_check: str | None = None  # its name, so that a new leader takes the failure over


ROLLING = Health(HealthState.ROLLING, "not all pods run these images yet")
SOAKING = Health(HealthState.SOAKING, "all pods run these images, and the soak lasts")
HEALTHY = Health(HealthState.HEALTHY, "the rollout of these images has completed")


def on_new_images(health: Health | None) -> Health | None:
    """Return what a health becomes when the images change, before anything more is known."""
    return health if health is None or health.state is HealthState.UNPROVEN else ROLLING
