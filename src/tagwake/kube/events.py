"""Kubernetes Events, as the reactor and the commands write them."""

import hashlib
import socket
from dataclasses import dataclass
from datetime import datetime

from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import Kind
from tagwake.model.names import EVENT_CONTROLLER, EVENT_MESSAGE, EVENT_REASON
from tagwake.model.workload import Json
from tagwake.rules.deciding.event_reasons import NORMAL, EventReason
from tagwake.rules.deciding.reasons import Why

EVENTS = Kind("events.events.k8s.io", "events.k8s.io/v1", "Event")


@dataclass(frozen=True, slots=True)
class Notice:
    """An Event that is still to be written."""

    workload: WorkloadId
    reason: EventReason
    note: str
    time: datetime
    occasion: str = ""  # tells apart two happenings with the same words
    why: Why | None = None

    def as_event(self) -> Json:
        workload = self.workload
        # The name comes from the content, so the API server refuses a repeat, whichever reactor sends it.
        digest = hashlib.sha256(f"{workload.uid} {self.reason} {self.note} {self.occasion}".encode()).hexdigest()
        metadata: Json = {"name": f"{workload.name[:200].rstrip('.-')}.{digest[:16]}"}
        if self.why:
            metadata["annotations"] = {EVENT_REASON: self.why.reason.name, EVENT_MESSAGE: self.why.message[:2000]}
        return {
            "metadata": metadata,
            "regarding": {
                "apiVersion": workload.kind.api_version,
                "kind": workload.kind.name,
                "namespace": workload.namespace,
                "name": workload.name,
                "uid": workload.uid,
            },
            "type": "Normal" if self.reason in NORMAL else "Warning",
            "reason": self.reason.value,
            "note": self.note.encode()[:1024].decode(errors="ignore"),
            "action": "FollowTag",
            "eventTime": self.time.isoformat(timespec="microseconds"),
            "reportingController": EVENT_CONTROLLER,
            "reportingInstance": socket.gethostname()[:128],
        }
