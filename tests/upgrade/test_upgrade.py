"""A rolling upgrade from the last release, one service at a time. Both versions are only ever seen from outside."""

import itertools
import json
import os
from collections import Counter
from datetime import UTC, datetime

import pytest

from tests.integration.journals import Received
from tools.sandbox.cluster import location
from tools.sandbox.objects import PAUSED, STAMP, digest, images_of, workload
from tools.sandbox.process import execute, until
from tools.sandbox.proxy import Proxy
from tools.sandbox.service import TAGWAKE, Service

pytestmark = pytest.mark.upgrade

ANNOUNCED = "registry.example/acme/api:prod"  # not an allowed registry, so it is never asked
SIDECAR = "registry.example/acme/proxy:2"
OVERRIDES = {"labelsOverrider": [{"operator": "add", "value": {"version": "{tag}"}}]}
STREAM_TRIGGER = {
    "from": {"kind": "ImageStreamTag", "name": "stream:prod"},
    "fieldPath": 'spec.template.spec.containers[?(@.name=="web")].image',
}


@pytest.fixture
def released():
    assert "RELEASED_TAGWAKE" in os.environ, "run this with `make test-upgrade`, which installs the last release"
    return os.environ["RELEASED_TAGWAKE"]


@pytest.fixture
async def site(sandbox, cluster, registry, brokers, ns):
    tls = cluster.certificates
    api = await Proxy.start(sandbox, cluster.url, tls.client_context(), tls.server_context())
    return Site(sandbox, cluster, api, registry, brokers, ns)


class Site:
    """The services, the workloads, and a ledger of the writes that each workload should have had so far."""

    def __init__(self, sandbox, cluster, api, registry, brokers, ns):
        self.sandbox, self.cluster, self.api, self.registry = sandbox, cluster, api, registry
        self.brokers, self.ns, self.repositories = brokers, ns, f"{registry.host}/{ns}"
        self.running = {"indexer": [], "reactor": []}
        self.things, self.versions, self.patches = {}, {}, Counter()
        self.triggers = 0
        self.numbers = itertools.count(1)

    async def start(self, command, program):
        flags = ["--brokers", self.brokers, "--cluster", self.ns]
        if command == "indexer":
            flags += ["--namespace", self.ns, "--stream-map", f"{self.ns}/*={self.repositories}/*"]
            flags += ["--poll-interval", 0.5, "--allow-registry", self.registry.host]
            flags += ["--insecure-registry", self.registry.host]
        config = self.cluster.write_kubeconfig(url=self.api.url, namespace=self.ns)
        self.running[command].append(await Service.start(self.sandbox, command, config, *flags, program=[program]))

    async def stop_oldest(self, command):
        service = self.running[command].pop(0)
        assert await service.process.terminate() == 0
        assert_clean_log(service)

    async def create(self, name, follow=None, images=None, *, triggers=1, **options):
        self.things[name] = thing = await self.cluster.create(workload(name, self.ns, follow, images, **options))
        self.versions[name] = thing["metadata"]["resourceVersion"]
        self.triggers += triggers

    async def populate(self):
        polled, versioned = f"{self.repositories}/web:prod", f"web={self.repositories}/worker semver:>=1.0 <2"
        await self.create("polled", f"web={polled}")
        await self.create("nightly", f"web={polled}", kind="CronJob")
        await self.create("announced", f"web={ANNOUNCED}")
        await self.create("semver", versioned, kind="StatefulSet")
        await self.create("overridden", versioned, annotations={"tagwake.dev/overrides": json.dumps(OVERRIDES)})
        await self.create("openshift", annotations={"image.openshift.io/triggers": json.dumps([STREAM_TRIGGER])})
        containers = {"web": "placeholder", "proxy": SIDECAR, "jobs": "placeholder"}
        await self.create("several", f"web={polled}\njobs={polled}", containers, triggers=2)
        await self.create("paused", f"web={polled}", labels={PAUSED: "true"})
        await self.create("broken", f"web={polled} no-such-policy:1")

    async def push(self, path, tag):
        return f"{self.repositories}/{path}:{tag}@{await self.registry.push(f'{self.ns}/{path}', tag)}"

    async def rolls_once(self, name, *images):
        async def rolled():
            live = await self.cluster.get(self.things[name])
            return live if images_of(live) == list(images) else None

        live = await until(rolled, f"{name} to have {images}", every=0.1)
        assert STAMP in live["metadata"]["annotations"]
        self.patches[location(live)] += 1
        self.versions[name] = live["metadata"]["resourceVersion"]
        return live

    async def settle(self):
        """A new follower of a new tag only rolls once a leader watches and polls, and a reactor has caught up."""
        name = f"barrier-{next(self.numbers)}"
        image = await self.push(name, "prod")
        await self.create(name, f"web={image.partition('@')[0]}")
        await self.rolls_once(name, image)

        async def idle():
            reactors = self.running["reactor"]
            ready = all([await each.is_ready() for each in reactors])
            held = sum([await each.metric("tagwake_triggers") for each in reactors])
            waiting = sum([await each.metric("tagwake_queue_depth") for each in reactors])
            return ready and held == self.triggers and not waiting

        await until(idle, f"the reactors to hold {self.triggers} triggers, with nothing to do", every=0.1)

    async def assert_no_extra_write(self):
        paths = (path.partition("?")[0] for method, path in self.api.requests if method == "PATCH")
        assert Counter(path for path in paths if "/events/" not in path) == self.patches
        live = {name: await self.cluster.get(thing) for name, thing in self.things.items()}
        assert {name: thing["metadata"]["resourceVersion"] for name, thing in live.items()} == self.versions

    async def assert_quiet(self):
        await self.settle()
        await self.assert_no_extra_write()
        for service in itertools.chain(*self.running.values()):
            assert await service.metric("tagwake_unreadable_records_total") == 0
            assert_clean_log(service)

    async def assert_a_push_rolls_each_follower_once(self):
        version = f"1.{next(self.numbers)}.0"
        web, stream = await self.push("web", "prod"), await self.push("stream", "prod")
        worker = await self.push("worker", version)
        self.before_announcing = datetime.now(UTC).isoformat()
        announced = await self.running["indexer"][-1].announce(ANNOUNCED, digest(version))
        await self.rolls_once("polled", web)
        await self.rolls_once("nightly", web)
        await self.rolls_once("several", web, SIDECAR, web)
        await self.rolls_once("announced", announced)
        await self.rolls_once("openshift", stream)
        await self.rolls_once("semver", worker)
        assert (await self.rolls_once("overridden", worker))["metadata"]["labels"] == {"version": version}
        await self.assert_quiet()

    async def assert_an_older_event_is_refused(self):
        """It is older than the last announcement, whichever version took and applied that."""

        async def refusals():
            return [await each.metric("tagwake_image_events_total", outcome="late") for each in self.running["reactor"]]

        async def refused_by_all():
            return all(now > then for now, then in zip(await refusals(), before, strict=True))

        before = await refusals()
        await self.running["indexer"][-1].announce(ANNOUNCED, digest("older"), self.before_announcing)
        await until(refused_by_all, "every reactor to refuse the older event", every=0.1)
        await self.assert_quiet()

    async def history(self):
        flags = ("--brokers", self.brokers, "--cluster", self.ns, "-n", self.ns, "-o", "json")
        return json.loads((await execute(TAGWAKE, "history", *flags)).out)

    async def run_for_a_while(self, released):
        await self.populate()
        for command in self.running:
            await self.start(command, released)
        for _ in range(2):  # so that each stamp names an earlier image too
            await self.assert_a_push_rolls_each_follower_once()

    async def upgrade(self):
        for command in self.running:
            await self.start(command, TAGWAKE)
            await self.stop_oldest(command)

    async def assert_all_is_well(self):
        await self.assert_quiet()
        await self.assert_an_older_event_is_refused()
        await self.assert_a_push_rolls_each_follower_once()


