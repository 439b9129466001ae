"""What `status` prints for given rows."""

import json
import re
from datetime import UTC, datetime, timedelta

import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagwake.model.base import replace
from tagwake.model.entry import WorkloadId
from tagwake.model.health import ROLLING, HealthState
from tagwake.model.kinds import kind_of
from tagwake.model.rollout import Freeze
from tagwake.model.source import Source, SourceKey
from tagwake.model.workload import Container
from tagwake.rules.reasons import Reason, State
from tagwake.status.reading.timed import timed_model
from tagwake.status.workload import HealthStatus, TriggerStatus
from tagwake_cli.render.rows import Row
from tagwake_cli.render.status import Changes, status_lines
from tagwake_cli.render.status_table import Table
from tagwake_cli.render.terminal import printable, wants_colour
from tagwake_cli.render.text import age_in_words, width_of, wrapped
from tests.support import D1, D2, R

NOW = datetime(2026, 1, 5, 12, tzinfo=UTC)
OLD, NEW = f"{R}:prod@{D1}", f"{R}:prod@{D2}"
DEPLOYMENT, WRITTEN = kind_of("apps/v1", "Deployment"), NOW - timedelta(hours=3.5)
CURRENT = TriggerStatus(
    container="web",
    source=Source(SourceKey.named(f"{R}:prod")),
    state=State.CURRENT,
    reason=Reason.UP_TO_DATE.name,
    message="fine",
    running=OLD,
    newest=OLD,
    written_at=WRITTEN,
)


def row(name="web", namespace="shop", health=HealthState.HEALTHY, **fields):
    return Row(
        WorkloadId(DEPLOYMENT, namespace, name), HealthStatus(health, ROLLING.reason), replace(CURRENT, **fields)
    )


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        *((-5, "0s"), (119, "119s"), (120, "2m"), (599, "9m59s"), (659, "10m"), (10_799, "179m"), (10_860, "3h1m")),
        *((8 * 3600 + 60, "8h"), (47 * 3600, "47h"), (49 * 3600, "2d1h"), (193 * 3600, "8d"), (729 * 86_400, "729d")),
        *((731 * 86_400, "2y1d"), (2921 * 86_400, "8y")),
    ],
)
def test_ages_are_written_as_by_kubectl(seconds, text):
    assert age_in_words(timedelta(seconds=seconds)) == text


def names(longest):
    return st.integers(1, longest).map(lambda length: "n" * length)


TEXT = st.lists(st.sampled_from(["a", " ", "\x1b[2J", "\n", "画像" * 9, "x" * 70, ": tagwake ", "@", "\u202e"])).map(
    "".join
)
ROWS = st.builds(
    row,
    names(253),
    namespace=names(63),
    container=names(63),
    state=st.sampled_from([State.REGISTRY_ERROR, State.FAILING]),
    running=TEXT | st.just(OLD),
    next=TEXT | st.just(NEW),
    next_since=st.just(datetime(2020, 1, 1, tzinfo=UTC)),
    message=TEXT,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(ROWS, min_size=1, max_size=4), st.booleans(), st.booleans())
def test_any_rows_fit_and_keep_their_names_and_reasons(rows, has_namespaces, has_times):
    lines = status_lines(Table(has_namespaces=has_namespaces, has_times=has_times), rows, NOW)
    assert all(width_of(line) <= 120 and line.isprintable() for line in lines)
    table = "\n".join(lines[: lines.index("")])
    for each in rows:
        assert printable(each.trigger.message).replace(" ", "") in "".join(lines).replace(" ", "")
        assert each.workload.short in (table.split() if len(each.workload.short) <= 120 else table.replace("\n", ""))


def test_a_long_image_loses_its_start_and_a_long_name_gets_its_own_line():
    long = f"{R}-{'x' * 90}:1.4.0@{D1}"
    header, first, name, second = status_lines(Table(), [row(running=long), row("y" * 100)], NOW)
    assert re.fullmatch(rf"deploy/web +current +healthy +…x+:1.4.0@{D1[7:19]} +3h30m +- +-", first)
    assert (name, second.index("current")) == (f"deploy/{'y' * 100}", header.index("STATE"))


