"""The soak: what ends it, what starts it again, and what waits for it."""

import pytest

from tagwake.rules.health.case import Look
from tagwake.rules.health.one_look import judge_by_one_look
from tests.support import D2, D3, R, at
from tests.unit.rules.health.support import (
    BLAMED,
    NEW,
    OLD,
    ROLLS_BACK,
    Court,
    condition,
    counts,
    pod,
    pods,
    progress_of,
    shown,
    stamp_of,
)

STUCK, DONE, DOWN = counts(2, 1, 1), counts(1, 1, 1), counts(1, 1, 0)
CRASHING, READY = pod("CrashLoopBackOff", 2), pod(ready=True)


def soaking(found, replicas=1, **workload):
    """A rollout that was seen to complete at second 10."""
    court = Court(found, replicas=replicas, **workload)
    court.sees(counts(replicas + 1, 1, replicas))
    court.waits(10)
    court.sees(counts(replicas, replicas, replicas))
    return court


@pytest.mark.parametrize(("rules", "seconds"), [(None, 30), (ROLLS_BACK, 30), ("soak: 5s", 5), ("soak: 1h", 3600)])
def test_the_soak_is_30_seconds_unless_rules_say_otherwise(rules, seconds):
    court = soaking([pod(ready=True, since=10)], rules=rules)
    assert (court.waits(seconds - 1), court.waits(1)) == ("soaking", "healthy")


@pytest.mark.parametrize(("found", "state"), [(READY, "healthy"), (pod(None, 3, ready=True), "failed")])
def test_with_no_soak_restart_counts_are_still_read(found, state):
    assert soaking([found], rules="soak: 0").health.state == state


def test_healthy_lasts_until_the_images_change():
    court = soaking([READY])
    court.waits(30)
    court.restarts()
    court.sees(DOWN, generation=3)
    assert (court.hears_of(CRASHING), court.waits(86400), court.looks) == ("healthy", "healthy", 1)
    court.pods = []
    assert court.sees(STUCK, image=OLD, generation=4) == "rolling"
    assert court.sees(STUCK, image=NEW, generation=5) == "rolling"


@pytest.mark.parametrize("meanwhile", ["nothing", "scaling", "a drain", "an annotation", "a new leader"])
def test_a_soak_ends_on_time(meanwhile):
    court = soaking([READY], rules="soak: 15m")
    court.waits(500)
    if meanwhile == "scaling":
        court.hears_of(READY, pod(name="web-2", made=510))
        court.sees(counts(2, 2, 1), replicas=2, generation=3)
        court.hears_of(READY, pod(name="web-2", made=510, ready=True))
        court.sees(counts(2, 2, 2))
    elif meanwhile == "a drain":
        court.hears_of(pod(deletionTimestamp="now"))
        court.sees(counts(0, 0, 0))
        court.hears_of(pod(name="web-2", made=510, ready=True))
        court.sees(DONE)
    elif meanwhile == "an annotation":
        court.sees(DONE | {"observedGeneration": 2}, generation=3)
        court.sees(DONE)
    elif meanwhile == "a new leader":
        court.restarts()
        court.sees(DONE)
    assert (court.waits(399), court.waits(1)) == ("soaking", "healthy")


def test_a_soak_does_not_end_on_pods_that_have_only_just_replaced_all_the_others():
    court = soaking([READY])
    court.waits(29)
    court.hears_of(pod(name="web-2", made=39, ready=True))
    assert (court.waits(29), court.waits(5)) == ("soaking", "healthy")


@pytest.mark.parametrize("is_watched", [True, False])
@pytest.mark.parametrize("restarts", [0, 1], ids=["a loss of readiness", "a restart"])
def test_a_disturbance_starts_the_soak_again(restarts, is_watched):
    court = soaking([READY], rules="soak: 60s")
    court.waits(40)
    court.pods = [pod(None, restarts, ready=True, since=50)]
    if is_watched:
        court.hears_of(pod(None, restarts, since=50))
        court.hears_of(pod(None, restarts, ready=True, since=50))
    assert court.waits(59) == "soaking"
    assert "so the soak starts again" in court.health.reason or is_watched
    assert court.waits(1) == "healthy"


