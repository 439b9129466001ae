import pytest

from tests.unit.rules.health.support import condition, counts, on_nodes, progress_of, shown

TIMED_OUT = [condition("Progressing", False, "ProgressDeadlineExceeded")]
SUCCEEDED = [condition("Progressing", True, "NewReplicaSetAvailable"), condition("Available", True)]
ON_DELETE = {"type": "OnDelete"}


def partition(number):
    return {"rollingUpdate": {"partition": number}}


def knative(ready, revision=None, **more):
    conditions = [condition("Ready", ready), condition("ConfigurationsReady", ready if revision is None else revision)]
    return shown({"conditions": conditions, **more}, "Service")


def argo(phase, generation="2", **more):
    return shown(counts(1, 1, 1) | {"phase": phase, "observedGeneration": generation, **more}, "Rollout")


CASES = {
    "all updated and available": (shown(counts(3, 3, 3), replicas=3), "complete"),
    "no status yet": (shown({"observedGeneration": 0}), "under way"),
    "the counts are of the last generation": (shown(counts(1, 1, 1, observedGeneration=1)), "under way"),
    "an old pod is left": (shown(counts(4, 3, 4), replicas=3), "under way"),
    "a new pod is not available": (shown(counts(3, 3, 2), replicas=3), "under way"),
    "a stale failure": (shown(counts(2, 1, 1, conditions=TIMED_OUT)), "under way"),
    "a stale failure, and all is done": (shown(counts(1, 1, 1, conditions=TIMED_OUT)), "complete"),
    "a stale success": (shown(counts(1, 0, 1, conditions=SUCCEEDED)), "under way"),
    "no replicas": (shown(counts(0, 0, 0, conditions=SUCCEEDED), replicas=0), "unproven"),
    "paused": (shown(counts(1, 0, 1), paused=True), "unproven"),
    "a CronJob": (shown({}, "CronJob"), "unproven"),
    "a StatefulSet that is done": (shown(counts(2, 2, 2), "StatefulSet", replicas=2), "complete"),
    "a reverted StatefulSet with its broken pod": (
        shown(counts(2, 1, 1, currentRevision="a", updateRevision="a"), "StatefulSet", replicas=2),
        "under way",
    ),
    "a partition of zero": (shown(counts(1, 1, 1), "StatefulSet", updateStrategy=partition(0)), "complete"),
    "a partition that covers all": (shown(counts(1, 0, 1), "StatefulSet", updateStrategy=partition(1)), "unproven"),
    "a StatefulSet on delete": (shown(counts(1, 0, 1), "StatefulSet", updateStrategy=ON_DELETE), "unproven"),
    "a DaemonSet that is done": (shown(on_nodes(3, 3, 3), "DaemonSet"), "complete"),
    "a DaemonSet with old pods": (shown(on_nodes(3, 1, 3), "DaemonSet"), "under way"),
    "a DaemonSet with no node": (shown({}, "DaemonSet"), "unproven"),
    "a DaemonSet that is not seen yet": (shown({"observedGeneration": 1}, "DaemonSet"), "under way"),
    "a DaemonSet on delete": (shown(on_nodes(3, 0, 3), "DaemonSet", updateStrategy=ON_DELETE), "unproven"),
    "Argo: healthy": (argo("Healthy"), "complete"),
    "Argo: healthy before": (argo("Healthy", "1"), "under way"),
    "Argo: healthy, with its counts behind": (argo("Healthy", updatedReplicas=0), "under way"),
    "Argo: healthy, with old pods kept for a while": (argo("Healthy", replicas=2), "complete"),
    "Argo: degraded by a quota": (
        argo("Degraded", conditions=[condition("ReplicaFailure", True, "FailedCreate")]),
        "failed, not by the image",
    ),
    "Argo: at a canary's pause": (argo("Paused"), "under way"),
    "Argo: degraded": (argo("Degraded", message="RolloutAborted"), "failed"),
    "Argo: degraded before": (argo("Degraded", "1"), "under way"),
    "Argo: invalid": (argo("Degraded", message="InvalidSpec: no such service"), "failed, not by the image"),
    "Knative: ready": (knative(True), "complete"),
    "Knative: ready before": (knative(True, observedGeneration=1), "under way"),
    "Knative: unknown": (knative("Unknown"), "under way"),
    "Knative: not ready": (knative(False), "failed"),
    "Knative: not ready before": (knative(False, observedGeneration=1), "under way"),
    "Knative: only its route fails": (knative(False, revision=True), "failed, not by the image"),
    "Knative: its route fails while the revision is on its way": (knative(False, revision="Unknown"), "under way"),
    "a status of another shape": (shown({"replicas": "many"}, "Rollout"), "under way"),
}


@pytest.mark.parametrize(("document", "expected"), CASES.values(), ids=CASES)
def test_what_a_status_says(document, expected):
    progress = progress_of(document)
    said = {
        "complete": progress.is_complete,
        "unproven": progress.unproven,
        "failed": progress.failure and not progress.obstacle,
        "failed, not by the image": progress.failure and progress.obstacle,
    }
    assert ([word for word, holds in said.items() if holds] or ["under way"]) == [expected]
