"""One namespace's trouble stays its own, behind a real admission webhook that the real API server calls."""

import asyncio
import base64

import pytest
from aiohttp import web

from tagwake.kube.client import ApiError, Cluster
from tests.support import D1, D2, R
from tools.sandbox.cluster import RequestFailed, in_parallel, location
from tools.sandbox.objects import images_of, set_image, workload
from tools.sandbox.process import free_port, until

pytestmark = pytest.mark.chaos


class Policy:
    """A validating webhook for one namespace. It admits everything until a test sets `answer`."""

    def __init__(self, namespace):
        self.namespace, self.answer, self.calls, self.mended = namespace, None, 0, asyncio.Event()

    async def handle(self, request):
        review = await request.json()
        if review["request"]["dryRun"]:
            verdict = {"allowed": False}
        else:
            self.calls += 1
            verdict = await self.answer() if self.answer else {"allowed": True}
        if isinstance(verdict, web.Response):
            return verdict
        response = {"uid": review["request"]["uid"], **verdict}
        return web.json_response({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response})

    async def hang(self):
        await self.mended.wait()
        return {"allowed": True}

    async def throttle(self):
        status = {"code": 429, "message": "Too many requests", "details": {"retryAfterSeconds": 30}}
        return {"allowed": False, "status": status}

    async def throttle_by_http(self):
        return web.Response(status=429)