def test_a_node_whose_clock_is_behind_hides_no_restart_that_was_seen():
    court = soaking([READY], rules="soak: 60s")
    court.hears_of(READY)
    court.waits(40)
    court.hears_of(pod(None, 1, ready=True, since=-3600))
    assert (court.waits(59), court.waits(1)) == ("soaking", "healthy")


@pytest.mark.parametrize(("disturbed", "seconds"), [(20, 60), (21, 100)])
def test_only_more_than_a_tenth_of_the_pods_start_the_soak_again(disturbed, seconds):
    court = soaking(pods(200, ready=True), replicas=200, rules="soak: 60s")
    court.waits(40)
    court.hears_of(*pods(disturbed, None, 1, ready=True, since=50), *pods(200 - disturbed, first=disturbed, ready=True))
    assert (court.waits(seconds - 41), court.waits(1)) == ("soaking", "healthy")


def test_one_pod_of_200_that_stays_down_neither_fails_a_soak_nor_holds_it():
    court = soaking(pods(200, ready=True), replicas=200, rules="soak: 1h")
    court.hears_of(pod("CrashLoopBackOff", 9, name="web-0"), *pods(199, first=1, ready=True))
    court.sees(counts(200, 200, 199))
    court.waits(3600)
    assert court.published == ["rolling", "soaking", "healthy"]


@pytest.mark.parametrize("found", [CRASHING, pod(None, 5, ready=True, since=100)], ids=["down", "up again for long"])
def test_crashes_that_no_watch_told_of_are_found_when_the_soak_ends(found):
    court = soaking([found], rules="soak: 15m")
    court.waits(900)
    assert court.verdict == BLAMED


@pytest.mark.parametrize("new_leader", [False, True])
def test_a_rollout_that_failed_by_crashes_is_healthy_only_after_a_whole_calm_soak(new_leader):
    court = Court(rules="soak: 0")
    court.sees(DOWN)
    assert court.hears_of(CRASHING) == "failed"
    if new_leader:
        court.restarts()
        assert court.sees(DOWN) == "failed"
    for restarts in range(3, 9):
        court.pods = [pod(None, restarts, ready=True, since=court.now)]
        court.sees(DONE)
        court.waits(20)
        court.pods = [pod("CrashLoopBackOff", restarts, since=court.now)]
        court.sees(DOWN)
        court.waits(40)
    court.pods = [pod(None, 9, ready=True, since=court.now)]
    court.sees(DONE)
    assert (court.waits(29), court.waits(31)) == ("failed", "healthy")
    assert court.published == ["rolling", "failed", "healthy"]


def test_time_at_zero_replicas_stops_the_soak_and_does_not_reset_it():
    court = soaking([READY], rules="soak: 60s")
    court.waits(40)
    court.sees({}, replicas=0, generation=3)
    assert court.waits(3600) == "unproven"
    court.pods = [pod(name="web-2", made=court.now)]
    court.sees(DOWN, replicas=1, generation=4)
    assert court.waits(100) == "rolling"
    court.pods = [pod(name="web-2", made=court.now - 100, ready=True, since=court.now)]
    court.sees(DONE)
    assert (court.waits(19), court.waits(1)) == ("soaking", "healthy")


@pytest.mark.parametrize("meanwhile", ["a dip", "a new leader"])
def test_without_pods_the_whole_soak_must_have_been_seen_available(meanwhile):
    court = soaking(None)
    court.waits(20)
    if meanwhile == "a dip":
        court.sees(DOWN)
    else:
        court.restarts()
    court.sees(DONE)
    assert (court.waits(29), court.waits(1)) == ("soaking", "healthy")


def test_a_knative_service_must_stay_ready_through_the_soak():
    ready, unknown = ({"conditions": [condition("Ready", each)]} for each in (True, "Unknown"))
    court = Court(None, kind="Service")
    court.sees(ready)
    court.waits(20)
    court.sees(unknown)
    court.sees(ready)
    assert (court.waits(29), court.waits(1)) == ("soaking", "healthy")


@pytest.mark.parametrize(("ready_for", "left"), [(86400, 0), (20, 12)])
def test_pods_that_were_ready_before_tagwake_looked_have_soaked_that_long(ready_for, left):
    court = Court([pod(None, 7 * (not left), ready=True, made=-90000, since=-ready_for)])
    assert court.sees(DONE) == ("soaking" if left else "healthy")
    assert not left or (court.waits(left - 1), court.waits(1)) == ("soaking", "healthy")


