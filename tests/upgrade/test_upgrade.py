"""Stop the last release, and start today's code on what it stored. Both are only ever seen from outside."""

import json
import os
from collections import Counter
from datetime import UTC, datetime

import pytest

from tools.sandbox.cluster import Cluster
from tools.sandbox.kubelet import Kubelet
from tools.sandbox.objects import digest, images_of, workload
from tools.sandbox.process import execute, until
from tools.sandbox.proxy import Proxy
from tools.sandbox.service import TAGWAKE, TOKEN, Service

pytestmark = pytest.mark.upgrade

ANNOUNCED = "registry.example/acme/api:prod"  # not an allowed registry, so it is never asked
OVERRIDES = json.dumps({"labelsOverrider": [{"operator": "add", "value": {"version": "{tag}"}}]})
RULES = {"guarded": "onFailure: rollback", "unapproved": "approval: required", "young": "minAge: 1h"}
HELD = {
    "paused": ("paused", None),
    "rejecting": ("gated", "rejected"),
    "unapproved": ("gated", "approval"),
    "young": ("gated", "min-age"),
}


@pytest.fixture
def released():
    assert "RELEASED_TAGWAKE" in os.environ, "run this with `make test-upgrade`, which installs the last release"
    return os.environ["RELEASED_TAGWAKE"]


@pytest.fixture(scope="module")
async def cluster(servers):
    """One in which pods run, so that the release has health to judge and to record."""
    cluster = await Cluster.start(servers)
    await cluster.start_control_plane(servers)
    kubelet = await Kubelet.start(servers, cluster)
    yield cluster
    kubelet.check()


@pytest.fixture(params=["kafka", "disk"])
def storage(request, ns, tmp_path):
    if request.param == "kafka":
        return "--brokers", request.getfixturevalue("brokers"), "--cluster", ns
    return "--data-dir", tmp_path / "data"


@pytest.fixture
async def site(sandbox, cluster, registry, ns, storage):
    tls = cluster.certificates
    api = await Proxy.start(sandbox, cluster.url, tls.client_context(), tls.server_context())
    return Site(sandbox, cluster, api, registry, ns, storage)


class Site:
    """A namespace's workloads, and the one version of tagwake that runs there."""

    def __init__(self, sandbox, cluster, api, registry, ns, storage):
        self.sandbox, self.cluster, self.api, self.registry = sandbox, cluster, api, registry
        self.ns, self.storage, self.repositories = ns, storage, f"{registry.host}/{ns}"
        self.things = {}

    async def start(self, program):
        config, host = self.cluster.write_kubeconfig(url=self.api.url, namespace=self.ns), self.registry.host
        watching = ("-n", self.ns, "--poll-interval", 0.5, "--allow-registry", host, "--insecure-registry", host)
        commands = {"indexer": watching, "reactor": ()} if "--brokers" in self.storage else {"run": watching}
        self.services = [
            await Service.start(self.sandbox, command, config, *self.storage, *flags, program=[program])
            for command, flags in commands.items()
        ]
        self.program, self.indexer, self.reactor = program, self.services[0], self.services[-1]

    async def stop(self):
        for service in self.services:
            assert await service.metric("tagwake_unreadable_records_total") == 0
            assert await service.process.terminate() == 0
            assert "Traceback" not in service.process.output()

    async def command(self, *words, check=True):
        flags = ("--kubeconfig", self.cluster.kubeconfig, "-n", self.ns, "-o", "json")
        env = {"TAGWAKE_SERVER": self.indexer.url, "TAGWAKE_TOKEN": TOKEN}
        return json.loads((await execute(self.program, *words, *flags, env=env, check=check)).out)

    async def get(self, route):
        async with self.indexer.session.get(f"{self.indexer.url}/v1/{route}", raise_for_status=True) as response:
            return await response.json()

    async def create(self, name, tag, policy="", **options):
        rule = f"web={tag.rpartition(':')[0]} {policy}" if policy else f"web={tag}"
        self.things[name] = await self.cluster.create(workload(name, self.ns, rule, {"web": tag}, **options))

    async def populate(self):
        web, worker = f"{self.repositories}/web:prod", f"{self.repositories}/worker:1.0.0"
        for name in ("polled", "paused", "rejecting"):
            await self.create(name, web)
        for name, rules in RULES.items():
            await self.create(name, web, annotations={"tagwake.dev/rollout": rules})
        await self.create("nightly", web, kind="CronJob")
        await self.create("announced", ANNOUNCED)
        await self.create("semver", worker, "semver:^1", kind="StatefulSet")
        await self.create("overridden", worker, "semver:^1", annotations={"tagwake.dev/overrides": OVERRIDES})
        await self.create("newest", (await self.push("app", "sha-0")).partition("@")[0], "newest:^sha-")

    async def push(self, path, tag):
        return f"{self.repositories}/{path}:{tag}@{await self.registry.push(f'{self.ns}/{path}', tag)}"

    async def release(self, number):
        """Moves every followed tag, and returns the image of each workload that nothing holds, once it has it."""
        images = {
            **dict.fromkeys(("polled", "nightly", "guarded"), await self.push("web", "prod")),
            **dict.fromkeys(("semver", "overridden"), await self.push("worker", f"1.{number}.0")),
            "newest": await self.push("app", f"sha-{number}"),
            "announced": await self.indexer.announce(ANNOUNCED, digest(number)),
        }
        for name, image in images.items():
            await self.rolled(name, image)
        return images

    async def rolled(self, name, image):
        async def has_it():
            return images_of(await self.cluster.get(self.things[name])) == [image]

        await until(has_it, f"{name} to have {image}", every=0.1)

    async def healthy(self):
        async def all_are():
            judged = (await self.get("health"))["workloads"]
            return all(each["health"]["state"] in ("healthy", "unproven") for each in judged)

        await until(all_are, "every rollout to end", 60, every=0.1)

    async def settle(self):
        """A new follower of a new tag only rolls once a leader watches and polls, and the reactor has caught up."""

        async def is_idle():
            triggers = await self.reactor.metric("tagwake_triggers")
            return triggers == len(self.things) and not await self.reactor.metric("tagwake_queue_depth")

        name = f"barrier-{len(self.things)}"
        image = await self.push(name, "prod")
        await self.create(name, image.partition("@")[0], kind="CronJob")
        await self.rolled(name, image)
        await until(is_idle, "the reactor to have nothing to do", every=0.1)

    async def state(self):
        """All that must outlast an upgrade, without the barriers."""
        tags, rows = await self.get("images"), await self.command("status", check=False)
        fields = ("workload", "state", "running", "gate", "waiting", "until")
        lists = {
            "tags": tags["images"],
            "arrivals": tags["arrivals"],
            "facts": (await self.get("facts"))["facts"],
            "health": [(each["key"], each["health"]["state"]) for each in (await self.get("health"))["workloads"]],
            "history": await self.command("history"),
            "status": [{field: row[field] for field in fields} for row in rows],
            "versions": [
                (name, (await self.cluster.get(thing))["metadata"]["resourceVersion"])
                for name, thing in self.things.items()
            ],
        }
        return {
            name: sorted((each for each in items if "barrier-" not in str(each)), key=str)
            for name, items in lists.items()
        }

    def patches(self):
        paths = (path.partition("?")[0] for method, path in self.api.requests if method == "PATCH")
        return Counter(path.rpartition("/")[2] for path in paths if "barrier-" not in path and "/events/" not in path)


