"""Checks: what `verify` asks of a release beyond readiness, and what has come of that."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import Enum, StrEnum, auto

from tagwake.model.base import Value

ALERTS = "alerts"
JOB_PREFIX = "cronjob/"
CHECK_NAME = "[a-z][a-z0-9._-]{0,62}"
DEFAULT_INTERVAL = timedelta(seconds=30)


class Query(Value):
    """One of the operator's checks: PromQL, and the bounds of its value."""

    text: str
    below: float | None = None
    above: float | None = None
    interval: timedelta = DEFAULT_INTERVAL


class Checks(Value):
    """What an installation can ask Prometheus."""

    has_prometheus: bool = False
    queries: Mapping[str, Query] = {}
    alerts_interval: timedelta = DEFAULT_INTERVAL


class PromQuery(Value):
    """A question for Prometheus, about now or about an earlier time."""

    text: str
    time: datetime | None = None


class Sample(Value):
    """One series of Prometheus's answer."""

    labels: Mapping[str, str]
    value: float


class Result(Enum):
    """What one reading says of a release."""

    GOOD = auto()
    BAD = auto()
    PENDING = auto()
    INCONCLUSIVE = auto()


class Reading(Value):
    """One run of a check."""

    result: Result
    value: str  # in a few words
    detail: str = ""  # completes "the check NAME has failed:", or "is inconclusive:"
    was_bad_before: bool = False  # so it is no evidence against the image


class CheckState(StrEnum):
    """What a check's readings say together. Users' scripts match these."""

    RUNNING = "running"
    PASSING = "passing"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
