import asyncio
import contextlib
import itertools
import json
import os

import pytest
import yaml

from tagwake.model.source import SourceKey
from tagwake.runtime.http import listening
from tagwake.runtime.service import together
from tagwake_cli.commands.services import RunFlags, run, wired
from tagwake_indexer.followers.writer import FollowerWriter
from tests.forked import run_forked
from tools.sandbox.clock import MovableClock
from tools.sandbox.cluster import RequestFailed, collection
from tools.sandbox.objects import DEFINITIONS, define, digest, images_of, install_kind, workload
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy
from tools.sandbox.service import HOOK_SECRET, TOKEN, Endpoint, client_session


class App(Endpoint):
    """`tagwake run` inside the test's process, so that its clock can be moved and its queue seen."""

    _barriers = itertools.count()

    async def start(self, sandbox, cluster, namespace, arguments, clock):
        self.cluster, self.namespace = cluster, namespace
        flags = RunFlags.checked(run.make_context("run", [*map(str, arguments), "--listen", self.address]).params)
        if not (flags.brokers or flags.data_dir):
            flags = flags.model_copy(update={"in_memory": True})
        self.wiring = await sandbox.enter_async_context(contextlib.AsyncExitStack())
        services = await self.wiring.enter_async_context(wired(flags, clock))
        self.has_folder = flags.data_dir is not None
        self.indexer, self.reactor, *_ = services
        self.results = {}  # the reactor's last for each workload
        self.reactor._reporter._sinks.append(lambda report: self.results.update({report.result.key: report.result}))
        self.task = asyncio.create_task(together(*(service.run() for service in services)))
        sandbox.push_async_callback(self.stop)
        ready = lambda: self.task.result() if self.task.done() else all(each.ready() for each in services)  # noqa: E731
        await sandbox.enter_async_context(
            listening((flags.listen.host, flags.listen.port), self.indexer.routes(), ready)
        )
        await until(ready, "tagwake to be ready")
        return self

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])
        assert self.task.cancelled(), self.task.exception()
        if self.has_folder:  # the next one needs it
            await self.wiring.aclose()

    async def settled(self):
        """Everything that happened to Deployments and tags before this call has been dealt with."""
        name = f"barrier-{next(self._barriers)}"
        image = await self.announce(f"127.0.0.1:1/{name}:1", digest(name))
        await self.cluster.create(workload(name, self.namespace, "*", {"web": image}))
        reactor = self.reactor

        def arrived():
            tag = reactor._tags.table.latest(SourceKey.named(image.partition("@")[0]))
            return tag and f"deployments.apps/{self.namespace}/{name}" in reactor._entries.cache.entries

        await until(arrived, "the barrier")
        await reactor._entry_reader.catch_up()  # on Kafka, what came before it may be in another partition
        await until(reactor.idle, "tagwake to settle")

    async def state(self, state):
        return await self.metric("tagwake_triggers", state=state)


@pytest.fixture
async def clock():
    made = MovableClock()
    yield made
    made.stop()


@pytest.fixture
async def api(sandbox, cluster):
    """The API server as tagwake sees it."""
    tls = cluster.certificates
    return await Proxy.start(sandbox, cluster.url, tls.client_context(), tls.server_context())


@pytest.fixture
def log_flags():
    """Gives the flags that choose the log for each start: none, so it is in memory."""
    return tuple


@pytest.fixture
def start(sandbox, cluster, api, ns, clock, log_flags, monkeypatch):
    """Made-up registries are never looked up: polling is off unless a test allows its own registry."""
    monkeypatch.setenv("TAGWAKE_TOKEN", TOKEN)
    monkeypatch.setenv("TAGWAKE_HOOK_SECRET", HOOK_SECRET)

    async def start(*flags, poll=None, every=0.1, token=""):
        polling = (
            ("--poll-interval", every, "--allow-registry", poll, "--insecure-registry", poll)
            if poll
            else ("--poll-interval", 0)
        )
        arguments = ("--kubeconfig", cluster.write_kubeconfig(token, api.url, ns), "--namespace", ns, *polling, *flags)
        return await App(await client_session(sandbox)).start(sandbox, cluster, ns, (*log_flags(), *arguments), clock)

    return start


