import pytest

from tests.support import D2
from tests.unit.rules.health.support import OLD, Court, condition, counts, on_nodes, pod

CRASH = "CrashLoopBackOff"
ROLLING, BLAMED, EXCUSED = ("rolling", False), ("failed", True), ("failed", False)
# The pod; the verdict as soon as it is heard of; the verdict at the deadline, and words of its reason.
CASES = {
    "a crash loop": (pod(CRASH, 2), BLAMED, BLAMED, "container web of pod web-1 crash-loops"),
    "one crash": (pod(CRASH, 1), ROLLING, BLAMED, "is not ready"),
    "between crashes": (pod(None, 3), BLAMED, BLAMED, "crash-loops"),
    "ready after its crashes": (pod(None, 5, ready=True), ROLLING, EXCUSED, "no pod of these images"),
    "an invalid name": (pod("InvalidImageName"), BLAMED, BLAMED, "cannot start"),
    "never to be pulled": (pod("ErrImageNeverPull"), BLAMED, BLAMED, "cannot start"),
    "a pull that fails": (pod("ErrImagePull"), ROLLING, BLAMED, "cannot pull"),
    "a pull that backs off": (pod("ImagePullBackOff"), ROLLING, BLAMED, "cannot pull"),
    "a failing probe": (pod(), ROLLING, BLAMED, "is not ready"),
    "no ConfigMap": (pod("CreateContainerConfigError"), ROLLING, EXCUSED, "lacks a ConfigMap"),
    "no volume": (pod("ContainerCreating"), ROLLING, EXCUSED, "volume"),
    "no node": (pod(node=None), ROLLING, EXCUSED, "cannot be scheduled"),
    "an old pod's crash": (pod(CRASH, 9, image=OLD), ROLLING, EXCUSED, "no pod of these images"),
    "another workload's crash": (pod(CRASH, 9, labels={"app": "db"}), ROLLING, EXCUSED, "no pod of these images"),
    "a crash on the way out": (pod(CRASH, 9, deletionTimestamp="now"), ROLLING, EXCUSED, "no pod of these images"),
    "a crash from a mirror": (pod(CRASH, 2, image=f"mirror.example/api@{D2}"), BLAMED, BLAMED, "crash-loops"),
    "a sidecar's crash": (pod(CRASH, 2, container="proxy"), EXCUSED, EXCUSED, "container proxy"),
    "an unfollowed init container's": (pod(CRASH, 2, container="migrate"), EXCUSED, EXCUSED, "container migrate"),
    "an init container that waits": (pod(container="migrate"), ROLLING, EXCUSED, "container migrate"),
    "a sidecar's first crash": (pod(CRASH, 1, container="proxy"), ROLLING, EXCUSED, "container proxy"),
    "a sidecar that cannot be pulled": (
        pod("ImagePullBackOff", container="proxy"),
        ROLLING,
        EXCUSED,
        "container proxy",
    ),
}


@pytest.mark.parametrize(("shown", "at_once", "in_the_end", "words"), CASES.values(), ids=CASES)
def test_what_a_pod_shows(shown, at_once, in_the_end, words):
    court = Court()
    court.sees(counts(2, 1, 1))
    court.hears_of(shown)
    assert court.verdict == at_once
    court.waits(600)
    assert court.verdict == in_the_end
    assert words in court.health.reason


@pytest.mark.parametrize(
    ("pods", "status", "verdict"),
    [
        (None, counts(2, 1, 1), BLAMED),
        (None, counts(1, 0, 1), EXCUSED),
        (None, counts(2, 1, 1, observedGeneration=1), EXCUSED),
        ([pod()], counts(2, 1, 1, conditions=[condition("ReplicaFailure", True, "FailedCreate")]), EXCUSED),
    ],
    ids=["pods cannot be read", "and none was made", "no controller runs", "a quota"],
)
def test_who_is_blamed_at_the_deadline(pods, status, verdict):
    court = Court(pods)
    court.sees(status)
    court.waits(600)
    assert court.verdict == verdict


def test_a_crash_that_is_heard_of_before_its_rollout_is_not_missed():
    court = Court()
    court.sees({"observedGeneration": 1})
    assert court.hears_of(pod("InvalidImageName")) == "rolling"
    court.sees(counts(2, 1, 1))
    assert court.waits(0) == "failed"


@pytest.mark.parametrize("how", ["it recovered", "it is being deleted", "its watch ended"])
def test_a_crash_that_is_over_costs_no_look(how):
    court = Court()
    court.sees({"observedGeneration": 1})
    court.hears_of(pod(CRASH, 2))
    if how == "its watch ended":
        court.trials.forget_pods("shop")
    else:
        court.hears_of(pod(None, 2, ready=True) if how == "it recovered" else pod(CRASH, 2, deletionTimestamp="now"))
    court.sees(counts(2, 1, 1))
    assert (court.waits(599), court.looks) == ("rolling", 0)


@pytest.mark.parametrize(("policy", "is_told"), [("OrderedReady", True), ("Parallel", False)])
def test_a_stateful_set_that_cannot_replace_a_broken_pod_gives_the_command(policy, is_told):
    court = Court([pod(CRASH, 9, image=OLD)], kind="StatefulSet", podManagementPolicy=policy)
    court.sees(counts(1, 0, 0))
    assert court.waits(5) == "rolling"
    assert court.health.reason.endswith("kubectl delete pod web-1 -n shop --wait=false") is is_told
    court.waits(600)
    assert court.verdict == EXCUSED


@pytest.mark.parametrize(("lost", "state"), [(["node-2"], "healthy"), ([], "failed")])
@pytest.mark.parametrize("there", [{}, {"image": OLD}, {"image": OLD, "deletionTimestamp": "now"}])
def test_a_daemon_set_does_not_wait_for_a_lost_node(lost, state, there):
    court = Court([pod(ready=True), pod(name="web-2", node="node-2", **there)], kind="DaemonSet")
    court.lost_nodes = lost
    court.sees(on_nodes(2, 1, 1))
    assert court.waits(600) == state
