"""Outcomes: what has happened to a workload, as history and notifications tell it."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum

from tagwake.model.base import Value
from tagwake.model.entry import WorkloadId

KEPT_FOR = timedelta(days=90)

Images = Mapping[str, str]  # the followed ones, by the container's label


class OutcomeType(StrEnum):
    """What happened. Users' programs match these."""

    UPDATED = "updated"
    HEALTHY = "healthy"
    FAILED = "failed"
    ROLLED_BACK = "rolledback"
    GATED = "gated"
    APPROVED = "approved"
    REJECTED = "rejected"
    PAUSED = "paused"
    RESUMED = "resumed"
    FROZEN = "frozen"
    UNFROZEN = "unfrozen"


class How(StrEnum):
    """How the images came to change: the last two for `rolledback`, and the others for `updated`."""

    RELEASE = "release"
    SET_BACK = "set-back"
    EDIT = "edit"  # someone else wrote them
    UNSEEN = "unseen"  # they changed and came back while nobody watched
    WAY_BACK = "way-back"  # onFailure, `reject` or `rollback`
    UNDO = "undo"


class Span(Value):
    """When images changed, where the indexer did not see it happen."""

    start: datetime | None  # the earlier images were there until then. None: any time since the outcome before
    end: datetime  # the later ones were there by then


class Outcome(Value):
    """One thing that happened to one workload. It may be written twice, and then has the same id."""

    id: str
    type: OutcomeType
    workload: WorkloadId
    time: datetime  # when the indexer saw it
    before: Images
    after: Images  # the same, unless this outcome changed them
    cause: str
    image: str | None = None  # the one that it is about: that came, failed, was left, waits or was judged
    how: str | None = None
    gate: str | None = None
    until: datetime | None = None  # when a gate opens or a freeze ends, where that is known
    fingerprint: str | None = None  # of the digest that was approved or rejected
    by: tuple[str, ...] = ()  # who ordered or approved it, where that is known
    is_verified: bool = False  # the API server has checked those names
    reason: str | None = None  # theirs
    notify: str | None = None
    group: str | None = None  # the name of the group that it happened to, as to the other members
    group_version: str | None = None  # of the group's release that it is about, or else the start of its digest
    group_digest: str | None = None  # of that release
    known_since: datetime | None = None  # the workload's history reaches back no further
    happened: Span | None = None  # only of a change of images that was seen late
    cluster: str = ""  # only of one that was read