def assert_clean_log(service):
    output = service.process.output()
    assert "Traceback" not in output
    assert "unreadable" not in output


@pytest.mark.parametrize("order", [("indexer", "reactor"), ("reactor", "indexer")], ids="-then-".join)
async def test_a_rolling_upgrade_writes_nothing_and_misses_nothing(site, released, order):
    await site.populate()
    for command in order:
        await site.start(command, released)
    await site.assert_a_push_rolls_each_follower_once()

    for command in order:
        await site.start(command, TAGWAKE)
        await site.assert_all_is_well()  # with the old replica and the new side by side
        await site.stop_oldest(command)
        await site.assert_all_is_well()

    for command in order:
        await site.stop_oldest(command)
    await site.assert_no_extra_write()  # a reactor finishes its patches before it exits, so none is still to come


def told(events):
    """Without the barriers, which are created after the upgrade."""
    names = ((each["data"]["workload"]["name"], each["type"]) for each in events)
    return sorted(each for each in names if not each[0].startswith("barrier-"))


async def test_an_upgrade_tells_nothing_of_the_past_and_all_of_the_next_push(site, released, sandbox):
    await site.run_for_a_while(released)
    received, kafka = await Received.start(sandbox), ("--brokers", site.brokers, "--cluster", site.ns)
    await Service.start(sandbox, "notifier", None, *kafka, env={"TAGWAKE_NOTIFY": received.url})
    await site.upgrade()
    await site.assert_quiet()
    await until(lambda: received, "the barrier's outcome")
    assert told(await site.history()) == told(received) == []

    await site.assert_a_push_rolls_each_follower_once()
    followers = ("announced", "nightly", "openshift", "overridden", "polled", "semver", "several")
    await until(lambda: len(told(received)) >= len(followers), "the push's outcomes")
    assert told(await site.history()) == told(received) == [(each, "dev.tagwake.updated") for each in followers]


@pytest.mark.parametrize("denial", ["deny_creation", "deny_writes"])
async def test_the_released_acls_cost_only_the_history_and_that_is_said_once(site, released, broker, denial):
    site.brokers = broker.address
    await site.run_for_a_while(released)
    async with getattr(broker, denial)(topic := f"tagwake.{site.ns}.outcomes"):
        await site.upgrade()
        await site.assert_all_is_well()
        (indexer,), (reactor,) = site.running.values()
        assert await indexer.metric("tagwake_missing_rights", resource="outcomes topic") == 1
        (line,) = (each for each in indexer.process.output().splitlines() if "outcomes" in each)
        assert (topic in line, "Write" in line, "outcomes" in reactor.process.output()) == (True, True, False)