@pytest.fixture
async def policy(sandbox, cluster, ns):
    made, port = Policy(await cluster.create_namespace(f"{ns}-bad")), free_port()
    runner = web.ServerRunner(web.Server(made.handle, handler_cancellation=True), shutdown_timeout=0.01)
    await runner.setup()
    sandbox.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=cluster.certificates.server_context()).start()
    trust = base64.b64encode(cluster.certificates.ca.read_bytes()).decode()
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"]}
    webhook = {
        "name": "policy.tagwake.dev",
        "clientConfig": {"url": f"https://127.0.0.1:{port}/", "caBundle": trust},
        "rules": [rule],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": made.namespace}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    configuration = await cluster.create(kind | {"metadata": {"name": ns}, "webhooks": [webhook]})
    sandbox.push_async_callback(cluster.delete, configuration)
    made.probe = await cluster.create(workload("probe", made.namespace))

    async def is_called():
        try:
            await cluster.request("PUT", f"{location(made.probe)}?dryRun=All", made.probe)
        except RequestFailed as error:
            return "denied the request" in str(error)
        return False

    await until(is_called, "the API server to call the webhook")
    return made


@pytest.fixture
def followers(sandbox, cluster):
    async def followers(namespace, count, tag):
        path = f"/apis/apps/v1/namespaces/{namespace}/deployments"
        sandbox.push_async_callback(cluster.request, "DELETE", path)
        await in_parallel(cluster.create(workload(f"{tag}-{n}", namespace, f"web={R}:{tag}")) for n in range(count))

        async def all_have(image):
            return sum(images_of(each) == [image] for each in (await cluster.request("GET", path))["items"]) == count

        return lambda image: until(lambda: all_have(image), f"{count} workloads to roll", every=0.2)

    return followers


@pytest.fixture
def waiting(cluster):
    """Waits until that many workloads have a PatchWaiting Event, and returns their names."""

    async def waiting(namespace, count):
        async def names():
            listed = await cluster.request("GET", f"/apis/events.k8s.io/v1/namespaces/{namespace}/events")
            found = {each["regarding"]["name"] for each in listed["items"] if each["reason"] == "PatchWaiting"}
            return [sorted(found)] if len(found) >= count else None

        return (await until(names, f"{count} PatchWaiting Events", every=0.2))[0]

    return waiting


@pytest.fixture
def explain(tagwake):
    async def explain(namespace, name):
        found = await tagwake("explain", f"deploy/{name}", "-n", namespace, "-o", "json")
        return found["triggers"][0]

    return explain


async def has(app, **states):
    async def matches():
        return {state: await app.state(state) for state in states} == states

    await until(matches, f"the states {states}")


def lines(capsys, *words):
    return [line for line in capsys.readouterr().out.splitlines() if any(each in line for each in words)]


async def test_what_the_api_server_passes_on_of_a_webhooks_429(cluster, policy):
    seen = []
    async with Cluster.connect(str(cluster.kubeconfig)) as client:
        for answer in (policy.throttle, policy.throttle_by_http):
            policy.answer = answer
            with pytest.raises(ApiError) as refusal:
                await client.patch(location(policy.probe), set_image("another"))
            seen.append((refusal.value.status, refusal.value.wait, refusal.value.is_from_webhook))
    assert seen == [(429, 30, True), (500, None, True)]


@pytest.mark.usefixtures("keeps_followers")
async def test_a_hanging_webhook_holds_up_only_its_namespace(
    ns, policy, followers, start, clock, waiting, explain, reported, event, capsys
):
    stuck_roll, healthy_roll = await followers(policy.namespace, 50, "stuck"), await followers(ns, 30, "fine")
    policy.answer, app = policy.hang, await start("--namespace", policy.namespace)
    await has(app, unknown=80)
    await reported(policy.namespace, "has reported", 50)
    stuck = await app.announce(f"{R}:stuck", D1)
    await until(lambda: policy.calls == 16, "every slot to hang")
    await healthy_roll(await app.announce(f"{R}:fine", D1))
    assert (policy.calls, await app.state("failing")) == (16, 0)

    clock.skip(6)
    await has(app, pending=34)
    await until(lambda: len(app.reactor._queue) == 0, "the new reasons")
    clock.skip(6)
    await reported(policy.namespace, "slow or failing", 34)
    found = await explain(policy.namespace, (await waiting(policy.namespace, 34))[0])
    assert (found["state"], "slow or failing" in found["reason"]) == ("pending", True)
    await event("ImageUpdated")
    assert len(lines(capsys, f"namespace={policy.namespace}", f'"namespace": "{policy.namespace}"')) == 1
    policy.mended.set()
    await stuck_roll(stuck)


@pytest.mark.usefixtures("keeps_followers")
async def test_a_webhooks_429_quiets_only_its_namespace_and_says_so(
    ns, policy, followers, start, clock, waiting, explain, reported, event, capsys
):
    stuck_roll, healthy_roll = await followers(policy.namespace, 50, "stuck"), await followers(ns, 30, "fine")
    policy.answer, app = policy.throttle, await start("--namespace", policy.namespace)
    await has(app, unknown=80)
    await reported(policy.namespace, "has reported", 50)
    clock.stop()
    stuck = await app.announce(f"{R}:stuck", D1)
    await has(app, pending=16)
    clock.skip(2)
    await has(app, pending=50)
    await healthy_roll(await app.announce(f"{R}:fine", D1))
    await has(app, current=30)

    for _ in range(2):
        clock.skip(6)
        await until(app.reactor._queue.idle.is_set, "the new reasons")
    await reported(policy.namespace, "are throttled", 50)
    found = await explain(policy.namespace, (await waiting(policy.namespace, 50))[0])
    assert (found["state"], 'admission webhook "policy.tagwake.dev"' in found["reason"]) == ("pending", True)
    assert (policy.calls, await waiting(ns, 0), len(lines(capsys, "are throttled"))) == (16, [], 1)
    await event("ImageUpdated")
    policy.answer = None
    clock.skip(30)
    await stuck_roll(stuck)


@pytest.mark.usefixtures("keeps_followers")
async def test_a_release_goes_before_paced_adoptions_which_say_why_they_wait(
    cluster, ns, api, followers, start, rolled, clock, waiting, explain, reported, capsys
):
    await followers(ns, 200, "adopted")
    thing = await cluster.create(workload("web", ns, f"web={R}:prod", {"web": f"{R}:prod@{D1}"}))
    app = await start("--max-patches-per-minute", 60)
    await has(app, unknown=201)
    await reported(ns, "has reported", 201)
    clock.stop()
    await app.announce(f"{R}:adopted", D1)
    await has(app, current=1, pending=199, unknown=1)
    image = await app.announce(f"{R}:prod", D2)
    await has(app, pending=200)
    clock.skip(1.01)
    await rolled(thing, image)
    assert (api.count("PATCH", "/deployments/"), await waiting(ns, 0)) == (2, [])

    clock.skip(6)
    await reported(ns, "--max-patches-per-minute", 198)
    found = await explain(ns, (await waiting(ns, 198))[-1])
    assert (found["state"], "--max-patches-per-minute" in found["reason"]) == ("pending", True)
    assert len(lines(capsys, "--max-patches-per-minute")) == 1
    await cluster.request("DELETE", f"/apis/apps/v1/namespaces/{ns}/deployments")  # or stopping would wait for them