def held(state):
    rows = (row for row in state["status"] if row["state"] != "current")
    return {row["workload"].partition("/")[2]: (row["state"], row["gate"]) for row in rows}


async def leave_state(site):
    """Returns the image that waits for approval."""
    await site.populate()
    await site.settle()  # so that `newest:` has had its first list
    first = await site.release(1)
    for name in HELD:
        await site.rolled(name, first["polled"])
    await site.healthy()
    await site.command("pause", "deploy/paused")

    waiting = (await site.release(2))["polled"]
    await site.rolled("rejecting", waiting)
    await site.command("reject", "deploy/rejecting")
    await site.settle()
    await site.healthy()
    await site.settle()
    return waiting


async def test_an_upgrade_writes_nothing_and_loses_nothing(site, released):
    long_ago = datetime.now(UTC).isoformat()
    await site.start(released)
    waiting = await leave_state(site)
    before = await site.state()
    assert all(before.values())
    assert held(before) == HELD
    await site.stop()
    patches = site.patches()

    await site.start(TAGWAKE)
    await site.indexer.announce(ANNOUNCED, digest("older"), long_ago)
    await until(lambda: site.reactor.metric("tagwake_image_events_total", outcome="late"), "a refusal")
    await site.settle()
    assert await site.state() == before
    assert site.patches() == patches

    # The next push rolls each follower once. The rejection was of one digest, and the other holds stay.
    images = await site.release(3)
    await site.rolled("rejecting", images["polled"])
    # Only the stored facts know this digest, now that the tag has moved on.
    await site.command("approve", "deploy/unapproved", waiting.partition("@")[2])
    await site.rolled("unapproved", waiting)
    await site.settle()
    after = await site.state()
    await site.stop()

    followers = Counter([*images, "rejecting", "unapproved"])
    news = [each for each in after["history"] if each not in before["history"]]
    updated = Counter(each["data"]["workload"]["name"] for each in news if each["type"] == "dev.tagwake.updated")
    assert updated == followers
    for name, count in (site.patches() - patches).items():
        records = name in followers and name in RULES  # its health takes one more patch, when the soak ends
        assert count <= followers[name] + records, name
    assert held(after) == {name: hold for name, hold in HELD.items() if name != "rejecting"}
