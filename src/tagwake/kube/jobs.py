"""Makes Jobs from CronJobs' templates, and reads what came of them."""

import copy
from datetime import timedelta

import jsonpointer
from pydantic import AliasPath, AwareDatetime, Field

from tagwake.errors import quoted
from tagwake.kube.client import Cluster
from tagwake.kube.lists import parse
from tagwake.model.job import JOBS, JobOrder, JobRun, JobState, Role
from tagwake.model.names import JOB_DIGEST_LABEL, JOB_ROLE_LABEL, JOB_SOURCE_LABEL
from tagwake.model.status import Condition
from tagwake.model.workload import Json, Object

KEPT_FOR = timedelta(days=7)
_TTL = "ttlSecondsAfterFinished"
_ENDS = {"Complete": JobState.SUCCEEDED, "Failed": JobState.FAILED}


class CronJob(Object):
    """A CronJob, with the whole of its template."""

    is_suspended: bool | None = Field(default=None, validation_alias=AliasPath("spec", "suspend"))
    template: Json = Field(default={}, validation_alias=AliasPath("spec", "jobTemplate"))


class Job(Object):
    """A Job with tagwake's labels."""

    created: AwareDatetime | None = Field(default=None, validation_alias=AliasPath("metadata", "creationTimestamp"))
    ttl: int | None = Field(default=None, validation_alias=AliasPath("spec", _TTL))
    conditions: list[Condition] = Field(default=[], validation_alias=AliasPath("status", "conditions"))

    @property
    def origin(self) -> tuple[str, str]:
        """The name of its CronJob, and its role."""
        labels = self.metadata.labels or {}
        return labels.get(JOB_SOURCE_LABEL, ""), labels.get(JOB_ROLE_LABEL, "")

    @property
    def run(self) -> JobRun:
        meta, attempt = self.metadata, self.metadata.name.rpartition("-")[2]
        assert self.created  # only a bookmark has none
        end = next((each for each in self.conditions if each.type in _ENDS and each.status == "True"), None)
        return JobRun(
            meta.namespace,
            meta.name,
            (meta.labels or {}).get(JOB_DIGEST_LABEL, ""),
            int(attempt) if attempt.isdecimal() else 0,
            self.created,
            _ENDS[end.type] if end else JobState.RUNNING,
            end.last_transition_time if end else None,
            quoted(end.reason or "", 60)[1:-1] if end else "",
            self.ttl is not None,
        )


def job_from(cron_job: CronJob, order: JobOrder) -> Json:
    """Return the Job for an order.

    It has no owner, since the CronJob's controller would prune it and the CronJob's deletion would take it. A Job
    that runs before a release has no TTL either, until its success is on record.
    """
    template = copy.deepcopy(cron_job.template)
    given, spec = template.get("metadata") or {}, template["spec"]
    own = {JOB_ROLE_LABEL: order.role, JOB_SOURCE_LABEL: order.cron_job, JOB_DIGEST_LABEL: order.fingerprint}
    metadata = {
        "name": order.name,
        "labels": (given.get("labels") or {}) | own,
        "annotations": given.get("annotations"),
    }
    spec[_TTL] = int(KEPT_FOR.total_seconds()) if order.role is Role.VERIFY else None
    job = {"apiVersion": JOBS.api_version, "kind": JOBS.name, "metadata": metadata, "spec": spec}
    for container, image in order.images.items():
        jsonpointer.set_pointer(job, container.image_pointer(JOBS.pod_spec), image)
    return job


async def create_job(cluster: Cluster, cron_job: CronJob, order: JobOrder) -> Job:
    path = JOBS.path(order.namespace)
    return parse(Job, await cluster.create(path, job_from(cron_job, order)), path)


async def let_expire(cluster: Cluster, run: JobRun) -> None:
    await cluster.merge(JOBS.path(run.namespace, run.name), {"spec": {_TTL: int(KEPT_FOR.total_seconds())}})
