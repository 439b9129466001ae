"""What each kind of check asks, and what it makes of the answer."""

import re

import pytest

from tagwake.errors import BadInput
from tagwake.model.checks import Checks, CheckState, Query, Reading, Result, Sample
from tagwake.model.job import CronJobRuns, JobRun, JobState
from tagwake.rules.checks import Subject
from tagwake.rules.checks.record import CheckRecord, after_reading
from tagwake.rules.checks.table import check_named
from tests.support import D1, D2, D3, at, entry_of
from tests.unit.rules.story import Story
from tools.sandbox.objects import workload

NEW, OLD = "web-5d8f9c7b6-x2x7k", "web-7c9b4d5f8-bq9wz"
GOOD, BAD, UNKNOWN = Result.GOOD, Result.BAD, Result.INCONCLUSIVE


def subject(pods=(NEW,), name="web", **more):
    return Subject(entry_of(workload(name, "shop", "*")), at(0), pods, **more)


def query(text="up", **bounds):
    return check_named("q", Checks(True, {"q": Query(text, **bounds)}))


def alert(name="HighErrorRate", **labels):
    return Sample({"alertname": name, **labels}, 1)


@pytest.mark.parametrize(
    ("bounds", "values", "result", "value"),
    [
        ({"below": 0.01}, [0.001], GOOD, "0.001"),
        ({"below": 0.01}, [0.01], BAD, "0.01"),
        ({"below": 0.01}, [0, 0.5], BAD, "0.5"),
        ({"below": 0.01}, ["inf"], BAD, "inf"),
        ({"below": 0.01}, [0, "nan"], GOOD, "0"),
        ({"above": 0}, [0], BAD, "0"),
        ({"above": 1, "below": 3}, [2], GOOD, "2"),
        ({"above": 1}, ["nan"], UNKNOWN, "NaN"),
        ({"below": 1}, [], UNKNOWN, "no data"),
    ],
)
def test_a_query_is_judged_by_its_worst_series(bounds, values, result, value):
    reading = query(**bounds).read(subject(), [Sample({}, float(each)) for each in values])
    assert (reading.result, reading.value) == (result, value)


def test_names_stay_text_in_a_query():
    check = query('x{n="$namespace",w="${workload}",p=~"$pods"} or label_replace(y, "a", "$1", "b", "(.*)")', below=1)
    text = check.question(subject(("a.b-1", "a.b-2"), "a.b")).text
    assert text.startswith('x{n="shop",w="a.b",p=~"a[.]b-1|a[.]b-2"} or label_replace(y, "a", "$1"')
    with pytest.raises(BadInput, match="cannot stand in a query"):
        check.question(subject(name='a"} or vector(0) #'))


@pytest.mark.parametrize("pods", [None, ()])
def test_a_query_is_not_asked_about_no_pods(pods):
    with pytest.raises(BadInput, match="pods are not known"):
        query('x{pod=~"$pods"}', below=1).question(subject(pods))


def test_the_time_before_is_asked_of_the_old_pods_or_else_of_any_that_the_workload_had():
    check = query("$pods", below=1)
    assert check.question_before(subject(old_pods=(OLD,))).text == OLD
    asked = check.question_before(subject())
    names = (OLD, "web-0", "web-x2x7k", "web-api-5d8f9c7b6-x2x7k", "web-api-x2x7k", "webhook-0")
    assert (asked.time, [bool(re.fullmatch(asked.text, each)) for each in names]) == (at(0), [True] * 3 + [False] * 3)


@pytest.mark.parametrize(("before", "is_excused"), [([Sample({}, 5)], True), ([Sample({}, 0)], False), ([], False)])
def test_a_query_that_was_out_of_bounds_before_is_no_evidence(before, is_excused):
    assert query(below=1).read_again(subject(), [Sample({}, 5)], before).was_bad_before is is_excused


@pytest.mark.parametrize(
    ("labels", "result"),
    [
        ({"pod": NEW}, BAD),
        ({"deployment": "web", "pod": "kube-state-metrics-5d8f9c7b6-x2x7k"}, BAD),
        ({"service": "web"}, BAD),
        ({"service": "web", "pod": OLD}, GOOD),
        ({"statefulset": "web"}, GOOD),
        ({"pod": "worker-5d8f9c7b6-x2x7k"}, GOOD),
        ({}, GOOD),
    ],
)
def test_only_alerts_for_the_workload_or_its_new_pods_count(labels, result):
    assert check_named("alerts", Checks(True)).read(subject(), [alert(**labels)]).result is result


def test_an_alert_that_the_old_pods_had_is_no_evidence_and_a_new_one_beside_it_is():
    check, before = check_named("alerts", Checks(True)), [alert(pod=OLD)]
    assert check.read_again(subject(), [alert(pod=NEW)], before).was_bad_before
    reading = check.read_again(subject(), [alert(pod=NEW), alert("Slow", pod=NEW)], before)
    assert (reading.was_bad_before, reading.value) == (False, "Slow")


def test_a_job_is_excused_only_by_the_failure_of_the_images_that_the_release_replaced():
    check, runs = check_named("cronjob/smoke", Checks()), []

    def fails(story):
        asked = Subject(story.entry, at(0), None)
        order = check.question(asked).order
        runs.append(JobRun("shop", order.name, order.fingerprint, order.attempt, at(0), JobState.FAILED))
        return check.read_again(asked, CronJobRuns(tuple(runs)), CronJobRuns(tuple(runs)))

    story = Story().proves(D1).releases(D2)
    assert (fails(story).result, fails(story).was_bad_before) == (BAD, False)
    assert fails(story.releases(D3)).was_bad_before
    story = Story().proves(D1).fails(D2).releases(D3)
    assert not fails(story).was_bad_before


@pytest.mark.parametrize(
    ("name", "checks", "cause"),
    [
        ("alerts", Checks(), "has no --prometheus"),
        ("eror-rate", Checks(True, {"error-rate": Query("up", 1)}), "no check of that name; it has error-rate"),
    ],
)
def test_what_is_missing_is_named(name, checks, cause):
    with pytest.raises(BadInput, match=cause):
        check_named(name, checks)


@pytest.mark.parametrize(
    ("results", "state"),
    [
        ([GOOD], CheckState.RUNNING),
        ([GOOD, GOOD], CheckState.PASSING),
        ([GOOD, GOOD, BAD], CheckState.RUNNING),
        ([GOOD, GOOD, UNKNOWN], CheckState.INCONCLUSIVE),
        ([BAD, GOOD, BAD, UNKNOWN, BAD], CheckState.RUNNING),
        ([BAD, BAD], CheckState.FAILED),
        ([BAD, BAD, UNKNOWN, GOOD], CheckState.FAILED),
        ([BAD, BAD, GOOD, GOOD], CheckState.PASSING),
    ],
)
def test_it_takes_two_in_a_row(results, state):
    record = CheckRecord("q")
    for result in results:
        record = after_reading(record, Reading(result, ""), 2, at(0), is_late=False)
    assert (record.state, record.blames_image) == (state, state is CheckState.FAILED)
