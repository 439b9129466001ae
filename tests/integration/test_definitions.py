"""tagwake before the definitions are there, while they are, and after they have gone. It has a cluster of its own."""

import json

import pytest

from tools.sandbox.cluster import Cluster
from tools.sandbox.objects import digest, workload
from tools.sandbox.process import Sandbox, until

BINDING = "validatingadmissionpolicybinding/approvals.tagwake.dev"


@pytest.fixture(scope="module")
async def cluster():
    async with Sandbox() as sandbox:
        yield await Cluster.start(sandbox)


@pytest.fixture(params=["memory", "kafka"])
def log_flags(request, ns):
    flags = ("--brokers", request.getfixturevalue("brokers"), "--cluster", ns) if request.param == "kafka" else ()
    return lambda: flags


async def test_the_definitions_come_and_go_and_no_release_stops(start, cluster, ns, tagwake, rolled, log_flags):
    tag, definitions = f"127.0.0.1:1/{ns}/web:prod", (await tagwake("crds")).out
    web = workload(
        "web", ns, "*", {"web": f"{tag}@{digest(0)}"}, annotations={"tagwake.dev/rollout": "approval: required"}
    )
    await cluster.create(web)
    app = await start()

    async def approved(number, *flags):
        image = await app.announce(tag, digest(number))
        (result,) = await tagwake("approve", "deploy/web", digest(number), *flags, "-o", "json")
        await rolled(web, image)
        return result

    async def outcomes():
        listed = await cluster.kubectl("get", "followers", "-n", ns, "-o", "json", check=False)
        return [each["id"] for item in json.loads(listed.out or '{"items": []}')["items"] for each in item["outcomes"]]

    assert "approval" not in await approved(1)
    assert "this cluster has no Followers" in (await tagwake("history", code=2)).err

    await cluster.kubectl("apply", "--server-side", "-f", "-", stdin=definitions)
    await cluster.kubectl("delete", BINDING)
    whole = await tagwake("history", "--server", app.url, "-o", "json")
    assert await until(outcomes, "a Follower", 30, 0.5) == [each["id"] for each in whole]
    unchecked = await approved(2, "--now")
    assert list(unchecked["after"]["verdicts"].values()) == ["approved"]
    assert "skips no gate" in unchecked["advice"][0]

    await cluster.kubectl("delete", "--ignore-not-found", "-f", "-", stdin=definitions)
    assert "approval" not in await approved(3)
    (row,) = await tagwake("status", "--server", app.url, "-o", "json")
    assert (row["state"], row["running"]) == ("current", f"{tag}@{digest(3)}")