def test_a_command_in_a_reason_stays_on_one_line():
    command = f"tagwake approve deploy/web -n shop {D1}"
    assert wrapped(f"shop deploy/web: it needs approval; run: {command}")[1:] == [f"    {command}"]


def test_wide_begins_with_the_columns_that_scripts_read_and_cuts_nothing():
    header, line = status_lines(Table(is_wide=True), [row(newest=NEW, message="z" * 200)], NOW)
    assert header.split()[:7] == ["NAMESPACE", "WORKLOAD", "CONTAINER", "SOURCE", "RUNNING", "NEWEST", "STATE"]
    assert line.split()[:7] == ["shop", "deploy/web", "web", f"{R}:prod", OLD, NEW, "current"]
    assert line.endswith("z" * 200)


def test_colour_adds_nothing_but_colour():
    rows = [row(), row("api", state=State.FAILING, health=HealthState.ROLLING)]
    coloured = status_lines(Table(has_colour=True), rows, NOW)
    assert click.style("failing", fg="red") in coloured[2]
    assert list(map(click.unstyle, coloured)) == status_lines(Table(), rows, NOW)


@pytest.mark.parametrize(
    ("is_terminal", "no_color", "term", "wanted"),
    [(True, "", "xterm", True), (False, "", "xterm", False), (True, "1", "xterm", False), (True, "", "dumb", False)],
)
def test_colour_is_only_for_a_terminal_that_wants_it(monkeypatch, is_terminal, no_color, term, wanted):
    monkeypatch.setattr("sys.stdout.isatty", lambda: is_terminal)
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", term)
    assert wants_colour() is wanted


def test_a_watch_prints_only_news_and_says_what_became_of_a_row(capsys):
    changes = Changes(Table(has_times=True))
    changes.show([row(), row("api")], [True, True], NOW)
    changes.show([row(written_at=NOW - timedelta(hours=1)), row("api")], [True, True], NOW + timedelta(minutes=1))
    changes.show([row(state=State.PAUSED)], [False], NOW + timedelta(minutes=2))
    assert [line.split()[:3] for line in capsys.readouterr().out.splitlines()] == [
        ["TIME", "WORKLOAD", "STATE"],
        ["12:00:00Z", "deploy/web", "current"],
        ["12:00:00Z", "deploy/api", "current"],
        ["12:02:00Z", "deploy/web", "paused"],
        ["12:02:00Z", "deploy/api", "gone"],
    ]


def test_an_image_is_dated_by_its_own_manager():
    def manager(hour, containers):
        return {"time": f"2026-01-05T{hour}:00:00Z", "fieldsV1": {"f:spec": {"f:containers": containers}}}

    def written(*managers):
        live = timed_model("spec").model_validate_json(json.dumps({"metadata": {"managedFields": managers}}))
        return (time := live.written_at(Container("containers", 0, "web"))) and time.hour

    web, side = 'k:{"name":"web"}', 'k:{"name":"side"}'
    assert written(manager(10, {web: {"f:image": {}}}), manager(11, {web: {"f:env": {}}, side: {"f:image": {}}})) == 10
    assert written(manager(12, {})) == 12  # the whole list
    assert written() is None


def notes(*rows):
    return status_lines(Table(), rows, NOW)[len(rows) + 2 :]


def test_one_cause_is_told_once_however_many_workloads_share_it():
    failing = [
        row(f"web-{n}", state=State.BROKEN, message=f"run: tagwake pause deploy/web-{n} -n shop") for n in range(50)
    ]
    assert notes(*failing) == [
        "shop deploy/web-0, deploy/web-1, deploy/web-2 and 47 more: run: tagwake pause KIND/NAME -n shop"
    ]
    assert notes(failing[0]) == ["shop deploy/web-0: run: tagwake pause deploy/web-0 -n shop"]


def test_a_freeze_is_shown_once_even_if_it_holds_nothing():
    frozen = [replace(row(name), freeze=Freeze(NOW, "Black Friday")) for name in ("api", "web")]
    assert notes(*frozen) == ['shop is frozen until 2026-01-05T12:00:00Z ("Black Friday")']
