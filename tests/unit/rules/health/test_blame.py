"""Whose pods count, what fails a rollout, and when that blames the image."""

import pytest

from tagwake.rules.health.stuck import pods_to_delete
from tests.support import D2, D3, R, at
from tests.unit.rules.health.support import (
    BLAMED,
    EXCUSED,
    NEW,
    OLD,
    ROLLING,
    ROLLS_BACK,
    Court,
    condition,
    counts,
    on_nodes,
    owned,
    pod,
    pods,
    stamp_of,
)

CRASH, STUCK, UNSEEN = "CrashLoopBackOff", counts(2, 1, 1), {"observedGeneration": 1}
OF_A_JOB = {"ownerReferences": [{"kind": "Job", "name": "web", "uid": "job", "controller": True}]}
OWN_LIMITS = [
    "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. ",
    'Container web exceeded its local ephemeral storage limit "1Gi". ',
    'Usage of EmptyDir volume "cache" exceeds the limit "1Gi". ',
]
NODE_PRESSURE = "The node was low on resource: memory. Container web was using 2Gi, which exceeds its request of 1Gi. "


def pull(message, reason="ErrImagePull"):
    return pod(reason, message=f'failed to pull and unpack image "{NEW}": {message}')


def uncreated(message, reason="CreateContainerConfigError"):
    return pod(reason, message=message)


