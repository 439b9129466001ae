"""What a command that writes leaves behind: the name of the cluster in its output, and an Event."""

from tagwake.errors import TagwakeError
from tagwake.kube.client import Cluster
from tagwake.kube.events import EVENTS, Notice
from tagwake.model.entry import WorkloadId
from tagwake.rules.events import EventReason
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake_cli.render.terminal import say_warning


class Trail:
    """One command's. A change stands without its Event, so a failure to write those is only told, and once."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._has_warned = cluster, False
        self.where = f"context {cluster.context}" if cluster.context else "this pod's cluster"

    async def leave_event(self, about: WorkloadId, reason: EventReason, note: str) -> None:
        now = SYSTEM_CLOCK.now()
        event = Notice(about, reason, note, now, now.isoformat()).as_event()
        try:
            await self._cluster.create(EVENTS.path(about.namespace or "default"), event)
        except TagwakeError as error:
            if not self._has_warned:
                self._has_warned = True
                say_warning(f"the change is made, but it has no Event: {error}")