@pytest.fixture
def rolled(cluster):
    async def rolled(thing, *images, timeout=30):
        async def has_them():
            live = await cluster.get(thing)
            return live if images_of(live) == list(images) else None

        return await until(has_them, f"{thing['metadata']['name']} to have {images}", timeout)

    return rolled


@pytest.fixture
def event(cluster, ns):
    """Waits for tagwake's Events of a reason, and returns their notes."""

    async def event(reason, containing=""):
        async def notes():
            listed = await cluster.request("GET", f"/apis/events.k8s.io/v1/namespaces/{ns}/events")
            return [each["note"] for each in listed["items"] if each["reason"] == reason and containing in each["note"]]

        return await until(notes, f"an Event {reason} with {containing!r}", every=0.1)

    return event


@pytest.fixture(autouse=True)
def followers_are_written(monkeypatch):
    """Waits until no leader in this process is about to write a Follower. One that cannot write gets five seconds."""
    running, run = set(), FollowerWriter.run

    async def noting(writer):
        running.add(writer)
        try:
            await run(writer)
        finally:
            running.discard(writer)

    def is_busy(writer):
        return writer._dirty.keys or writer._round_began is not None or writer._fleeting_since

    async def wait():
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(5):
                for writer in [each for each in running if each._stored.listed_in]:
                    await writer._state.catch_up()
                    await until(lambda writer=writer: writer not in running or not is_busy(writer), "the Followers")

    monkeypatch.setattr(FollowerWriter, "run", noting)
    return wait


@pytest.fixture
def tagwake(cluster, ns, followers_are_written):
    async def tagwake(*arguments, code=0, **options):
        await followers_are_written()
        env = {
            "KUBECONFIG": str(cluster.write_kubeconfig(namespace=ns)),
            "TAGWAKE_TOKEN": TOKEN,
            "SSL_CERT_FILE": os.devnull,  # the system's CAs are of no use here, and take a tenth of a command's time
            **options.pop("env", {}),
        }
        result = await run_forked(*arguments, env=env, **options)
        assert (result.code, "Traceback" in result.err) == (code, False), result
        return json.loads(result.out) if "json" in arguments and arguments[0] != "replay" else result

    return tagwake


@pytest.fixture
def account(cluster, ns):
    """A token that may do only what the rules say, in the test's namespace."""

    async def account(*rules):
        meta, rbac = {"name": "limited", "namespace": ns}, "rbac.authorization.k8s.io"
        await cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta})
        await cluster.create({"apiVersion": f"{rbac}/v1", "kind": "Role", "metadata": meta, "rules": list(rules)})
        binding = {"roleRef": {"kind": "Role", "name": "limited"}, "subjects": [{"kind": "ServiceAccount", **meta}]}
        await cluster.create({"apiVersion": f"{rbac}/v1", "kind": "RoleBinding", "metadata": meta, **binding})
        return (await cluster.kubectl("create", "token", "limited", "-n", ns)).out

    return account


async def remove_kind(cluster, definition):
    async def is_gone():
        try:
            return not await cluster.get(definition)
        except RequestFailed:
            return True

    await cluster.delete(definition)
    await until(is_gone, f"{collection(definition)} to go")


@pytest.fixture
def custom_kind(cluster, sandbox):
    async def custom_kind(api_version, kind):
        sandbox.push_async_callback(remove_kind, cluster, await install_kind(cluster, api_version, kind))

    return custom_kind


@pytest.fixture
async def keeps_followers(cluster, sandbox):
    """For this test alone, the cluster has the kind Follower."""
    definition = next(yaml.safe_load_all(DEFINITIONS.read_text()))
    await define(cluster, definition)
    sandbox.push_async_callback(remove_kind, cluster, definition)


@pytest.fixture
def reported(cluster):
    """Waits until so many of a namespace's Followers have a reason with these words."""

    async def reported(namespace, words, count=1):
        async def have_it():
            listed = await cluster.request("GET", f"/apis/tagwake.dev/v1/namespaces/{namespace}/followers")
            return sum(words in each["status"]["detail"]["triggers"][0]["message"] for each in listed["items"]) >= count

        await until(have_it, f"{count} Followers to say {words!r}", every=0.2)

    return reported
