import itertools

import pytest

from tagwake.errors import BadInput
from tagwake.rules.policies import make_policy, pick
from tagwake.rules.reasons import State
from tests.support import D1, D2, R, decision, deployment, react, registry_problem, table
from tools.sandbox.objects import FOLLOW, images_of, pod_spec


@pytest.mark.parametrize(
    ("policy", "running", "tags", "winner"),
    [
        ("semver:>=1.2.3", "1.2.3", "1.2.3 1.3.0 804213", "1.3.0"),
        ("semver:*", "1.2.3", "1.9.0 1.10.0 latest", "1.10.0"),
        ("semver:patch", "v1.2.2", "v1.2.2 v1.2.3-rc.1", "v1.2.2"),
        ("semver:patch", "v1.2.2", "v1.2.3-rc.1 v1.2.3 1.2.3 v1.3.0", "v1.2.3"),
        ("semver:minor", "1.2.2", "1.2.3 1.3.0 2.0.0", "1.3.0"),
        ("semver:*", "2.0.0", "2.0.0 2.0.1_b7 2.0.1_b10", "2.0.1_b10"),
        ("semver:*", "1.2.0-alpine", "1.3.0-alpine 1.4.0 1.5.0-slim 1.6.0-rc.1-alpine", "1.3.0-alpine"),
        ("semver:*", "1.2.0", "1.3.0 1.4.0-alpine 1.5", "1.3.0"),
        ("semver:minor", "16.3", "16.4 17.0 16", "16.4"),
        ("semver:*", "1.3.0-rc.1", "1.3.0-rc.2 1.3.0", "1.3.0"),
        ("semver:>=3", "1.0.0", "1.0.0 2.0.0", None),
        (r"regex:^main-(\d+)$", "", "main-9 main-10 dev-11", "main-10"),
        (r"regex:^r-(.+)$", "", "r-2025-01-09 r-2025-01-10", "r-2025-01-10"),
        (r"regex:^(\d+\.\d+)-b(\d+)$", "", "1.9-b20 1.10-b2 1.10-b10", "1.10-b10"),
        (r"regex:(.*)", "", f"main sha256-{'a' * 64}.sig", "main"),
    ],
)
def test_the_winner_whatever_the_order(policy, running, tags, winner):
    assert {pick(make_policy(policy, (running,)), order) for order in itertools.permutations(tags.split())} == {winner}


def test_a_pattern_cannot_run_for_ever():
    assert pick(make_policy("regex:^(a+)+$"), ["a" * 127 + "b"]) is None


def test_a_port_is_not_a_tag():
    document, name = deployment("web semver:patch", "reg.example:5000/api:0.1.0"), "reg.example:5000/api:0.1.1"
    assert images_of(react(document, table((name, D1)))) == [f"{name}@{D1}"]


@pytest.mark.parametrize("running", ["2.17.2", "2.18.0-rc.1"])
def test_a_view_that_ends_early_does_not_go_below_the_running_version(running):
    found = decision(deployment("web semver:2.x", f"{R}:{running}"), table((f"{R}:2.17.1", D1)))
    assert (found.state, found.message) == (
        State.REFUSED,
        f"the newest known version, 2.17.1, is below the running {running}",
    )


def test_a_late_lower_version_changes_nothing():
    tags = table((f"{R}:2.17.2", D2), (f"{R}:2.17.1", D1))
    assert images_of(react(deployment(f"web={R} semver:2.x"), tags)) == [f"{R}:2.17.2@{D2}"]


def test_the_stamp_remembers_the_version_behind_a_placeholder():
    rolled = react(deployment(f"web={R} semver:2.x"), table((f"{R}:2.17.2", D2)))
    pod_spec(rolled)["containers"][0]["image"] = "placeholder"
    assert decision(rolled, table((f"{R}:2.17.1", D1))).state is State.REFUSED


def test_a_narrowed_range_does_go_down():
    tags = table((f"{R}:1.9.0", D1), (f"{R}:2.0.0", D2))
    document = react(deployment("web semver:*", f"{R}:1.0.0"), tags)
    document["metadata"]["annotations"][FOLLOW] = "web semver:1.x"
    assert images_of(document) == [f"{R}:2.0.0@{D2}"]
    assert images_of(react(document, tags)) == [f"{R}:1.9.0@{D1}"]


@pytest.mark.parametrize("running", ["2.0.0", f"2.0.0@{D2}"])
def test_but_never_from_a_version_that_someone_else_chose(running):
    assert decision(deployment("web semver:1.x", f"{R}:{running}"), table((f"{R}:1.9.0", D1))).state is State.REFUSED


def test_a_pattern_with_no_order_is_a_problem_and_never_a_guess():
    found = decision(deployment("web regex:^main_", f"{R}:main_1a2b"), table((f"{R}:main_ffe0", D1)))
    assert found.state is State.BROKEN
    assert "gives no order" in found.message


def test_a_tag_that_the_registry_lost_is_not_picked():
    tags = table((f"{R}:1.0.0", D1), (f"{R}:1.1.0", D2))
    document = deployment(f"web={R} semver:1.x")
    assert images_of(react(document, tags)) == [f"{R}:1.1.0@{D2}"]
    tags.report(registry_problem(f"{R}:1.1.0", "gone", missing=True))
    assert images_of(react(document, tags)) == [f"{R}:1.0.0@{D1}"]


@pytest.mark.parametrize("name", ["regex", "newest"])
def test_a_pattern_with_bytes_that_are_not_text_is_refused(name):
    # As a command's argument has them, from a terminal that is not UTF-8.
    with pytest.raises(BadInput, match="is not valid UTF-8"):
        make_policy(name + b":^caf\xe9-(.+)$".decode(errors="surrogateescape"))


@pytest.mark.parametrize("filler", [",", " ", ", "])
def test_a_long_run_of_separators_cannot_run_for_ever(filler):
    with pytest.raises(BadInput, match="is not patch, minor, major or a version range"):
        make_policy(f"semver:1.x{filler * 1_000_000}2.x")
