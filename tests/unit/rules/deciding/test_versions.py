"""Tags as real images write them."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagwake.errors import BadInput
from tagwake.rules.policies import make_policy, pick
from tagwake.rules.reasons import Reason
from tagwake.status.workload import skipped_tag
from tests.support import D1, D2, ROOT, R, decision, deployment, entry_of, react, table
from tools.sandbox.objects import images_of


def moved_to(running, rule, tags):
    document = deployment(f"web {rule}", f"{R}:{running}")
    (image,) = images_of(react(document, table(*((f"{R}:{tag}", D1) for tag in tags))))
    return image.partition("@")[0].rpartition(":")[2]


@pytest.mark.parametrize(
    ("running", "rule", "tags", "expected"),
    [
        ("17.0.8.1_1-jre", "semver:patch", "17.0.9_9-jre 17.0.9_9-jdk", "17.0.9_9-jre"),
        ("v1.30.2-rke2r1", "semver:patch", "v1.30.2-rke2r2", "v1.30.2-rke2r2"),
        ("v1.11.1-eksbuild.9", "semver:patch", "v1.11.1-eksbuild.11", "v1.11.1-eksbuild.11"),
        ("17.3.1-ce.0", "semver:minor", "17.3.1-ce.1 17.4.0-ee.0", "17.3.1-ce.1"),
        ("9.6_p1-r0-ls150", "semver:*", "9.7_p1-r4-ls170 9.7_p1-r4-ls169", "9.7_p1-r4-ls170"),
        ("16.4.0-debian-12-r4", "semver:minor", "16.6.0-debian-13-r0", "16.4.0-debian-12-r4"),
        ("3.9.6-eclipse-temurin-17", "semver:*", "3.9.9-eclipse-temurin-21", "3.9.6-eclipse-temurin-17"),
        ("16-3.4", "semver:*", "16-3.5 17-3.5", "16-3.4"),
        ("1.2.3-386", "semver:*", "1.2.3-1809 1.2.4-386", "1.2.4-386"),
        ("3.12.1-dev", "semver:*", "3.12.2-dev 3.13.0", "3.12.2-dev"),
        ("1.2.3_arm64", "semver:*", "1.2.4_amd64 1.2.4", "1.2.3_arm64"),
        ("10.1.0-jdk21", "semver:*", "11.0.0-M4-jdk21 10.1.1-jdk21", "10.1.1-jdk21"),
        ("3.13.0-slim", "semver:*", "3.14.0a1-slim 3.14.0b2-slim 3.14.0-slim-rc1", "3.13.0-slim"),
        ("3.14.0a7", "semver:* prerelease", "3.14.0a10 3.14.0b1", "3.14.0b1"),
        ("17beta1-bookworm", "semver:minor", "16.9-bookworm 17.0-bookworm", "17.0-bookworm"),
        ("1.2.0", "semver:<2 prerelease", "1.3.0-rc.1 2.0.0-rc.1", "1.3.0-rc.1"),
        ("1.2.0", "semver:patch prerelease", "1.2.1-rc.1 1.2.1-beta.9 1.3.0", "1.2.1-rc.1"),
        ("10.11.4", "semver:*", "10.11.5 2021.12.16", "10.11.5"),
        ("v5.8.1", "semver:>=2021", "2021.12.16", "2021.12.16"),
        ("stable-alpine", "semver:*", "1.27.3 1.26.2-alpine", "1.26.2-alpine"),
        ("alpine3.20", "semver:*", "1.27.3-alpine3.21 1.27.2-alpine3.20", "1.27.2-alpine3.20"),
        ("lts-jdk17", "semver:^2", "2.452.1-lts-jdk17 2.460-jdk17", "2.452.1-lts-jdk17"),
        ("latest", "semver:1.x-alpine", "1.12.0 1.11.0-alpine", "1.11.0-alpine"),
        ("1.2.3", "semver:1.x-alpine", "1.12.0 1.11.0-alpine", "1.2.3"),
        ("1.2.3-p100", "semver:minor", "1.2.4-p40", "1.2.3-p100"),
        ("11.2.0", "semver:minor", "11.2.0-security-01", "11.2.0-security-01"),
        ("11.2.0-security-01-ubuntu", "semver:minor", "11.2.0-ubuntu 11.3.0-ubuntu 11.4.0", "11.3.0-ubuntu"),
        ("20-alpine", "semver:major", "22-alpine 2024-alpine 804213-alpine", "22-alpine"),
        ("bookworm", "semver:*", "13.1", "bookworm"),
        ("REPLACE_ME", "semver:*", "1.0.0", "1.0.0"),
        ("1.2.0", '"semver:^1"', "1.3.0", "1.3.0"),
        ("1.2.0", 'Semver:"~> 1.2"', "1.2.5 1.3.0", "1.2.5"),
        ("main-9", r"regex:'^main-(\d+)$'", "main-10", "main-10"),
    ],
)
def test_what_is_picked(running, rule, tags, expected):
    assert moved_to(running, rule, tags.split()) == expected


@pytest.mark.parametrize(
    ("text", "admitted"),
    [
        (">1.2", "1.3.0 2.0.0"),
        ("<=1.2", "0.2.3 0.3.0 1.2.0 1.2.9 1.2.9.1"),
        ("^0.2", "0.2.3"),
        ("~1", "1.2.0 1.2.9 1.2.9.1 1.3.0"),
        ("1.2.9", "1.2.9 1.2.9.1"),
        (">=1 !=1.2.x", "1.3.0 2.0.0"),
        ("1.2.9.1 - 1.3", "1.2.9.1 1.3.0"),
        ("<0.3 || >=02.00", "0.2.3 2.0.0"),
    ],
)
def test_a_bound_covers_all_that_it_leaves_unsaid(text, admitted):
    tags = ["0.2.3", "0.3.0", "1.2.0", "1.2.9", "1.2.9.1", "1.3.0", "2.0.0"]
    assert [tag for tag in tags if pick(make_policy(f"semver:{text}"), [tag])] == admitted.split()


@pytest.mark.parametrize("text", ["Semver:\u201c~> 1.2\u201d", "regex:\u2018^v(.+)$\u2019", "newest:main\u2013.*"])
def test_a_typographic_quote_or_dash_is_named(text):
    with pytest.raises(BadInput, match="it has a typographic"):
        make_policy(text)


@pytest.mark.parametrize("text", ["", "1.2 ||", ">=", "1..2", "1.2 -", "1.2-1.9", ">=1.2 soon", "1" * 201])
def test_what_is_no_range(text):
    with pytest.raises(BadInput, match="version range"):
        make_policy(f"semver:{text}")


@pytest.mark.parametrize(
    "image", [":8u392-b08-jre", ":jdk-21.0.4", ":RELEASE.2024-10-13T13-34-11Z", ":3f2a1bc", f"@{D2}"]
)
def test_a_running_version_that_cannot_be_read_moves_nowhere_and_says_so(image):
    found = decision(deployment("web semver:*", R + image), table((f"{R}:99.0.0", D1)))
    assert (found.reason, found.change) == (Reason.CANNOT_COMPARE, None)
    assert "cannot be read as a version" in found.message


def test_a_move_to_a_mirror_keeps_the_variant():
    document = deployment(f"web={R} semver:16.x", "docker.io/acme/api:16.1-alpine")
    assert images_of(react(document, table((f"{R}:16.4", D1), (f"{R}:16.3-alpine", D2)))) == [f"{R}:16.3-alpine@{D2}"]


@pytest.mark.parametrize(
    ("rule", "warning"),
    [
        ("semver:6.2.x-0", "add the word prerelease"),
        ("semver:>=1.0.0-rc.1", "add the word prerelease"),
        ("semver:6.2.x-0 prerelease", None),
        ("semver:>=1 <2.0.0-0", None),
        ("regex:^main-([0-9a-f]{7})$", "hashes have no order"),
        ("regex:^(?:main|dev)-(?P<sha>[[:xdigit:]]+)$", "hashes have no order"),
        (r"regex:^main-(\w{40})$", "hashes have no order"),
        ("regex:^sha-(.+)$", "hashes have no order"),
        (r"regex:^main-[0-9a-f]+-(\d+)$", None),
        (r"regex:^(\d+)-([0-9a-f]{7})$", None),
        ("regex:^r-(.+)$", None),
    ],
)
def test_a_rule_that_may_surprise_its_author_warns(rule, warning):
    warnings = entry_of(deployment(f"web {rule}", f"{R}:1.0.0")).asked.warnings
    assert [warning in each for each in warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("running", "tags", "expected"),
    [
        ("1.27.2-alpine3.20", "1.27.3-alpine3.20 1.27.4 1.27.4-alpine3.21 1.27.4-alpine3.21-slim", "1.27.4-alpine3.21"),
        ("1.27.2-alpine", "1.27.4 1.27.4-alpine 1.27.4-alpine-slim", None),
        ("1.27.2-alpine", "1.27.2 1.27.1-perl", None),
        ("8.0.36-28", "8.0.37-29", "8.0.37-29"),
        ("6.5.0-101", "6.5.0-101 6.5.2-9 6.5.2-85", "6.5.2-85"),
        ("6.5.0-101", "6.5.0-99 6.5.0-101 6.5.0-102", "6.5.0-102"),
        ("6.5.0-101", "6.5.0-99 6.5.0-101", None),
        ("v5.8.1", "2021.12.1", "2021.12.1"),
    ],
)
def test_the_tag_that_was_passed_over_is_the_newest_and_the_most_alike(running, tags, expected):
    entry = entry_of(deployment("web semver:*", f"{R}:{running}"))
    found = skipped_tag(entry, entry.triggers[0], tags.split())
    assert (found and found[0]) == expected


# Tags are built from their parts, so that the truth about them does not come from the code that reads them.
STAGES = ["a1", "-alpha.2", "b2", "-beta.10", "rc1", "-rc.2", ""]
VARIANTS = [
    "",
    "-alpine",
    "-alpine3.20",
    "-slim",
    "-jre",
    "-jre-windowsservercore-ltsc2022",
    "-debian-12",
    "-dev",
    "-1809",
]


KINDS = st.tuples(st.sampled_from(VARIANTS), st.sampled_from(["", "", "-r", "-ls"]))


@st.composite
def tags(draw, kinds=KINDS):
    """A tag, its variant with its counter's name, and its place in the order."""
    numbers, stage = draw(st.lists(st.integers(0, 3), min_size=1, max_size=4)), draw(st.sampled_from([*STAGES, "", ""]))
    (variant, counter), count = draw(kinds), draw(st.integers(0, 12))
    text = draw(st.sampled_from(["", "v"])) + ".".join(map(str, numbers)) + stage + variant
    height = [*numbers, 0, 0, 0][:4], STAGES.index(stage), count if counter else 0
    return text + (f"{counter}{count}" if counter else ""), (variant, counter), height


