"""What counts as progress, and so when a rollout that does not complete fails."""

import pytest

from tests.unit.rules.health.support import (
    BLAMED,
    EXCUSED,
    OLD,
    ROLLS_BACK,
    Court,
    condition,
    counts,
    on_nodes,
    pod,
    pods,
)

STUCK, DONE, UNSEEN = counts(2, 1, 1), counts(1, 1, 1), {"observedGeneration": 1}


@pytest.mark.parametrize(
    ("workload", "status", "seconds"),
    [
        ({}, STUCK, 600),
        ({"progressDeadlineSeconds": 90}, STUCK, 90),
        ({"progressDeadlineSeconds": 90, "rules": "deadline: 20m"}, STUCK, 1200),
        ({"kind": "StatefulSet"}, counts(1, 1, 0), 600),
        ({"kind": "DaemonSet", "rules": "deadline: 2m"}, on_nodes(3, 1, 2), 120),
    ],
)
def test_it_fails_at_its_deadline_and_no_sooner(workload, status, seconds):
    court = Court([pod()], **workload)
    court.sees(status)
    assert (court.waits(seconds - 1), court.waits(1)) == ("rolling", "failed")


@pytest.mark.parametrize("kind", ["Rollout", "Service"])
def test_a_kind_whose_controller_judges_has_no_deadline(kind):
    court = Court(kind=kind, rules="deadline: 1m")
    court.sees({"phase": "Paused"})
    assert (court.waits(86400), court.looks) == ("rolling", 0)


def test_a_slow_rollout_publishes_three_times_and_is_looked_at_once():
    court = Court(pods(10, ready=True), replicas=10)
    for updated in range(1, 11):
        for status in (counts(11, updated, 10), counts(11, updated, 11)):
            court.sees(status)
            court.waits(599)
    court.sees(counts(10, 10, 10))
    court.waits(30)
    assert (court.published, court.looks, court.trials.cases) == (["rolling", "soaking", "healthy"], 1, {})
    assert not court.trials.namespaces_needing_pods()


def test_readiness_that_comes_and_goes_is_no_progress():
    court = Court([pod()], replicas=2)
    court.sees(counts(3, 1, 3))
    for available in (2, 3, 2, 3, 2, 3):
        court.sees(counts(3, 1, available))
        court.waits(100)
    assert court.verdict == BLAMED


@pytest.mark.parametrize("sizes", [[2, 1, 2, 1, 2, 1], [2, 3, 4, 5, 6, 7]], ids=["up and down", "ever up"])
def test_a_scaler_does_not_move_the_deadline(sizes):
    court = Court([pod()], rules=ROLLS_BACK)
    court.sees(STUCK)
    for generation, replicas in enumerate(sizes, 3):
        assert court.waits(99) == "rolling"
        court.pods = [pod(), *pods(replicas - 1, first=10 * generation, made=court.now)]
        court.sees(STUCK | UNSEEN, replicas=replicas, generation=generation)
        court.sees(counts(replicas + 1, 1, 1))
        court.sees(counts(2 * replicas, replicas, replicas))
    court.waits(6)
    assert court.verdict == BLAMED


def test_a_new_annotation_does_not_move_the_deadline():
    court = Court([pod()])
    court.sees(STUCK)
    for generation in range(3, 9):
        assert court.waits(99) == "rolling"
        court.sees(STUCK | UNSEEN, generation=generation)
        court.sees(STUCK)
    court.waits(6)
    assert court.verdict == BLAMED


def test_a_replacement_is_no_progress():
    court = Court([pod()], rules=ROLLS_BACK)
    court.sees(STUCK)
    for number in range(2, 8):
        assert court.waits(99) == "rolling"
        court.sees(counts(1, 0, 1))
        court.hears_of(pod(name=f"web-{number}", made=court.now))
        court.sees(STUCK)
    court.waits(6)
    assert court.verdict == BLAMED


def test_pods_that_get_ready_after_scaling_are_progress():
    court = Court(replicas=10)
    court.sees(counts(11, 5, 10))
    court.sees(counts(22, 10, 10), replicas=20, generation=3)
    for ready in range(5, 10):
        court.waits(599)
        court.sees(counts(22, 10, 12 + ready))
    assert court.published == ["rolling"]