def test_that_counts_from_when_they_were_available():
    court = Court([pod(ready=True, made=-40)], minReadySeconds=20)
    assert (court.sees(DONE), court.waits(11), court.waits(1)) == ("soaking", "soaking", "healthy")


def test_going_back_to_pods_that_never_left_is_healthy_at_once_whatever_their_old_restarts():
    court = Court([pod(None, 7, ready=True, image=OLD, made=-90000, since=-86400)], rules=ROLLS_BACK)
    court.sees(STUCK)
    court.sees(counts(2, 1, 1), image=OLD, generation=3, stamp=stamp_of(OLD, None, left=D2[7:47], standing=None))
    assert court.sees(DONE) == "healthy"


def test_a_rollout_under_unreadable_rules_is_not_healthy_until_they_are_mended():
    court = Court([READY], rules="sok: 1h")
    court.sees(DONE)
    assert court.waits(600) == "soaking"
    court.sees(DONE, rules="soak: 1h")
    assert (court.waits(2999), court.waits(1)) == ("soaking", "healthy")


@pytest.mark.parametrize("state", ["failed", "soaking"])
def test_a_rollback_and_a_second_release_in_a_gap_of_the_watch_begin_a_new_trial(state):
    court = soaking([READY], stamp=stamp_of(), rules=ROLLS_BACK)
    assert court.hears_of(CRASHING if state == "failed" else READY) == state
    court.waits(20)
    court.pods = [pod(name="web-2", made=30)]
    assert court.sees(STUCK, stamp=stamp_of(revision=4), generation=4) == "rolling"
    assert (court.waits(599), court.waits(1)) == ("rolling", "failed")


def upstream(**workload):
    court = Court([READY], stamp=stamp_of(), **workload)
    court.trials.is_upstream = lambda key: True
    court.sees(STUCK)
    court.sees(DONE)
    return court


def test_an_upstreams_soak_holds_its_next_release_until_just_after_its_end():
    assert upstream(rules="soak: 10m").health.holds_until == at(605)


@pytest.mark.parametrize("how", ["restarted", "stopped"])
def test_a_soak_that_was_restarted_or_stopped_holds_nothing(how):
    court = upstream()
    court.waits(10)
    if how == "restarted":
        court.hears_of(pod(None, 1, ready=True, since=10))
    else:
        court.sees({}, replicas=0, generation=3)
        court.sees(DONE, replicas=1, generation=4)
    assert (court.health.state, court.health.holds_until) == ("soaking", None)


@pytest.mark.parametrize(
    ("rules", "stamp", "holds_until"),
    [
        (ROLLS_BACK, stamp_of(), None),
        (ROLLS_BACK, stamp_of(healthy=None), at(45)),
        (f"{ROLLS_BACK}\nsoak: 1h", stamp_of(healthy=None), None),
        (ROLLS_BACK, stamp_of(healthy=None, left=D3[7:47]), None),
        (None, stamp_of(healthy=None), None),
    ],
    ids=["it can go back", "it could not", "but not for a long soak", "it has just gone back", "it never goes back"],
)
def test_any_other_soak_holds_only_where_a_rollback_would_have_nothing_to_restore(rules, stamp, holds_until):
    assert soaking([READY], rules=rules, stamp=stamp).health.holds_until == holds_until


@pytest.mark.parametrize(
    ("status", "found", "state"),
    [
        (DONE, pod(ready=True, made=-60), "healthy"),
        (DONE, pod(ready=True, made=-10), "soaking"),
        (DONE, pod(None, 1, ready=True, made=-60, since=-10), "soaking"),
        (DONE, pod(None, 3, ready=True, made=-60, since=-1), "failed"),
        (STUCK, pod(made=-599), "rolling"),
        (STUCK, pod(made=-600), "failed"),
        (STUCK, pod("CrashLoopBackOff", 9, image=f"{R}:prod@{D3}", made=-1), "rolling"),
    ],
)
def test_a_command_that_looks_once_goes_by_the_same_rule(status, found, state):
    court = Court([found])
    court.sees(status)
    look = Look(progress_of(shown(status)), court.snapshot())
    assert judge_by_one_look(court.entry.with_health(None), look, at(0)).state == state
