"""The stand-in kubelet's statuses, against what a real kubelet reported."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from tools.sandbox.pod_status import changed, evicted, status_at, stopped, timeline
from tools.sandbox.sequences import CASES, Behaviour, recorded, steps_of

START = datetime(2026, 1, 1, tzinfo=UTC)
STEPS = {case["name"]: case["steps"] for case in json.loads(CASES.read_bytes())["cases"]}
READY, CRASH_LOOPING = steps_of(Behaviour.READY), steps_of(Behaviour.CRASH_LOOPING)
SIDECAR = {"restartPolicy": "Always"}


def container(name, **more):
    return {"name": name, "image": "R:prod@sha256:…", **more}


def pod(*inits, main=None, **spec):
    """It has the names that the recorded messages have."""
    metadata = {"name": "nonroot-578d867468-lrrrd", "namespace": "d", "uid": "427ec198-97ca-418a-b1f4-a684c4badfd8"}
    return {"metadata": metadata, "spec": {"initContainers": inits, "containers": [main or container("app")], **spec}}


def time(seconds):
    return f"{START + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def of(status, name="app"):
    return next(each for each in status["initContainerStatuses"] + status["containerStatuses"] if each["name"] == name)


def condition(status, name):
    return next((each["status"], each["lastTransitionTime"]) for each in status["conditions"] if each["type"] == name)


def states(status):
    statuses = status["initContainerStatuses"] + status["containerStatuses"]
    return [details.get("reason", state) for each in statuses for state, details in each["state"].items()]


def as_recorded(status):
    ((state, details),) = status["state"].items()
    step = {"state": state, "restartCount": status["restartCount"], "ready": status["ready"]}
    step |= {key: details[key] for key in ("reason", "exitCode", "message") if key in details}
    if step.get("reason") == "CrashLoopBackOff":  # its message was not recorded
        assert re.fullmatch(r"back-off \w+ restarting failed container=app pod=\S+", step.pop("message"))
    return step | ({"last": status["lastState"]["terminated"]["reason"]} if status["lastState"] else {})


@pytest.mark.parametrize("speed", [1, 1000])
@pytest.mark.parametrize("name", STEPS)
def test_a_case_comes_out_step_for_step(name, speed):
    document, sequences = pod(), {"app": recorded(name, speed), "main": READY}
    if "followed" in name:
        document = pod(container("app", **(SIDECAR if "sidecar" in name else {})), main=container("main"))
    for step in STEPS[name]:
        status = status_at(document, sequences, START, step["t"] / speed)
        assert {"t": step["t"], **as_recorded(of(status))} == step
        assert condition(status, "Ready")[0] == str(step["ready"])


def test_an_unknown_case_is_refused_with_the_known_names():
    with pytest.raises(ValueError, match="never becomes ready"):
        recorded("never ready")


def test_a_ready_pod_is_reported_once():
    document = pod(container("setup"), container("proxy", **SIDECAR))
    (report,) = timeline(document, dict.fromkeys(("setup", "proxy", "app"), READY), START)
    assert (report.at, report.status["phase"], condition(report.status, "Ready")) == (0, "Running", ("True", time(0)))


def test_a_crash_loop_reaches_its_third_crash_quickly():
    final = timeline(pod(), {"app": CRASH_LOOPING}, START)[-1]
    assert (final.at < 0.4, states(final.status), of(final.status)["restartCount"]) == (True, ["CrashLoopBackOff"], 2)


def test_init_containers_start_in_order_and_a_sidecar_keeps_running():
    document = pod(container("first"), container("proxy", **SIDECAR), container("second"))
    slow = steps_of(Behaviour.SLOW, 10)
    reports = timeline(document, {"first": slow, "proxy": READY, "second": slow, "app": READY}, START)
    assert [(at, status["phase"], states(status)) for at, status in reports] == [
        (0, "Pending", ["running", "PodInitializing", "PodInitializing", "PodInitializing"]),
        (10, "Pending", ["Completed", "running", "running", "PodInitializing"]),
        (20, "Running", ["Completed", "running", "Completed", "running"]),
    ]
    assert [condition(status, "Initialized") for _, status in reports[1:]] == [("False", time(0)), ("True", time(20))]


def test_nothing_starts_behind_an_init_container_that_crashes():
    reports = timeline(pod(container("setup")), {"setup": steps_of(Behaviour.EXITS_AT_ONCE), "app": READY}, START)
    assert {(status["phase"], states(status)[1]) for _, status in reports} == {("Pending", "PodInitializing")}


def test_a_sidecar_that_crashes_later_leaves_the_pod_initialized_and_not_ready():
    sequences = {"proxy": steps_of(Behaviour.CRASHES_LATER, 5), "app": READY}
    status = status_at(pod(container("proxy", **SIDECAR)), sequences, START, 60)
    assert states(status) == ["CrashLoopBackOff", "running"]
    assert (condition(status, "Initialized"), condition(status, "Ready")) == (("True", time(0)), ("False", time(5)))


def test_a_condition_keeps_its_time_until_its_status_changes():
    sequences = {"app": recorded("exits after 20 s, with a probe")}
    seen = [condition(status_at(pod(), sequences, START, at), "Ready") for at in (2.6, 20, 26.1, 30, 63.4)]
    assert seen == [("False", time(0)), ("True", time(2)), ("False", time(23)), ("True", time(26)), ("False", time(47))]


def test_each_run_has_its_own_times():
    sequences = {"app": recorded("exits after 20 s, with a probe")}
    running, crashed, waiting = (of(status_at(pod(), sequences, START, at)) for at in (30, 48, 55))
    first, second = (
        {"terminated": {"reason": "Error", "exitCode": 1, "startedAt": time(start), "finishedAt": time(end)}}
        for start, end in ((2, 23), (26, 47))
    )
    assert (running["state"], running["lastState"]) == ({"running": {"startedAt": time(26)}}, first)
    assert (crashed["state"], crashed["lastState"]) == (second, first)
    assert waiting["lastState"] == second


@pytest.mark.parametrize("first", Behaviour)
def test_no_change_of_behaviour_rewrites_the_past_or_lowers_a_restart_count(first):
    before = {"app": steps_of(first)}
    past = timeline(pod(), before, START)
    for second in Behaviour:
        for count, report in enumerate(past, 1):
            reports = timeline(pod(), changed(pod(), before, report.at + 1e-6, {"app": steps_of(second)}), START)
            restarts = [of(status)["restartCount"] for _, status in reports]
            assert (reports[:count], restarts) == (past[:count], sorted(restarts))


def test_restart_counts_add_up():
    sequences = {"app": CRASH_LOOPING}
    for at, steps in ((10, READY), (20, CRASH_LOOPING)):
        sequences = changed(pod(), sequences, at, {"app": steps})
    assert [of(status_at(pod(), sequences, START, at))["restartCount"] for at in (5, 15, 25)] == [2, 3, 5]


def test_a_container_that_becomes_ready_has_not_restarted():
    sequences = changed(pod(), {"app": steps_of(Behaviour.NEVER_READY)}, 10, {"app": READY})
    status = of(status_at(pod(), sequences, START, 10))
    assert (status["ready"], status["restartCount"], status["state"]) == (True, 0, {"running": {"startedAt": time(0)}})


def test_a_completed_init_container_does_not_run_again():
    sequences = {"setup": READY, "app": READY}
    assert changed(pod(container("setup")), sequences, 10, {"setup": CRASH_LOOPING}) == sequences


def test_a_pod_that_is_never_restarted_fails_at_its_first_crash():
    status = status_at(pod(restartPolicy="Never"), {"app": CRASH_LOOPING}, START, 60)
    assert (status["phase"], states(status), of(status)["restartCount"]) == ("Failed", ["Error"], 0)


def test_a_throttled_pull_names_the_pods_own_image():
    document = pod(main=container("app", image="host:5000/shop/web:prod@sha256:abc"))
    waiting = of(status_at(document, {"app": steps_of(Behaviour.PULL_THROTTLED)}, START, 60))["state"]["waiting"]
    assert waiting["message"].startswith(
        'Back-off pulling image "host:5000/shop/web:prod@sha256:abc": ErrImagePull: failed to pull and unpack image '
        '"host:5000/shop/web@sha256:abc": failed to copy: httpReadSeeker: failed open: unexpected status code '
        "https://host:5000/v2/shop/web/manifests/sha256:abc: 429 Too Many Requests"
    )


@pytest.mark.parametrize(("killed", "phase", "code"), [((), "Succeeded", 0), (("app",), "Failed", 137)])
def test_a_stopped_pod_says_how_its_container_ended(killed, phase, code):
    status = stopped(pod(), status_at(pod(), {"app": READY}, START, 0), START + timedelta(seconds=9), killed)
    ended = of(status)["state"]["terminated"]
    assert (ended["exitCode"], ended["startedAt"], ended["finishedAt"]) == (code, time(0), time(9))
    assert (status["phase"], condition(status, "Ready")) == (phase, ("False", time(9)))


def test_a_pod_over_its_disk_limit_is_evicted_and_is_no_disruption_target():
    document = pod(main=container("app", resources={"limits": {"ephemeral-storage": "10Mi"}}))
    _, (at, status) = timeline(document, {"app": steps_of(Behaviour.EVICTED, 2)}, START)
    assert (at, status["phase"], status["reason"]) == (2, "Failed", "Evicted")
    assert status["message"] == "Pod ephemeral local storage usage exceeds the total limit of containers 10Mi. "
    assert "DisruptionTarget" not in {each["type"] for each in status["conditions"]}


def test_node_pressure_makes_a_pod_a_disruption_target():
    status = evicted(pod(), status_at(pod(), {"app": READY}, START, 0), START, for_node_pressure=True)
    assert status["message"].startswith("The node was low on resource: ")
    assert (status["phase"], condition(status, "DisruptionTarget")) == ("Failed", ("True", time(0)))