def test_pods_that_get_ready_while_the_old_ones_are_down_are_progress():
    court = Court(replicas=10)
    court.sees(counts(13, 5, 0))
    for ready in range(1, 5):
        court.pods = [*(pod(ready=True, name=f"web-{n}", since=500 * (n + 1)) for n in range(ready)), pod(name="last")]
        court.waits(500)
        court.sees(counts(13, 5, ready))
    assert court.published == ["rolling"]


def test_a_container_that_starts_after_a_long_pull_gets_its_whole_deadline():
    started = {"containerStatuses": [{"name": "web", "state": {"running": {"startedAt": "2025-01-01T00:08:20Z"}}}]}
    court = Court([pod(status=started)])
    court.sees(STUCK)
    assert (court.waits(1099), court.waits(1)) == ("rolling", "failed")


def test_a_way_back_is_not_failed_by_the_condition_of_the_rollout_before():
    court, stale = Court([pod()]), [condition("Progressing", False, "ProgressDeadlineExceeded")]
    court.sees(STUCK)
    assert court.waits(600) == "failed"
    court.sees(STUCK | {"conditions": stale}, image=OLD, generation=3)
    assert (court.waits(599), court.sees(DONE | {"conditions": stale})) == ("rolling", "soaking")


@pytest.mark.parametrize(("held", "freed"), [({"replicas": 0}, {"replicas": 1}), ({"paused": True}, {"paused": False})])
def test_a_trial_begins_only_once_there_can_be_pods(held, freed):
    court = Court([pod()], **held)
    court.sees({})
    assert (court.waits(86400), court.trials.cases) == ("unproven", {})
    court.sees(counts(1, 1, 0), generation=3, **freed)
    assert (court.waits(599), court.waits(1)) == ("rolling", "failed")


def test_time_at_zero_replicas_stops_the_deadline_and_does_not_reset_it():
    court = Court([pod()], rules=ROLLS_BACK)
    court.sees(STUCK)
    court.waits(400)
    court.sees({}, replicas=0, generation=3)
    assert court.waits(86400) == "unproven"
    court.pods = [pod(name="web-2", made=court.now)]
    court.sees(counts(1, 1, 0), replicas=1, generation=4)
    assert (court.waits(199), court.waits(1), court.verdict) == ("rolling", "failed", BLAMED)


def test_an_image_gets_its_whole_deadline_once_an_obstacle_is_gone():
    court = Court([pod(node=None)], rules=ROLLS_BACK)
    court.sees(STUCK)
    court.waits(3600)
    assert court.verdict == EXCUSED
    assert (court.hears_of(pod()), court.waits(599), court.waits(1)) == ("rolling", "rolling", "failed")
    assert court.health.blames_image


def test_that_also_holds_where_no_watch_tells_of_it():
    court = Court([pod(node=None)], rules=ROLLS_BACK)
    court.sees(STUCK)
    court.waits(600)
    court.pods = [pod()]
    assert (court.waits(600), court.waits(600), court.verdict) == ("rolling", "failed", BLAMED)


def test_a_rollout_that_its_controller_sees_only_after_the_deadline_gets_a_new_one():
    court = Court([pod()])
    court.sees(UNSEEN)
    assert (court.waits(600), court.sees(STUCK), court.waits(599), court.waits(1)) == (
        "failed",
        "rolling",
        "rolling",
        "failed",
    )
    assert court.verdict == BLAMED


def test_a_rollout_that_failed_at_its_deadline_can_still_become_healthy():
    court = Court([pod()])
    court.sees(STUCK)
    assert court.waits(600) == "failed"
    court.pods = [pod(ready=True, since=600)]
    assert (court.sees(DONE), court.waits(29), court.waits(1)) == ("soaking", "soaking", "healthy")


def test_a_new_leader_does_not_take_a_failure_back():
    court = Court([pod()], rules=ROLLS_BACK)
    court.sees(STUCK)
    court.waits(600)
    court.restarts()
    court.sees(STUCK)
    court.waits(3600)
    assert (court.published, court.verdict) == (["rolling", "failed"], BLAMED)
