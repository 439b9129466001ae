"""The operator's checks, and the keys that name checks, groups and Jobs."""

from datetime import timedelta

import pytest

from tagwake.annotations.checks import parse_checks
from tagwake.annotations.rollout import parse_rollout
from tagwake.errors import BadInput
from tagwake.model.checks import Query


def test_a_check_has_a_query_bounds_and_an_interval():
    checks = parse_checks("Error-Rate:\r\n  query: |\r\n    up\r\n  below: 1e-2\r\nalerts: {interval: 1m}\r\n")
    assert (checks.queries, checks.alerts_interval) == ({"error-rate": Query("up", 0.01)}, timedelta(minutes=1))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: {query: up}", "a: it needs below or above"),
        ("a: {query: up, below: 1%}", "a: below: "),
        ("a: {query: up, below: .nan}", "a: below: "),
        ("a: {query: up, below: 1, above: 2}", "no value is above 2 and below 1"),
        ("a: {query: up, belw: 1}", "a: belw: "),
        ("a: {query: up, below: 1, interval: 30}", "not a duration with a unit"),
        ("a: {query: $pod, below: 1}", "is not one of $namespace, $workload, $pods"),
        ("a: {query: up, below: 1}\nA: {query: up, below: 2}", 'has "a" twice'),
        ("alerts: {query: up, below: 1}", "alerts: query: "),
        ("a b: {query: up, below: 1}", "is not a name"),
        ("- a", "must be a map"),
        ("a:\n\tquery: up", "not YAML at line 2"),
        ("#" * 200_001, "more than 200,000 characters"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_in_the_file_is_named(text, cause):
    with pytest.raises(BadInput) as raised:
        parse_checks(text)
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("group: Core", "core"),
        ("group: group/core", "core"),
        ("before: cj/migrate", "migrate"),
        ("before: CronJob.batch/migrate", "migrate"),
        ("verify: alerts, Error-Rate, cronjobs/smoke", ("alerts", "error-rate", "cronjob/smoke")),
    ],
)
def test_the_keys_are_read_as_people_type_them(text, value):
    assert parse_rollout(text).gates == ((text.partition(":")[0], value),)


@pytest.mark.parametrize(
    "text",
    [
        "group: a b",
        "group: true",
        "before: migrate",
        "before: job/migrate",
        "verify: http://prometheus",
        "verify: up == 1",
    ],
)
def test_a_key_takes_no_url_query_or_other_kind(text):
    assert text.partition(":")[0] in parse_rollout(text).problem


def test_none_lifts_a_namespaces_default():
    assert parse_rollout("group: none\nbefore: none\nverify: []", "group: a\nbefore: cj/b\nverify: alerts").gates == ()
