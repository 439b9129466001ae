"""A release is healthy only when its checks pass."""

from datetime import timedelta

import pytest

from tagwake.annotations.rollout import parse_rollout
from tagwake.model.checks import Reading, Result
from tagwake.model.facts import Availability, FactKey
from tagwake.rules.reasons import State
from tests.support import D1, D2, at
from tests.unit.rules.gated_story import on_d1
from tests.unit.rules.health.support import BLAMED, EXCUSED, NEW, OLD, Court, counts, pods, stamp_of

RULES = "onFailure: rollback\nsoak: 60s\ndeadline: 2m\nverify: error-rate"
GOOD, BAD = Reading(Result.GOOD, "0"), Reading(Result.BAD, "0.5", "it is 0.5, and must be below 0.01")
NO_ANSWER = Reading(Result.INCONCLUSIVE, "no answer", "Prometheus does not answer")


def soaking(**options):
    court = Court(pods(2, ready=True), **{"rules": RULES, "stamp": stamp_of()} | options)
    court.sees(counts(2, 0, 0))
    court.sees(counts(2, 2, 2))
    return court


def reads(court, *readings):
    """One every 30 s, from now."""
    for reading in readings:
        if case := court.trials.cases.get(court.entry.key):
            assert case.subject.pods == ("web-0", "web-1")
            court.trials.checked(court.entry.key, "error-rate", reading, 2, at(court.now))
            court._publish(case.entry)
        court.waits(0)
        state = court.health.state
        court.waits(30)
    return state


def test_it_is_healthy_once_the_soak_is_over_and_its_last_two_values_are_good():
    court = soaking()
    assert [reads(court, GOOD) for _ in range(3)] == ["soaking", "soaking", "healthy"]


def test_values_from_before_the_end_of_the_soak_do_not_prove_it():
    court = soaking()
    reads(court, GOOD, GOOD)
    assert court.waits(100) == "soaking"


def test_two_bad_values_in_a_row_fail_it_at_once():
    court = soaking()
    assert (reads(court, BAD, GOOD, BAD), reads(court, BAD), court.verdict) == ("soaking", "failed", BLAMED)
    assert court.health.reason == "the check error-rate fails: it is 0.5, and must be below 0.01"


def test_a_check_that_was_failing_before_does_not_blame_the_image():
    court = soaking()
    reads(court, *[Reading(Result.BAD, "0.5", "it is 0.5", was_bad_before=True)] * 2)
    assert (court.verdict, court.health.reason) == (
        EXCUSED,
        "the check error-rate fails, as it did before this release: it is 0.5",
    )


def test_with_no_answer_it_is_neither_proven_nor_blamed_and_is_reported_at_the_deadline():
    court = soaking()
    assert reads(court, *[NO_ANSWER] * 6) == "soaking"
    assert court.health.reason == "the check error-rate is inconclusive: Prometheus does not answer"
    assert (reads(court, NO_ANSWER), court.verdict) == ("failed", EXCUSED)
    assert [reads(court, GOOD) for _ in range(4)] == ["failed", "soaking", "soaking", "healthy"], "a whole soak again"
    assert court.looks < 20


def test_a_crash_still_fails_it_while_a_check_is_in_doubt():
    court = soaking()
    reads(court, *[NO_ANSWER] * 4)
    court.hears_of(*pods(2, "CrashLoopBackOff", 3))
    assert court.verdict == BLAMED


def test_a_new_leader_takes_a_failure_over():
    court = soaking()
    reads(court, BAD, BAD)
    court.restarts()
    court.sees(counts(2, 2, 2))
    assert (reads(court, GOOD), court.verdict, court.published.count("failed")) == ("failed", BLAMED, 1)


@pytest.mark.parametrize(
    "options",
    [{"image": OLD, "stamp": stamp_of(OLD, None, standing=None, left=NEW[-64:-24])}, {"image": NEW.partition("@")[0]}],
    ids=["a way back to healthy images", "a bare tag"],
)
def test_nothing_is_checked_where_there_is_nothing_to_prove(options):
    court = soaking(**options)
    assert not any(each.checks.records for each in court.trials.cases.values())


@pytest.mark.parametrize(
    ("rules", "seconds"),
    [
        ("verify: alerts", 300),
        ("verify: [cronjob/smoke, error-rate]", 300),
        ("verify: cj/smoke", 30),
        ("verify: alerts\nsoak: 1m", 60),
    ],
)
def test_asking_prometheus_makes_the_default_soak_five_minutes(rules, seconds):
    assert parse_rollout(rules).soak == timedelta(seconds=seconds)


def test_a_check_that_cannot_run_holds_the_release():
    story, key = on_d1("verify: error-rate").push(D2), FactKey.check("shop", "error-rate")
    assert (story.runs, story.decision.state) == (D1, State.GATED)
    story.knows(key, Availability("tagwake has no --prometheus URL"))
    assert story.decision.message.endswith("the check error-rate cannot run: tagwake has no --prometheus URL")
    assert story.knows(key, Availability()).runs == D2
