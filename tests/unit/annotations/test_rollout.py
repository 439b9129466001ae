import json
from datetime import timedelta

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tagwake.annotations.rollout import parse_rollout
from tagwake.model.names import ROLLOUT
from tagwake.model.rollout import RolloutRules
from tagwake.rules.reasons import State
from tests.support import D1, ROOT
from tests.unit.rules.story import Story

SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "schemas/rollout-annotation.json").read_text()))


@pytest.mark.parametrize(
    "text",
    [
        "onFailure: rollback\ndeadline: 10m\nsoak: 1h30m\n",
        "\ufeffonFailure: rollback\r\ndeadline: 10m\r\nsoak: 1h30m\r\n",
        "\n    onFailure: rollback  # why not\n\n    deadline:\t600s\n    soak: 90m   ",
        "---\nsoak: '1.5h'\nonFailure: \"rollback\"\ndeadline:\u00a010m # \u201cten\u201d \u2013 or so",
        "on_failure: Roll-Back\nDeadline: 10 minutes\nSOAK: 1h 30min",
        "{onFailure: rollback, deadline: 10m, soak: 1h30m}",
        '{"onFailure":"rollback","deadline":"10m0s","soak":"1h30m"}',
        '{\n\t"onFailure": "rollback",\n\t"deadline": "10m",\n\t"soak": "1h30m",\n}',
    ],
)
def test_rules_are_read_as_people_type_them(text):
    assert parse_rollout(text) == RolloutRules(True, timedelta(minutes=10), timedelta(minutes=90))


@pytest.mark.parametrize("text", ["", "{}", "# none yet", "onFailure: stay", "soak: 30s"])
def test_the_defaults_are_to_stay_and_to_soak_for_30_seconds(text):
    assert parse_rollout(text) == RolloutRules(rolls_back=False, soak=timedelta(seconds=30))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("onFailur: rollback", '"onFailur" is unknown; did you mean onFailure?'),
        ('{"remarks": "x"}', '"remarks" is unknown; the keys are onFailure, deadline, soak'),
        ("onFailure: true", "onFailure: Input should be 'stay' or 'rollback'"),
        ("onFailure:", "onFailure has no value"),
        ("soak: 10", 'soak: "10" is not a duration with a unit'),
        ("soak: 9:00", 'soak: "9:00" is not a duration'),
        ("soak: 500ms", 'soak: "500ms" is not a duration'),
        ("soak: -1m", 'soak: "-1m" is not a duration'),
        ('{"soak": null}', 'soak: "null" is not a duration'),
        ("soak: 9999d", 'soak: "9999d" is longer than 3650d'),
        ("soak: [1m]", "soak must be one value"),
        ("soak: 1m\nSoak: 2m", "soak is given twice"),
        ("deadline: 0s", "deadline: it must be at least 1s"),
        ("onFailure:rollback", "with a space after the colon"),
        ("onFailure: rollback soak: 5m", "not YAML at line 1"),
        ("soak: 1m\n---\nsoak: 2m", "not YAML at line 2"),
        ('soak: "\\UFFFFFFFF"', "not YAML"),
        ('soak: "\\U00110000"', "not YAML"),
        ("- " * 2000, "not YAML"),
        ("onFailure: \u201crollback\u201d", "onFailure: it has a typographic quote"),
        ("{\u201capproval\u201d:\u201crequired\u201d}", "a key: it has a typographic quote"),
        ("after: \u2018eu: staging\u2019", "not YAML at line 1; it has a typographic quote"),
        ("windows: Mon \u2013 Fri, 09.00 \u2013 17.00 (Europe/Berlin)", "windows: it has a typographic dash"),
        ("windows:\n\u2013 Sat", "it has a typographic dash"),
        ("soak: 1m\n\ufeffapproval: required", "it has a byte order mark"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_rules_make_the_workload_broken_and_say_where(text, words):
    story = Story(rules=text).releases(D1)
    held, broken = story.action.decisions
    assert (story.images, held.state, broken.state) == (["placeholder"], State.HELD, State.BROKEN)
    assert broken.message.startswith(f"{ROLLOUT}: ")
    assert words in broken.message


@pytest.mark.parametrize(("text", "words"), [("#" * 4097, "4096 characters"), ("[" * 4096, "32 opening")], ids=len)
def test_oversized_rules_are_refused_before_they_are_parsed(text, words, monkeypatch):
    monkeypatch.delattr(yaml, "compose")
    assert words in parse_rollout(text).problem


@given(st.lists(st.sampled_from(["soak", "onFailure", "1m", ": ", "\\U", "FFFF", "\ud800", *"\n\"'[]{}&*!|>?%-, \0"])))
def test_no_text_raises(pieces):
    rules = parse_rollout("".join(pieces))
    assert rules.problem is None or rules.problem.encode().startswith(ROLLOUT.encode())


@pytest.mark.parametrize("key", [*SCHEMA.schema["properties"], "remarks"])
def test_the_schema_and_the_parser_agree_on_plain_spellings(key):
    durations = ["30s", "1h30m", "1.5h", "2d", "1w", "0", "0s", "10", "500ms", "-1m", "soon", ""]
    words = ["stay", "rollback", "required", "none", "null", "release", "two words", "staging", "staging/web"]
    upstreams = ["eu:staging", "staging/deploy/web", "sts/db", "eu:shop/widgets.example.com/web", "a/b/c/d", "eu:"]
    windows = ["Mon-Thu 09:00-16:00 Europe/Berlin", "Sat,Sun UTC", "22:00-06:00 UTC", "Mon 09:00-24:00", "25:00-26:00"]
    texts = [*durations, *words, *upstreams, *windows]
    numbers = [] if key in ("after", "signedBy", "notify") else [0, 10]  # a name that is a number is read as its text
    for value in (*texts, *([each] for each in texts), *numbers, [], True, False, None, [[]], {"a": [1]}):
        is_read = parse_rollout(json.dumps({key: value})).problem is None
        assert SCHEMA.is_valid({key: value}) == is_read, value


@pytest.mark.parametrize("key", ["minAge", "soak", "deadline"])
@pytest.mark.parametrize("text", ["1M", "1.5 M", "1M2d", "1H30M"])
def test_a_duration_that_may_mean_months_is_refused(key, text):
    assert "minutes or months" in parse_rollout(f"{key}: {text}").problem


@pytest.mark.parametrize("text", ["1m", "1 Min", "1 MINUTE", "60S"])
def test_a_minute_may_be_spelt_in_any_other_way(text):
    assert parse_rollout(f"soak: {text}").soak.total_seconds() == 60
