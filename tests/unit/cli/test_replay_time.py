"""Replays on the recording's own time. The cases are cut from a real recording of a push that crashes in its soak."""

import io
import json
from datetime import datetime, timedelta

import pytest

from tagwake.model.kinds import kind_of
from tagwake.model.labels import fingerprint_of
from tagwake.model.pod import Pod
from tagwake.model.workload import read_workload
from tagwake.rules.health.progress import read_progress
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake_cli.replay.recording import read_recording
from tagwake_cli.replay.simulation import Simulation
from tagwake_cli.replay.stripping import stripped_pod, stripped_workload
from tests.support import NO_SITE, ROOT, deployment
from tests.unit.cli.test_offline import run  # noqa: F401
from tools.sandbox.objects import STAMP, images_of

TEXT = (ROOT / "tests/data/formats/v1-rollouts/timed-recording.jsonl").read_text()
LINES = [json.loads(line) for line in TEXT.splitlines()]
GOOD, BAD = (f"{line['name']}@{line['image'].partition('@')[2]}" for line in LINES if "image" in line)
STORY = ["Added", "healthy", BAD, "rolling", "soaking", "rolling", "failed", GOOD, "rolling", "soaking", "healthy"]


def first(condition):
    return next(number for number, line in enumerate(LINES) if condition(line))


CRASH = first(lambda line: '"restartCount": 2, "state": {"waiting"' in json.dumps(line))
SOAKING = first(lambda line: "CrashLoopBackOff" in json.dumps(line))  # up to here it looks well
WAY_BACK = first(lambda line: "object" in line and '"left"' in line["object"]["metadata"]["annotations"][STAMP])
STUCK = first(lambda line: line.get("object", {}).get("status", {}).get("replicas") == 2)  # the new pod is not ready


def later(line, seconds):
    return (datetime.fromisoformat(line["seen"]) + timedelta(seconds=seconds)).isoformat()


def end(line, seconds):
    return {"type": "END", "seen": later(line, seconds)}


def without_pods(lines):
    return [line for line in lines if line.get("type") != "PODS"]


def replayed(lines):
    simulation, file = Simulation(NO_SITE, SYSTEM_CLOCK), io.BufferedReader(io.BytesIO(json.dumps(lines).encode()))
    return [each for n, (_, event) in enumerate(read_recording(file, ())) for each in simulation.feed(event, n)]


def story(lines):
    words = ("delta", "health", "problem", "warning")
    return [
        next((each[word] for word in words if word in each), None) or each["images"]["web"] for each in replayed(lines)
    ]


def test_the_example_shows_the_rollback(run):  # noqa: F811
    code, out, err = run("replay", ROOT / "examples/bad-push.jsonl")
    said = [line.split("  ") for line in out.splitlines()]
    assert [each[2] for each in said] == [{BAD: "patched", GOOD: "rolled back"}.get(word, word) for word in STORY]
    assert (said[7][0], said[7][3]) == ("10:21:18", f"web={GOOD}; rejects {fingerprint_of(BAD)[:12]}")
    assert (code, f"{BAD} is rejected" in err) == (0, True)


def test_the_rollback_is_decided_and_not_copied_from_the_recording():
    *_, rollback, _ = replayed(LINES[: CRASH + 1])
    assert (rollback["images"], rollback["rollback"], rollback["rejected"]) == (
        {"web": GOOD},
        True,
        [fingerprint_of(BAD)],
    )


def test_a_recording_with_owners_and_revisions_replays_to_its_rollback():
    lines = list(
        map(json.loads, (ROOT / "tests/data/formats/v1-health/timed-recording.jsonl").read_text().splitlines())
    )
    said = [word for word in story(lines) if "@" not in word]
    assert said == ["Added", "healthy", "rolling", "failed", "rolling", "healthy"]


def test_without_the_rule_it_fails_and_stays():
    lines = json.loads(json.dumps(LINES[: CRASH + 1]).replace("onFailure: rollback", "onFailure: stay"))
    assert story(lines) == STORY[:7]
    assert "tagwake reject deploy/web" in replayed(lines)[-1]["stays"]


def test_the_closing_mark_ends_a_soak():
    assert story([*LINES[:SOAKING], end(LINES[SOAKING - 1], 9)]) == STORY[:5]
    assert story([*LINES[:SOAKING], end(LINES[SOAKING - 1], 11)]) == [*STORY[:5], "healthy"]


def never_ready():
    """The recording up to where the new pod should get ready, and a line that shows it running and not ready."""
    (new,) = LINES[CRASH]["changed"]
    status = {"containerStatuses": [{"name": "web", "state": {"running": {}}}]}
    stuck = without_pods(LINES[: STUCK + 1])
    return [*stuck, LINES[CRASH] | {"seen": stuck[-1]["seen"], "changed": [new | {"status": status}]}]


def test_the_deadline_takes_it_back_at_its_own_time():
    stuck = never_ready()
    assert story([*stuck, end(stuck[-1], 599)]) == STORY[:4]
    *_, failed, rollback, _ = replayed([*stuck, end(stuck[-1], 3600)])
    assert (failed["health"], rollback["images"], rollback["time"]) == ("failed", {"web": GOOD}, later(stuck[-1], 600))


