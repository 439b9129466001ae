"""The Jobs that tagwake makes from suspended CronJobs: to run before a release, or to verify one."""

import hashlib
import re
from collections.abc import Mapping
from datetime import datetime
from enum import Enum, StrEnum, auto

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value
from tagwake.model.kinds import BUILT_IN, kind_of
from tagwake.model.workload import Container

JOBS, CRON_JOBS = kind_of("batch/v1", "Job"), kind_of("batch/v1", "CronJob")
CRON_JOB_NAME = "[a-z0-9][a-z0-9.-]{0,51}"
_KIND = "|".join((*BUILT_IN[CRON_JOBS.resource], r"cronjobs?\.batch"))
_LONGEST_PREFIX = 42  # with the digest and the attempt, a name stays within the 63 characters of a label


class Role(StrEnum):
    """The key of the rollout rules that a Job is for."""

    BEFORE = "before"
    VERIFY = "verify"


class JobState(Enum):
    """Whether a Job has ended, and how."""

    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()


class JobOrder(Value):
    """A Job to make. Its name follows from this, so the API server refuses to make it twice."""

    namespace: str
    cron_job: str
    role: Role
    fingerprint: str
    attempt: int
    images: Mapping[Container, str] = {}  # in place of the template's

    @property
    def name(self) -> str:
        prefix = self.cron_job
        if len(prefix) > _LONGEST_PREFIX:
            prefix = f"{prefix[: _LONGEST_PREFIX - 7].rstrip('.-')}-{hashlib.sha256(prefix.encode()).hexdigest()[:6]}"
        return f"{prefix}-{self.fingerprint[:12]}-{self.attempt}"


class JobRun(Value):
    """A Job that was made."""

    namespace: str
    name: str
    fingerprint: str
    attempt: int
    created: datetime
    state: JobState = JobState.RUNNING
    ended: datetime | None = None
    cause: str = ""  # of a failure, in the Job controller's words
    expires: bool = False  # it has a TTL

    @property
    def failure(self) -> str:
        log = f"kubectl logs job/{self.name} -n {self.namespace}"
        return f"the Job {self.name} has failed ({self.cause}); for its log, run: {log}"


class CronJobRuns(Value):
    """The Jobs that one CronJob has lent its template to, the oldest first."""

    runs: tuple[JobRun, ...] = ()
    problem: str | None = None  # why no Job can be made from it


def parse_cron_job(text: str) -> str:
    """Return the name in `cronjob/NAME`."""
    if not (found := re.fullmatch(f"(?:{_KIND}) ?/ ?({CRON_JOB_NAME})", text.strip().lower())):
        raise BadInput(f"{quoted(text)} is not cronjob/NAME")
    return found[1]
