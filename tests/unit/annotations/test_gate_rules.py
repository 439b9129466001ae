"""The gates' keys as people type them: read as meant or refused, and never as a weaker gate."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagwake.annotations.rollout import parse_rollout, rules_of
from tagwake.model.base import replace
from tagwake.model.kinds import WorkloadKey
from tagwake.model.rollout import NamespaceRules, RolloutRules
from tagwake.rules.gates import after, approval, min_age, signature, window
from tagwake.rules.gates.after import upstreams_of
from tests.unit.rules.gated_story import GatedStory

WEEK, WEEKDAYS = "0123456", "01234"


def meaning(window):
    hours = (each / timedelta(hours=1) for each in (window.start, window.end))
    return "".join(map(str, sorted(window.days))), *hours, str(window.zone)


@pytest.mark.parametrize(
    "text",
    [
        "minAge: 1h\nwindows: [Mon-Fri 09:00-17:00]\nafter: [dev, eu:staging]\napproval: required\nsignedBy: release",
        "min_age: 60 min\nwindows: mon-fri 9:00-17:00\nafter: dev, eu:staging\napproval: true\nsigned-by: 'release'",
        "MinAge: 1H\r\nwindows:\r\n- weekdays 9-17\r\nafter:\r\n  - Dev\r\n  - eu: staging\r\napproval: Yes\r\n"
        "signedBy: release\r\n",
        '{"minAge":"1h","windows":["Mon-Fri 09:00-17:00"],"after":["dev","eu:staging"],"approval":true,'
        '"signedBy":"release"}',
    ],
)
def test_gates_are_read_as_people_type_them(text):
    rules = parse_rollout(text)
    assert (min_age.KEY.of(rules), approval.KEY.of(rules), signature.KEY.of(rules)) == (
        timedelta(hours=1),
        True,
        "release",
    )
    assert list(map(meaning, window.KEY.of(rules))) == [(WEEKDAYS, 9, 17, "UTC")]
    assert after.KEY.of(rules) == (WorkloadKey("", "dev"), WorkloadKey("eu", "staging"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Monday to Friday 9am to 5:30pm america/new york", [(WEEKDAYS, 9, 17.5, "America/New_York")]),
        ("Mon - Fri, 09.00 - 17.00 (Europe/Berlin)", [(WEEKDAYS, 9, 17, "Europe/Berlin")]),
        ("Tues, Thurs 12am-12pm", [("13", 0, 12, "UTC")]),
        ("Fri-Mon 22-6", [("0456", 22, 30, "UTC")]),
        ("every day 18:00-0:00", [(WEEK, 18, 24, "UTC")]),
        ("00:00-24:00 CET", [(WEEK, 0, 24, "CET")]),
        ("weekends Asia/Tokyo", [("56", 0, 24, "Asia/Tokyo")]),
        ('["Mon,Wed 9-12 Asia/Tokyo", Sat 1-2 UTC]', [("02", 9, 12, "Asia/Tokyo"), ("5", 1, 2, "UTC")]),
    ],
)
def test_windows_are_read_as_meant(text, expected):
    assert list(map(meaning, window.KEY.of(parse_rollout(f"windows: {text}")))) == expected


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("staging", "deployments.apps/staging/web"),
        ("2024", "deployments.apps/2024/web"),
        ("sts/db", "statefulsets.apps/shop/db"),
        ("eu:shop", "eu:deployments.apps/shop/web"),
        ("eu:staging/Deployment/api", "eu:deployments.apps/staging/api"),
        ("staging/widgets.example.com/a.b", "widgets.example.com/staging/a.b"),
    ],
)
def test_after_fills_in_what_is_left_out(text, key):
    assert upstreams_of(GatedStory(rules=f"after: {text}").entry) == [key]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("windows: Mon-Fri 9-5", "could be read in two ways"),
        ("windows: Mon-Fri 9:00-5:00", "could be read in two ways"),
        ("windows: Mon-Fri 1-5pm", "could be read in two ways"),
        ("windows: 09:00-09:00", "ends when it starts"),
        ("windows: 09:00-25:00", "not a range of times"),
        ("windows: [Mon,Wed 09:00-16:00]", '"Mon" has no hours'),
        ("windows: [Mon-Fri 09:00-12:00, 13:00-16:00]", '"13:00-16:00" has no days'),
        ("windows: [Sat, Sun Asia/Tokyo]", '"Sat" has no zone'),
        ("windows: [Mon-Thu 09:00-16:00 America/Los_Angeles, Fri 09:00-12:00]", '"Fri 09:00-12:00" has no zone'),
        ("windows: [09:00-12:00, 13:00-16:00 Europe/Berlin]", '"09:00-12:00" has no zone'),
        ("windows: [Mon-Fri 09:00-16:00, Europe/Berlin]", "is not a window"),
        ("windows: Mon-Fri 09:00-16:00 Europe/Berlim", '"Europe/Berlim" is not a time zone'),
        ("windows: Mon-Fri 09:00-16:00 UTC+2", "is not a time zone"),
        ("windows: Mon-Fri 09:00-16:00 ../../etc/passwd", "is not a time zone"),
        ("windows: Mon-Fri 09:00-16:00 EST", "such as America/New_York"),
        ("windows: Mon-Fri 09:00", "is not a window"),
        ("windows: 0 9 * * 1-5", "is not a day"),
        ("windows: daily except Fri", '"except" is not a day'),
        ("windows: [!Fri 09:00-17:00]", "must not start with !"),
        ("windows: {Mon-Fri: 9-17}", "must be one value"),
        ("windows: ['']", "is not a window"),
        ("windows:", "for none, write []"),
        ("after:\n-", "does not name a workload"),
        ("after: ''", "for none, write []"),
        ('{"after": null}', "for none, write []"),
        ("after: staging/web", '"staging" in "staging/web" is not a kind'),
        ("after: dev staging", "does not name a workload"),
        ("after: " + "a," * 40, "more than 32 items"),
        ("approval: requierd", "is not required or none"),
        ("approval:", "has no value"),
        ("approval: true\napproval: false", "given twice"),
        ("minAge: 60", "is not a duration with a unit"),
        ("minAge: 1 month", "is not a duration"),
        ('signedBy: ""', "has no value"),
        ("signedBy: true", "the name that --signing-key"),
        ("signedBy: [a, b]", "must be one value"),
        ("window: Sat", "did you mean windows?"),
    ],
    ids=lambda value: value[:40],
)
def test_what_is_unclear_is_refused_with_its_cause(text, words):
    assert words in parse_rollout(text).problem


PIECES = [
    "Mon",
    "fri",
    "9",
    "24:00",
    "5pm",
    "-",
    " to ",
    " ",
    ",",
    "/",
    ":",
    "UTC",
    "Europe",
    "deploy",
    "\u0663",
    "\u017f",
]


@given(st.sampled_from(["windows", "after", "approval", "signedBy"]), st.lists(st.sampled_from([*PIECES, *"[]!&*\n"])))
def test_any_value_gives_a_gate_or_a_problem(key, pieces):
    value = "".join(pieces)
    rules = parse_rollout(f"{key}: {value}")
    assert rules.problem or rules.has_gates or "[" in value


@pytest.mark.parametrize("filler", ["9", "9-", "9 ", "a/", "a-", "a.", "-", " ", "\u2013 ", " to", "Mon,", "1h"])
def test_the_longest_values_are_refused_in_few_words(filler):
    for key in ("windows", "after", "minAge", "signedBy"):
        assert len(parse_rollout(f"{key}: x{filler * (4000 // len(filler))}?").problem) < 1000


DEFAULTS = "onFailure: rollback\nminAge: 1h\nwindows: Sat\nafter: staging\napproval: required\nsignedBy: release"


def gates_but(**changed):
    gates = dict(parse_rollout(DEFAULTS).gates)
    assert changed.keys() <= gates.keys()
    return tuple((name, value) for name, value in (gates | changed).items() if value)


@pytest.mark.parametrize(
    ("own", "changed"),
    [
        (None, {}),
        ("", {}),
        ("soak: 1m", {"soak": timedelta(minutes=1)}),
        ("onFailure: stay", {"rolls_back": False}),
        ("min-age: 0", {"gates": gates_but(minAge=None)}),
        ("windows: []", {"gates": gates_but(windows=None)}),
        ("after: dev", {"gates": gates_but(after=(WorkloadKey("", "dev"),))}),
        ("approval: false", {"gates": gates_but(approval=None)}),
        ("signedBy: none", {"gates": gates_but(signedBy=None)}),
    ],
)
def test_a_workload_overrides_its_namespace_key_by_key(own, changed):
    assert rules_of(own, NamespaceRules(DEFAULTS)) == replace(parse_rollout(DEFAULTS), **changed)


def test_a_slip_names_the_annotation_that_has_it():
    assert rules_of("minAge: 1h", NamespaceRules("minAge: soon")).problem.startswith("its Namespace's tagwake.dev/")
    assert rules_of("minAge: soon", NamespaceRules(DEFAULTS)).problem.startswith("tagwake.dev/rollout: minAge")


def test_a_freeze_alone_gives_no_rules():
    assert rules_of(None, NamespaceRules(freeze="{}")) is None
    assert rules_of(None, NamespaceRules("")) == RolloutRules()