def test_without_pods_it_fails_at_the_deadline_and_stays():
    stuck = without_pods(LINES[: STUCK + 1])
    assert story([*stuck, end(stuck[-1], 3600)]) == [*STORY[:4], "failed"]


@pytest.mark.parametrize(("seconds", "is_ours"), [(599, True), (60, False)])
def test_a_recorded_way_back_is_ours_only_if_the_deadline_was_upon_it(seconds, is_ours):
    stuck = never_ready()
    said = story([*stuck, LINES[WAY_BACK] | {"seen": later(stuck[-1], seconds)}])
    assert (GOOD in said, any("taken back in the cluster" in each for each in said)) == (is_ours, not is_ours)


def test_a_crash_that_is_recorded_before_the_status_counts():
    before = [line for line in LINES[:STUCK] if "object" not in line or images_of(line["object"]) == [GOOD]]
    lines = [*without_pods(before), LINES[CRASH] | {"seen": before[-1]["seen"]}, LINES[STUCK]]
    assert story(lines)[-3:] == ["failed", GOOD, "rolling"]


def test_a_cluster_that_never_got_the_patch_is_patched_once_and_never_fails():
    added, push = LINES[1], LINES[2]
    assert story([*LINES[:3], added | {"type": "MODIFIED", "seen": later(push, 1)}, end(push, 3600)]) == STORY[:4]


def test_the_live_logs_offsets_and_clock_do_not_make_an_event_late():
    lines = json.loads(json.dumps(LINES).replace(r"\"offset\":", r"\"offset\":9999"))
    assert lines != LINES
    assert story([line | {"seen": later(line, -20)} for line in lines]) == STORY


def test_without_times_there_is_no_health():
    lines = [{key: value for key, value in line.items() if key != "seen"} for line in without_pods(LINES[:-1])]
    assert {key for each in replayed(lines) for key in each} <= {"key", "delta", "images"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"type": "END"}, "seen"),
        ({"type": "END", "seen": "2026-01-05T10:00:00"}, "seen"),
        ({"type": "END", "seen": "9999-12-31T23:59:59Z"}, "seen"),
        ({"type": "PODS", "namespace": "shop", "changed": [1]}, "changed"),
    ],
)
def test_a_bad_line_is_reported_and_the_rest_goes_on(run, line, cause):  # noqa: F811
    code, out, _ = run("replay", f"{json.dumps(line)}\n{TEXT}".encode())
    assert (code, out.startswith(f"problem  line 1: {cause}"), "rolled back" in out) == (1, True, True)


def test_a_closing_mark_alone_is_an_empty_recording(run):  # noqa: F811
    assert run("replay", json.dumps(LINES[-1]).encode())[:2] == (1, "problem  the recording holds no events\n")


@pytest.mark.parametrize(
    ("kind", "spec", "status"),
    [
        ("Deployment", {"replicas": 0}, {}),
        ("Deployment", {"progressDeadlineSeconds": 5}, {"replicas": 2, "updatedReplicas": 1}),
        ("StatefulSet", {"updateStrategy": {"rollingUpdate": {"partition": 1}}}, {}),
        ("DaemonSet", {}, {"desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": 2}),
        ("Rollout", {}, {"phase": "Degraded", "message": "InvalidSpec"}),
        ("Service", {}, {"conditions": [{"type": "Ready", "status": "False", "reason": "RevisionFailed"}]}),
    ],
)
def test_a_stripped_workload_shows_the_same_progress(kind, spec, status):
    document = deployment("*", kind=kind) | {"status": status | {"observedGeneration": 3}}
    document["metadata"]["generation"] = 3
    document["spec"] |= spec
    kind = kind_of(document["apiVersion"], kind)
    whole = read_workload(document, kind.pod_spec)
    stripped = read_workload(stripped_workload(kind, whole), kind.pod_spec)
    assert read_progress(kind, stripped) == read_progress(kind, whole)


def test_no_message_or_other_label_is_recorded():
    status = {"message": "RolloutAborted: hunter2", "conditions": [{"type": "Ready", "message": "hunter2"}]}
    document = deployment("*", labels={"note": "hunter2"}) | {"status": status}
    kind = kind_of("apps/v1", "Deployment")
    died = {"name": "web", "state": {"terminated": {"message": "hunter2"}}}
    waits = {"name": "side", "state": {"waiting": {"reason": "ErrImagePull", "message": "hunter2: not found"}}}
    pod = {
        "metadata": {"name": "web-1", "labels": {"app": "web", "note": "hunter2"}, "annotations": {"a": "hunter2"}},
        "spec": {"containers": [{"name": "web", "env": [{"name": "A", "value": "hunter2"}]}]},
        "status": status | {"containerStatuses": [died, waits]},
    }
    kept = stripped_workload(kind, read_workload(document, kind.pod_spec)), stripped_pod(Pod(**pod))
    assert "hunter2" not in json.dumps(kept)
    assert kept[0]["status"]["message"] == "RolloutAborted"
    assert kept[1]["status"]["containerStatuses"][1]["state"]["waiting"]["message"] == ": not found"
