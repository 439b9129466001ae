"""Real shapes of tags, through the commands and a real registry."""

import json

import pytest

from tests.support import DATA
from tools.sandbox.cluster import in_parallel
from tools.sandbox.objects import digest, workload

CASES = json.loads((DATA / "cases/tags.json").read_text())
EXPECTED = {f"case-{number}": case["expect"] for number, case in enumerate(CASES)}


@pytest.fixture
def workloads(registry, ns):
    return [
        workload(name, ns, f"web {case['rule']}", {"web": f"{registry.host}/{ns}/{name}:{case['running']}"})
        for name, case in zip(EXPECTED, CASES, strict=True)
    ]


def tag_of(image):
    return image.partition("@")[0].rpartition(":")[2]


async def test_plan_picks_what_each_case_expects(registry, ns, workloads, tagwake):
    pushes = zip(EXPECTED, CASES, strict=True)
    await in_parallel(registry.push(f"{ns}/{name}", tag) for name, case in pushes for tag in case["tags"])
    flags = ("--insecure-registry", registry.host, "-o", "json")
    plan = await tagwake("plan", "-f", "-", *flags, stdin=json.dumps(workloads), code=1)
    assert {row["state"] for row in plan["triggers"]} == {"pending"}
    assert {row["key"].rpartition("/")[2]: tag_of(row["newest"]) for row in plan["triggers"]} == EXPECTED


@pytest.mark.parametrize("order", [list, reversed])
async def test_replay_ends_where_each_case_expects(registry, ns, workloads, tagwake, order):
    lines = [{"type": "ADDED", "object": each} for each in workloads]
    for name, case in zip(EXPECTED, CASES, strict=True):
        repository = f"{registry.host}/{ns}/{name}"
        lines += [
            {"name": f"{repository}:{tag}", "image": f"{repository}@{digest(tag)}"} for tag in order(case["tags"])
        ]
    # A lower version that comes first is refused, which counts as a problem.
    replayed = await tagwake("replay", "-", "-o", "json", stdin="\n".join(map(json.dumps, lines)), code=1)
    outcomes = map(json.loads, replayed.out.splitlines())
    assert {o["key"].rpartition("/")[2]: tag_of(o["images"]["web"]) for o in outcomes if "images" in o} == EXPECTED


async def test_explain_names_the_tag_that_was_passed_over_for_its_suffix(cluster, registry, ns, tagwake):
    for tag in ("1.27.4", "1.27.4-alpine3.21"):
        await registry.push(ns, tag)
    image = f"{registry.host}/{ns}:1.27.3-alpine3.20@{await registry.push(ns, '1.27.3-alpine3.20')}"
    await cluster.create(workload("web", ns, "web semver:minor", {"web": image}))
    explain = ("explain", "deploy/web", "--insecure-registry", registry.host)
    (trigger,) = (await tagwake(*explain, "-o", "json"))["triggers"]
    assert (trigger["state"], trigger["passedOver"]) == ("current", "1.27.4-alpine3.21")
    said = (await tagwake(*explain)).out
    assert "1.27.4-alpine3.21 is newer, but its suffix differs from the running tag's, which is -alpine3.20" in said
