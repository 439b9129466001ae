"""A cluster of this folder's own, in which pods run and Followers are kept. The other tests' has neither."""

import asyncio
import base64
import collections
import json
from pathlib import Path

import pytest
import yaml
from aiohttp import web

from tests.integration.rollouts.commands import Person
from tests.integration.rollouts.fleet import Fleet
from tests.integration.rollouts.support import Shop
from tools.sandbox.cluster import Cluster, collection
from tools.sandbox.kubelet import Kubelet
from tools.sandbox.objects import images_of, install_definitions, workload
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy

RBAC = Path(__file__).parents[3] / "k8s/base/rbac.yaml"


@pytest.fixture(scope="session")
async def cluster(servers):
    started = await Cluster.start(servers)
    await install_definitions(started)
    await started.start_control_plane(servers)
    return started


@pytest.fixture(scope="session")
async def kubelet(servers, cluster):
    return await Kubelet.start(servers, cluster)


@pytest.fixture(autouse=True)
def _pods_run(kubelet):
    yield
    kubelet.check()


@pytest.fixture
def shop(cluster, kubelet, ns, start, clock):
    return Shop(cluster, kubelet, ns, start, clock)


@pytest.fixture
def fleet(cluster, kubelet, ns, start, log):
    return Fleet(cluster, kubelet, ns, start, replicas=2 if log == "kafka" else 1)


@pytest.fixture
def log():
    """A test that is marked `on_both_logs` also gets "kafka"."""
    return "memory"


@pytest.fixture
def log_flags(request, log, ns):
    flags = ("--brokers", request.getfixturevalue("brokers"), "--cluster", ns) if log == "kafka" else ()
    return lambda: flags


@pytest.fixture
async def history(cluster, ns):
    """By name, each Deployment's images in the order in which it had them."""
    seen, path = collections.defaultdict(list), f"/apis/apps/v1/namespaces/{ns}/deployments"

    async def follow(version):
        while True:  # the API server ends a watch that falls behind in a burst
            async for event in cluster.watch(path, version):
                assert event["type"] != "ERROR", event
                version = event["object"]["metadata"]["resourceVersion"]
                images = seen[event["object"]["metadata"]["name"]]
                if images[-1:] != images_of(event["object"]):
                    images += images_of(event["object"])

    task = asyncio.create_task(follow((await cluster.request("GET", path))["metadata"]["resourceVersion"]))
    yield seen
    assert task.cancel(), task.exception()
    await asyncio.wait([task])


@pytest.fixture
def mirror(sandbox, cluster, ns):
    """Starts a policy webhook that rewrites each container's image, in this namespace's Deployments or pods."""

    async def mirror(resource, rewrite):
        called, kind = asyncio.Event(), {"deployments": "Deployment", "pods": "Pod"}[resource]
        path = "/spec/template/spec" if kind == "Deployment" else "/spec"

        async def review(request):
            called.set()
            asked = await request.json()
            images = enumerate(map(rewrite, images_of(asked["request"]["object"])))
            patch = [{"op": "add", "path": f"{path}/containers/{n}/image", "value": image} for n, image in images]
            encoded = base64.b64encode(json.dumps(patch).encode()).decode()
            answer = {"uid": asked.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch", "patch": encoded}
            return web.json_response(asked | {"response": answer})

        server = await Proxy.start(sandbox, upstream="", tls=cluster.certificates.server_context())
        server.intercept = review
        operations = ["CREATE", "UPDATE"] if kind == "Deployment" else ["CREATE"]
        webhook = {
            "name": "mirror.tagwake.dev",
            "clientConfig": {
                "url": server.url,
                "caBundle": base64.b64encode(cluster.certificates.ca.read_bytes()).decode(),
            },
            "rules": [{"apiGroups": ["*"], "apiVersions": ["v1"], "operations": operations, "resources": [resource]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        named = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
        registered = await cluster.create(named | {"metadata": {"name": ns}, "webhooks": [webhook]})
        sandbox.push_async_callback(cluster.delete, registered)

        async def is_in_force():
            probe = workload("probe", ns, kind=kind)
            await cluster.request("POST", f"{collection(probe)}?dryRun=All", probe)
            return called.is_set()

        await until(is_in_force, "the API server to call the webhook")

    return mirror


@pytest.fixture
def person(cluster, ns, tagwake):
    """Makes someone who has these roles in the test's namespace, and nothing else."""

    async def person(name, *roles):
        for role in roles:
            await cluster.kubectl(
                "create", "rolebinding", f"{name}-{role}", "-n", ns, "--clusterrole", role, "--user", name
            )
        return Person(cluster, tagwake, cluster.kubeconfig_of(name, ns))

    return person


@pytest.fixture
async def own_account(account, cluster, ns):
    """A token with the rights that the manifests give tagwake, in the test's namespace. Anyone may get its Lease."""
    things = {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(RBAC.read_text())}
    for kind in ("Role", "RoleBinding"):
        reader = things[kind, "tagwake-status-reader"]
        await cluster.create(reader | {"metadata": {"name": "tagwake-status-reader", "namespace": ns}})
    roles = (("ClusterRole", "indexer"), ("ClusterRole", "reactor"), ("Role", "leader"), ("Role", "status"))
    own = {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}
    return await account(own, *(rule for kind, name in roles for rule in things[kind, f"tagwake-{name}"]["rules"]))