# The pod; the verdict as soon as it is heard of; the verdict at the deadline, and words of its reason.
CASES = {
    "a crash loop": (pod(CRASH, 2), BLAMED, BLAMED, "container web of pod web-1 crash-loops"),
    "one crash": (pod(CRASH, 1), ROLLING, BLAMED, "is not ready"),
    "between crashes": (pod(None, 3), BLAMED, BLAMED, "crash-loops"),
    "ready after its crashes": (pod(None, 5, ready=True), BLAMED, BLAMED, "crash-loops"),
    "an invalid name": (pod("InvalidImageName"), BLAMED, BLAMED, "cannot start"),
    "never to be pulled": (pod("ErrImageNeverPull"), BLAMED, BLAMED, "cannot start"),
    "a digest that is gone": (pull(f"{NEW}: not found"), ROLLING, BLAMED, "not found"),
    "the same, on CRI-O": (pull("reading manifest: manifest unknown"), ROLLING, BLAMED, "manifest unknown"),
    "no such platform": (pull("no match for platform in manifest"), ROLLING, BLAMED, "no match for platform"),
    "a throttled pull": (pull("429 Too Many Requests"), ROLLING, EXCUSED, "429 Too Many Requests"),
    "a pull that times out": (pull("dial tcp: i/o timeout"), ROLLING, EXCUSED, "i/o timeout"),
    "a registry that fails": (pull("503 Service Unavailable", "ImagePullBackOff"), ROLLING, EXCUSED, "503"),
    "a pull without a login": (pull("401 Unauthorized"), ROLLING, EXCUSED, "401"),
    "a pull with no cause": (pod("ImagePullBackOff"), ROLLING, EXCUSED, "cannot pull"),
    "a signed URL": (pull('Get "https://r.example/b?sig=secret": EOF'), ROLLING, EXCUSED, 'r.example/b\\": EOF'),
    "root": (uncreated("container has runAsNonRoot and image will run as root"), BLAMED, BLAMED, "run as root"),
    "a user by name": (uncreated("container has runAsNonRoot and image has non-numeric user"), BLAMED, BLAMED, "user"),
    "root by its spec": (uncreated("container's runAsUser breaks non-root policy"), ROLLING, EXCUSED, "runAsUser"),
    "an unknown user": (uncreated("no users found", "CreateContainerError"), BLAMED, BLAMED, "no users found"),
    "a slow runtime": (uncreated("context deadline exceeded", "CreateContainerError"), ROLLING, EXCUSED, "deadline"),
    "a failing probe": (pod(), ROLLING, BLAMED, "is not ready"),
    "no ConfigMap": (uncreated('configmap "settings" not found'), ROLLING, EXCUSED, "settings"),
    "no volume": (pod("ContainerCreating"), ROLLING, EXCUSED, "volume"),
    "no node": (pod(node=None), ROLLING, EXCUSED, "cannot be scheduled"),
    "an old pod's crash": (pod(CRASH, 9, image=OLD), ROLLING, EXCUSED, "no pod of these images"),
    "a Job's, with the same labels": (pod(CRASH, 9, **OF_A_JOB), ROLLING, EXCUSED, "no pod of these images"),
    "a pod that nobody owns": (pod(CRASH, 9, ownerReferences=[]), ROLLING, EXCUSED, "no pod of these images"),
    "a sibling's, with the same labels": (
        pod(CRASH, 9, **owned(workload="web-2")),
        ROLLING,
        EXCUSED,
        "no pod of these images",
    ),
    "a crash on the way out": (pod(CRASH, 9, deletionTimestamp="now"), ROLLING, EXCUSED, "no pod of these images"),
    "a crash from a mirror": (
        pod(CRASH, 2, image=f"mirror.example/api@{D2}", **owned()),
        BLAMED,
        BLAMED,
        "crash-loops",
    ),
    "a crash of a rewritten image": (pod(CRASH, 2, image="injected:1", **owned()), BLAMED, BLAMED, "crash-loops"),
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
        (None, counts(2, 1, 1), EXCUSED),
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


def test_an_older_kubelets_back_off_keeps_the_cause_of_the_pull():
    court = Court()
    court.sees(STUCK)
    court.hears_of(pull("not found: not found"))
    court.hears_of(pod("ImagePullBackOff", message=f'Back-off pulling image "{NEW}"'))
    court.waits(600)
    assert court.verdict == BLAMED


@pytest.mark.parametrize(
    ("total", "crashing", "verdict"), [(9, 1, BLAMED), (10, 1, ROLLING), (200, 20, ROLLING), (200, 21, BLAMED)]
)
def test_only_more_than_a_tenth_of_the_pods_so_far_fail_a_release(total, crashing, verdict):
    court = Court(replicas=400)
    court.sees(counts(400, total, 400 - crashing))
    court.hears_of(*pods(crashing, CRASH, 2), *pods(total - crashing, first=crashing, ready=True))
    assert court.verdict == verdict
    court.waits(600)
    assert court.verdict == (EXCUSED if verdict == ROLLING else verdict)


def evicted(number, second, message):
    """`message` may be the whole status instead."""
    status = message if isinstance(message, dict) else {"phase": "Failed", "reason": "Evicted", "message": message}
    return pod(name=f"web-{number}", made=second, since=second + 2, status=status)


def evictions(court, rounds, message, *, replicas=1, are_kept=True):
    """All pods run for 2 s and are evicted, again and again. Gives the health after each round."""
    gone, states = [], []
    for each in range(rounds):
        numbers, made = range(each * replicas, (each + 1) * replicas), court.now
        court.hears_of(*gone, *(pod(name=f"web-{n}", made=made, ready=True) for n in numbers))
        court.sees(counts(replicas, replicas, replicas))
        court.waits(2)
        court.hears_of(*gone, *(ended := [evicted(n, made, message) for n in numbers]))
        court.pods = gone = [*gone, *ended] if are_kept else []
        states.append(court.sees(counts(0, 0, 0)))
    return states


@pytest.mark.parametrize("message", OWN_LIMITS)
@pytest.mark.parametrize("replicas", [1, 3])
@pytest.mark.parametrize("are_kept", [True, False], ids=["a Deployment keeps them", "a StatefulSet does not"])
def test_evictions_for_a_pods_own_limit_are_crashes_that_count_across_its_replacements(message, replicas, are_kept):
    court = Court(replicas=replicas)
    court.sees(counts(replicas + 1, 1, replicas))
    assert evictions(court, 3, message, replicas=replicas, are_kept=are_kept) == ["rolling", "rolling", "failed"]
    assert (court.verdict, message[:9] in court.health.reason) == (BLAMED, True)


def test_so_are_those_of_a_program_that_exits_with_0_when_told_to_stop():
    court = Court()
    court.sees(STUCK)
    assert (evictions(court, 3, {"phase": "Succeeded"})[-1], court.verdict) == ("failed", BLAMED)


@pytest.mark.parametrize(
    "ending",
    [
        NODE_PRESSURE,
        {"phase": "Succeeded", "conditions": [condition("DisruptionTarget", True, "TerminationByKubelet")]},
    ],
    ids=["killed", "it exits with 0"],
)
def test_evictions_by_a_nodes_pressure_are_no_crashes(ending):
    court = Court()
    court.sees(STUCK)
    assert set(evictions(court, 5, ending)) == {"soaking"}


def test_two_evictions_and_a_recovery_are_healthy():
    court = Court()
    court.sees(STUCK)
    evictions(court, 2, OWN_LIMITS[0])
    court.hears_of(*court.pods, pod(name="web-2", made=4, ready=True))
    assert (court.sees(counts(1, 1, 1)), court.waits(29), court.waits(1)) == ("soaking", "soaking", "healthy")


def test_pods_that_were_evicted_in_an_earlier_rollout_of_these_images_do_not_count():
    court = Court(
        [*(evicted(n, 2 * n - 100, OWN_LIMITS[0]) for n in range(5)), pod(name="new", ready=True)], rules=ROLLS_BACK
    )
    court.sees(STUCK)
    court.sees(counts(1, 1, 1))
    assert court.waits(30) == "healthy"


def released(old_pods, last_status, **stamp):
    """A release to three replicas, whose first pod then crash-loops."""
    court = Court(old_pods, replicas=3, rules=ROLLS_BACK, stamp=stamp_of(**stamp))
    court.templates = [OLD, *([stamp["previous"]] if "previous" in stamp else [])]
    court.sees(last_status | UNSEEN)
    court.sees(counts(4, 1, 0))
    return court


def old(count, *state, image=OLD, **more):
    return pods(count, *state, image=image, **{"first": 10, "made": -3600} | more)


FINE, DOWN, OTHER = counts(3, 3, 3), counts(3, 3, 0), f"{R}:prod@{D3}"
CONTROLS = {
    "the old pods are fine": (old(3, ready=True), FINE, {}, BLAMED),
    "they crash too": (old(3, CRASH, 6), DOWN, {}, EXCUSED),
    "they are not ready": (old(3), DOWN, {}, EXCUSED),
    "they are ready between crashes": (old(3, None, 6, ready=True, since=-1), FINE, {}, EXCUSED),
    "they crashed long ago": (old(3, None, 6, ready=True), FINE, {}, BLAMED),
    "two of three fail": ([*old(2, CRASH, 6), *old(1, first=20, ready=True)], counts(3, 3, 1), {}, EXCUSED),
    "one of three fails": ([*old(1, CRASH, 6), *old(2, first=20, ready=True)], counts(3, 3, 2), {}, BLAMED),
    "two have just been added": ([*old(2, made=-1), *old(1, first=20, ready=True)], counts(3, 3, 1), {}, BLAMED),
    "none is left, and they were down": ([], DOWN, {}, EXCUSED),
    "none is left, and they were fine": ([], FINE, {}, BLAMED),
    "they are on their way out, and were fine": (old(3, deletionTimestamp="now"), FINE, {}, BLAMED),
    "they fail on other images than would be restored": (
        old(3, CRASH, 6, image=OTHER),
        DOWN,
        {"previous": OTHER},
        BLAMED,
    ),
}


@pytest.mark.parametrize(("old_pods", "last_status", "stamp", "verdict"), CONTROLS.values(), ids=CONTROLS)
def test_the_old_pods_are_the_control(old_pods, last_status, stamp, verdict):
    court = released(old_pods, last_status, **stamp)
    court.hears_of(*old_pods, pod(CRASH, 2))
    assert court.verdict == verdict
    assert ("old pods were failing" in court.health.reason) == (verdict == EXCUSED)


def test_a_releases_own_failing_pods_are_no_excuse_after_an_apply_that_is_set_back():
    court = released([], FINE)
    court.sees(DOWN | UNSEEN, image=f"{R}:prod", generation=3)
    court.sees(DOWN | UNSEEN, image=NEW, generation=4)
    court.sees(DOWN)
    court.hears_of(pod(CRASH, 2))
    assert court.verdict == BLAMED


def test_old_pods_that_fail_only_after_the_patch_are_no_excuse():
    court = released(old(3, ready=True), FINE)
    court.waits(10)
    court.hears_of(*old(3, CRASH, 2, since=10), pod(CRASH, 2))
    assert court.verdict == BLAMED


@pytest.mark.parametrize("new_leader", [False, True])
def test_an_outage_is_told_once_and_its_end_does_not_blame_the_image(new_leader):
    court = released(old(3, CRASH, 6), DOWN)
    for restarts in range(2, 9):
        if new_leader and restarts == 5:
            court.restarts()
        court.hears_of(*(old(3, CRASH, 6) if restarts < 5 else old(3, None, 6, ready=True)), pod(CRASH, restarts))
        court.sees(counts(4, 1, 0 if restarts < 5 else 3))
        court.waits(300)
    assert (court.published, court.verdict) == (["rolling", "failed"], EXCUSED)


@pytest.mark.parametrize("is_kept", [True, False], ids=["", "with no history kept"])
def test_a_revision_that_changed_no_image_does_not_blame_it(is_kept):
    court = Court([pod(ready=True)], rules=ROLLS_BACK, stamp=stamp_of())
    court.sees(STUCK)
    court.sees(counts(1, 1, 1))
    court.sees(STUCK, template="with a wrong setting", generation=3)
    court.templates = court.templates if is_kept else court.templates[-1:]
    court.hears_of(pod(ready=True), pod(CRASH, 2, name="web-2", **owned(f"{NEW} with a wrong setting")))
    assert (court.verdict, "changed no followed image" in court.health.reason) == (EXCUSED, True)


REJECTED = {f"digest.tagwake.dev/{D2[7:47]}": f"rejected.{at(0):%Y%m%dT%H%M%S}Z"}


def gone_back(found, **workload):
    court = Court(found, kind="StatefulSet", **{"rules": ROLLS_BACK, "labels": REJECTED} | workload)
    court.templates = [NEW]
    court.sees(counts(1, 0, 0), image=OLD)
    court.waits(5)
    return court


def test_a_stateful_sets_crashed_pod_on_rejected_images_is_to_be_deleted():
    court = gone_back([pod(CRASH, 9), pod(name="web-0", ready=True), pod(CRASH, 9, name="web-2", **OF_A_JOB)])
    assert pods_to_delete(court.entry) == [("web-1", "web-1")]
    court.hears_of(pod(CRASH, 9, deletionTimestamp="now"))
    assert pods_to_delete(court.entry) == []


@pytest.mark.parametrize(
    "workload",
    [{"rules": None}, {"labels": None}, {"labels": REJECTED | {"tagwake.dev/paused": "true"}}],
    ids=["without onFailure", "on images that are not rejected", "while it is paused"],
)
def test_any_other_stuck_pod_is_left_to_a_person(workload):
    court = gone_back([pod(CRASH, 9)], **workload)
    assert (court.health.state, pods_to_delete(court.entry)) == ("rolling", [])
    assert court.health.reason.endswith("kubectl delete pod web-1 -n shop --wait=false")
    court.waits(600)
    assert court.verdict == EXCUSED


def test_a_parallel_stateful_set_has_no_stuck_pod():
    court = gone_back([pod(CRASH, 9)], podManagementPolicy="Parallel")
    assert ("pod web-1" in court.health.reason, pods_to_delete(court.entry)) == (False, [])


def test_no_pod_is_deleted_before_the_controller_has_seen_the_way_back():
    court = Court([pod(CRASH, 9)], kind="StatefulSet", rules=ROLLS_BACK, labels=REJECTED, image=OLD)
    court.templates = [NEW]
    court.sees(UNSEEN)
    court.waits(60)
    assert pods_to_delete(court.entry) == []


@pytest.mark.parametrize(("lost", "state"), [(["node-2"], "healthy"), ([], "failed")])
@pytest.mark.parametrize("there", [{}, {"image": OLD}, {"image": OLD, "deletionTimestamp": "now"}])
def test_a_daemon_set_does_not_wait_for_a_lost_node(lost, state, there):
    court = Court([pod(ready=True), pod(name="web-2", node="node-2", **there)], kind="DaemonSet")
    court.lost_nodes = lost
    court.sees(on_nodes(2, 1, 1))
    assert court.waits(700) == state
