import pytest

from tests.unit.rules.health.support import NEW, OLD, Court, condition, counts, on_nodes, pod

STUCK, DONE = counts(2, 1, 1), counts(1, 1, 1)
CRASHING, READY = pod("CrashLoopBackOff", 2), pod(ready=True)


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


def test_a_slow_rollout_publishes_twice_and_is_never_looked_at():
    court = Court(replicas=10)
    for updated in range(1, 11):
        for status in (counts(11, updated, 10), counts(11, updated, 11)):
            court.sees(status)
            court.waits(599)
    court.sees(counts(10, 10, 10))
    assert (court.published, court.looks, court.trials.cases) == (["rolling", "healthy"], 0, {})
    assert not court.trials.namespaces_needing_pods()


def test_readiness_that_comes_and_goes_is_no_progress():
    court = Court([pod()], replicas=2)
    court.sees(counts(3, 1, 3))
    for available in (2, 3, 2, 3, 2, 3):
        court.sees(counts(3, 1, available))
        court.waits(100)
    assert court.verdict == ("failed", True)


@pytest.mark.parametrize(("replicas", "status"), [(20, counts(22, 5, 10)), (2, counts(3, 1, 2))])
def test_scaling_starts_the_deadline_again(replicas, status):
    court = Court([pod()], replicas=10)
    court.sees(counts(11, 5, 10))
    court.waits(599)
    court.sees(status, replicas=replicas, generation=3)
    assert (court.waits(599), court.waits(1)) == ("rolling", "failed")


def test_a_way_back_is_not_failed_by_the_condition_of_the_rollout_before():
    court, stale = Court([pod()]), [condition("Progressing", False, "ProgressDeadlineExceeded")]
    court.sees(STUCK)
    assert court.waits(600) == "failed"
    court.sees(STUCK | {"conditions": stale}, image=OLD, generation=3)
    assert (court.waits(599), court.sees(DONE | {"conditions": stale})) == ("rolling", "healthy")


@pytest.mark.parametrize(("held", "freed"), [({"replicas": 0}, {"replicas": 1}), ({"paused": True}, {"paused": False})])
def test_a_trial_begins_only_once_there_can_be_pods(held, freed):
    court = Court([pod()], **held)
    court.sees({})
    assert court.waits(86400) == "unproven"
    court.sees(counts(1, 1, 0), generation=3, **freed)
    assert (court.waits(599), court.waits(1)) == ("rolling", "failed")


def test_an_image_gets_its_whole_deadline_once_an_obstacle_is_gone():
    court = Court([pod(node=None)], rules="onFailure: rollback")
    court.sees(STUCK)
    court.waits(3600)
    assert court.verdict == ("failed", False)
    assert (court.hears_of(pod()), court.waits(599), court.waits(1)) == ("rolling", "rolling", "failed")
    assert court.health.blames_image


def test_healthy_lasts_until_the_images_change():
    court = Court()
    court.sees(DONE)
    court.restarts()
    court.sees(counts(1, 1, 0), generation=3)
    assert (court.hears_of(CRASHING), court.waits(86400), court.looks) == ("healthy", "healthy", 0)
    assert court.sees(STUCK, image=OLD, generation=4) == "rolling"
    assert court.sees(STUCK, image=NEW, generation=5) == "rolling"


@pytest.mark.parametrize("meanwhile", ["nothing", "scaling", "an eviction", "an annotation", "a restart"])
def test_a_soak_ends_on_time(meanwhile):
    court = Court([READY], rules="soak: 15m")
    court.sees(DONE)
    court.waits(500)
    if meanwhile == "scaling":
        court.sees(counts(2, 2, 1), replicas=2, generation=3)
        court.sees(counts(2, 2, 2))
    elif meanwhile == "an eviction":
        court.sees(counts(0, 0, 0))
        court.sees(DONE)
    elif meanwhile == "an annotation":
        court.sees(DONE | {"observedGeneration": 2}, generation=3)
        court.sees(DONE)
    elif meanwhile == "a restart":
        court.restarts()
        court.sees(DONE)
    assert (court.waits(399), court.waits(1)) == ("soaking", "healthy")


def test_a_crash_that_no_watch_told_of_is_found_when_the_soak_ends():
    court = Court([CRASHING], rules="soak: 15m")
    court.sees(DONE)
    court.waits(900)
    assert court.verdict == ("failed", True)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_moment_of_readiness_between_crashes_is_not_health(restarts):
    court = Court()
    court.sees(counts(1, 1, 0))
    assert court.hears_of(CRASHING) == "failed"
    if restarts:
        court.restarts()
        assert court.sees(counts(1, 1, 0)) == "failed"
    court.pods = [READY]
    assert (court.sees(DONE), court.waits(29), court.waits(1)) == ("soaking", "soaking", "healthy")


def test_a_rollout_that_failed_at_its_deadline_can_still_become_healthy():
    court = Court([pod()])
    court.sees(STUCK)
    assert (court.waits(600), court.sees(DONE)) == ("failed", "healthy")


def test_a_rollout_under_unreadable_rules_is_not_healthy_until_they_are_mended():
    court = Court([READY], rules="sok: 1h")
    court.sees(DONE)
    assert court.waits(600) == "soaking"
    court.sees(DONE, rules="soak: 1h")
    assert (court.waits(2999), court.waits(1)) == ("soaking", "healthy")