RULES = st.sampled_from(
    ["*", "major", "minor", "patch", "1.x", "^2", "<2", ">=1.2 !=2", "* prerelease", "<3 prerelease"]
)


@given(tags(), RULES, st.data())
def test_the_variant_never_changes_and_the_version_never_goes_down(running, rule, data):
    offered = data.draw(st.lists(tags() | tags(st.just(running[1])), max_size=20))
    known = {text: (variant, height) for text, variant, height in (running, *offered)}
    variant, height = known[moved_to(running[0], f"semver:{rule}", list(known))]
    assert variant == running[1]
    assert height >= running[2]


@given(st.from_regex(r"[a-z0-9][a-z0-9_.-]{0,12}", fullmatch=True), st.lists(tags(), max_size=10))
def test_whatever_the_rest_of_the_running_tag_is_its_last_word_is_kept(running, offered):
    after = moved_to(f"{running}-qux", "semver:*", [text + suffix for text, *_ in offered for suffix in ("", "-qux")])
    assert after.endswith("-qux")


def test_the_manuals_examples_hold():
    rows = re.findall(
        r"^\| \S+ \| `(.+?)` \| `(.+?)` \| (.+?) \| `(.+?)`", (ROOT / "docs/triggers.md").read_text(), re.M
    )
    assert len(rows) > 10
    for running, rule, offered, expected in rows:
        assert moved_to(running, rule, re.findall("`(.+?)`", offered)) == expected
