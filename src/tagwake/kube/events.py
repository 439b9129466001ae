"""Kubernetes Events, as the reactor and the commands write them."""

import hashlib
import socket
from collections.abc import Mapping
from datetime import datetime

from tagwake.model.base import Value
from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import Kind
from tagwake.model.names import EVENT_CONTROLLER, EVENT_MESSAGE, EVENT_REASON
from tagwake.model.workload import Json
from tagwake.rules.events import NORMAL, EventReason
from tagwake.rules.reasons import Why

EVENTS = Kind("events.events.k8s.io", "events.k8s.io/v1", "Event")


class Notice(Value):
    """An Event that is still to be written."""

    workload: WorkloadId
    reason: EventReason
    note: str
    time: datetime
    occasion: str = ""  # tells apart two happenings with the same words
    why: Why | None = None
    identity: str | None = None  # in place of the words, where those may change while the happening is the same
    is_warning: bool = False  # even if its reason is among the normal ones
    annotations: Mapping[str, str] | None = None

    def as_event(self) -> Json:
        workload = self.workload
        # The name comes from the content, so the API server refuses a repeat, whichever reactor sends it.
        content = f"{workload.uid} {self.reason} {self.identity or self.note} {self.occasion}"
        digest = hashlib.sha256(content.encode()).hexdigest()
        metadata: Json = {"name": f"{workload.name[:200].rstrip('.-')}.{digest[:16]}"}
        if self.why:
            why = {EVENT_REASON: self.why.reason.name, EVENT_MESSAGE: self.why.message[:2000]}
            metadata["annotations"] = {**why, **(self.annotations or {})}
        return {
            "metadata": metadata,
            "regarding": {
                "apiVersion": workload.kind.api_version,
                "kind": workload.kind.name,
                "namespace": workload.namespace,
                "name": workload.name,
                "uid": workload.uid,
            },
            "type": "Normal" if self.reason in NORMAL and not self.is_warning else "Warning",
            "reason": self.reason.value,
            "note": self.note.encode()[:1024].decode(errors="ignore"),
            "action": "FollowTag",
            "eventTime": self.time.isoformat(timespec="microseconds"),
            "reportingController": EVENT_CONTROLLER,
            "reportingInstance": socket.gethostname()[:128],
        }
