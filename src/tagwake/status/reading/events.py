"""Reads the Kubernetes Events that tagwake has left on a workload, for `explain` to list."""

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.lists import pages
from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import Kind
from tagwake.model.names import EVENT_CONTROLLER
from tagwake.model.workload import Object
from tagwake.status.reading import OnWarning

_EVENTS = Kind("events", "v1", "Event")  # the core API's view, which the `view` role may read


class Event(Object):
    """One Event."""

    event_time: str | None = None
    reason: str = ""
    message: str = ""


async def events_of(cluster: Cluster, workload: WorkloadId, on_warning: OnWarning) -> list[Event]:
    """Return a workload's Events, the oldest first."""
    found: list[Event] = []
    query = {"fieldSelector": f"reportingComponent={EVENT_CONTROLLER},involvedObject.uid={workload.uid}"}
    try:
        async for page, _ in pages(cluster, _EVENTS.path(workload.namespace or "default"), Event, query):
            found += page
    except ApiError as error:
        on_warning(f"Events are left out: {error}")
    return sorted(found, key=lambda each: each.event_time or "")
