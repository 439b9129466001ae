"""A Helm release on the real API server. No container can start, so each pod's service runs as a process."""

import base64
import json
import re
import ssl

import pytest

from tests.integration.charts import CHART, Helm, by_name, pods_of
from tools.sandbox.broker import USER
from tools.sandbox.cluster import RequestFailed
from tools.sandbox.inbox import Inbox
from tools.sandbox.objects import images_of, workload
from tools.sandbox.process import answers, until
from tools.sandbox.service import TAGWAKE, TOKEN, Endpoint, client_session

KINDS = (
    "deployments,services,serviceaccounts,configmaps,secrets,persistentvolumeclaims,poddisruptionbudgets,"
    "networkpolicies,roles,rolebindings,clusterroles,clusterrolebindings,mutatingwebhookconfigurations"
)


class Release:
    """One release in a namespace of its own, and what a kubelet would do for its pods."""

    def __init__(self, sandbox, cluster, watched):
        self.sandbox, self.cluster, self.watched = sandbox, cluster, watched
        self.name, self.namespace = f"tagwake-{watched}", f"{watched}-home"
        self.helm = Helm(sandbox.folder, cluster.kubeconfig)
        self.disk = sandbox.subfolder("pods")
        self.processes = {}

    async def apply(self, values):
        """Returns the notes."""
        result = await self.helm.run("upgrade", "--install", self.name, CHART, "-n", self.namespace, values=values)
        assert "PodSecurity" not in result.err
        return result.out

    async def uninstall(self):
        await self.helm.run("uninstall", self.name, "-n", self.namespace, "--ignore-not-found")

    async def objects(self):
        selector = f"app.kubernetes.io/instance={self.name}"
        return json.loads((await self.cluster.kubectl("get", KINDS, "-A", "-l", selector, "-o", "json")).out)["items"]

    async def add_secret(self, name, content):
        metadata = {"name": name, "namespace": self.namespace}
        await self.cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": content})

    async def content(self, plural, name):
        data = (await self.cluster.request("GET", f"/api/v1/namespaces/{self.namespace}/{plural}/{name}"))["data"]
        return {key: base64.b64decode(text).decode() for key, text in data.items()} if plural == "secrets" else data

    async def start(self):
        """Returns each service, by its command, once all are ready."""
        objects, session = await self.objects(), await client_session(self.sandbox)
        pods = pods_of(objects)
        services = {command: Endpoint(session) for command in pods}
        if "admission" in services:
            await self._route_to_webhook(objects, services["admission"])
        for command, pod in pods.items():
            self.processes[command] = await self._spawn(pod["spec"], services[command].address)
        for command, service in services.items():
            ready = self._webhook_answers(service) if command == "admission" else service.is_ready
            await self.processes[command].wait_for(ready)
        return services

    async def stop(self):
        for process in self.processes.values():
            process.kill()
            assert not re.search("forbidden|Traceback", process.output(), re.IGNORECASE)
        self.processes.clear()

    def _webhook_answers(self, service):
        options = {
            "ssl": ssl.create_default_context(cafile=self.disk / "tls/ca.crt"),
            "server_hostname": f"{self.name}-admission.{self.namespace}.svc",
        }
        return lambda: answers(f"https://{service.address}/readyz", **options)

    async def _spawn(self, pod, address):
        (container,) = pod["containers"]
        env = {}
        for source in container["envFrom"]:
            ((kind, reference),) = source.items()
            env |= await self.content("secrets" if kind == "secretRef" else "configmaps", reference["name"])
        env |= {each["name"]: each["value"] for each in container.get("env", [])}
        env.setdefault("TAGWAKE_NAMESPACE", self.watched)  # the other namespaces are other tests'
        if pod.get("automountServiceAccountToken", True):
            path = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{pod['serviceAccountName']}/token"
            token = (await self.cluster.request("POST", path, {"spec": {}}))["status"]["token"]
            env["KUBECONFIG"] = str(self.cluster.write_kubeconfig(token, namespace=self.namespace))

        mounts = {each["name"]: each["mountPath"] for each in container.get("volumeMounts", [])}
        for volume in pod.get("volumes", []):
            (folder := self.disk / mounts[volume["name"]].lstrip("/")).mkdir(exist_ok=True)
            if "secret" in volume:
                for file, text in (await self.content("secrets", volume["secret"]["secretName"])).items():
                    (folder / file).write_text(text)

        def on_this_machine(text):
            for path in mounts.values():
                text = re.sub(f"(^|=){path}/", rf"\g<1>{self.disk}{path}/", text)
            return re.sub(r"^--listen=:\d+", f"--listen={address}", text)

        arguments = list(map(on_this_machine, container["args"]))
        env = {name: on_this_machine(value) for name, value in env.items()}
        return self.sandbox.spawn(arguments[0], TAGWAKE, *arguments, env=env)

    async def _route_to_webhook(self, objects, service):
        """A cluster IP leads nowhere here. The certificate is still checked against the Service's name."""
        to_loopback = {"type": "ExternalName", "externalName": "127.0.0.1", "clusterIP": None, "clusterIPs": None}
        await self.cluster.patch(by_name(objects, "Service")[f"{self.name}-admission"], {"spec": to_loopback})
        port = int(service.address.rpartition(":")[2])
        (configuration,) = by_name(objects, "MutatingWebhookConfiguration").values()
        await self.cluster.patch(
            configuration, [{"op": "replace", "path": "/webhooks/0/clientConfig/service/port", "value": port}]
        )


@pytest.fixture
async def release(sandbox, cluster, ns):
    made = Release(sandbox, cluster, ns)
    restricted = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    metadata = {"name": made.namespace, "labels": restricted}
    await cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    sandbox.push_async_callback(made.uninstall)
    return made


async def test_a_release_rolls_workloads_as_one_pod_and_on_kafka_and_leaves_only_its_claim(
    release, sandbox, cluster, ns, registry, broker, rolled
):
    inbox, tag = await Inbox.start(sandbox), f"{registry.host}/{ns}:prod"
    await release.add_secret("hooks", {"TAGWAKE_TOKEN": TOKEN})
    await release.add_secret("notify", {"TAGWAKE_NOTIFY": inbox.url})
    settings = {"poll-interval": 0.2, "allow-registry": [registry.host], "insecure-registry": [registry.host]}
    one_pod = {"settings": settings, "secrets": {"hooks": "hooks", "notify": "notify"}, "workloadPullSecrets": True}

    async def rolls(web):
        digest = await registry.push(ns, "prod")
        await rolled(web, f"{tag}@{digest}")
        await until(lambda: any(digest.encode() in post.body for post in inbox.taken), "a notification")
        return f"{tag}@{digest}"

    assert f"rollout status deploy/{release.name}-indexer" in await release.apply(one_pod)
    services = await release.start()
    assert await services["run"].announce(f"{registry.host}/{ns}:other", await registry.push(ns, "other"))
    first = f"{tag}@{await registry.push(ns, 'prod')}"
    web = await rolled(await cluster.create(workload("web", ns, f"web={tag}")), first)
    image = await rolls(web)
    await release.stop()
    await cluster.delete(web)
    assert (release.disk / "data/tagwake/tagwake.db").exists()

    await release.add_secret("login", {"TAGWAKE_KAFKA_USERNAME": USER, "TAGWAKE_KAFKA_PASSWORD": broker.password})
    await release.add_secret("ca", {"ca.crt": broker.certificates.ca.read_text()})
    on_kafka = one_pod | {
        "kafka": {"brokers": [broker.sasl_address]},
        "secrets": one_pod["secrets"] | {"kafka": "login", "kafkaFiles": "ca"},
        "webhook": {"enabled": True},
        "namespaces": [ns, release.namespace],  # so the webhook is called for no other test
    }
    settings |= {"cluster": ns, "kafka-ca": "/kafka/ca.crt"}
    await release.apply(on_kafka)
    before = await release.objects()
    settings["concurrency"] = 4
    await release.apply(on_kafka)
    after = await release.objects()
    certificate = f"{release.name}-admission-tls"
    assert by_name(after, "Secret")[certificate]["data"] == by_name(before, "Secret")[certificate]["data"]
    assert all(pod != pods_of(before)[command] for command, pod in pods_of(after).items())
    assert not by_name(after, "ClusterRole")

    assert set(await release.start()) == {"indexer", "reactor", "notifier", "admission"}
    web = await cluster.create(workload("web", ns, f"web={tag}"))
    assert images_of(web) == [image]
    with pytest.raises(RequestFailed, match="denied the request"):
        await cluster.create(workload("broken", ns, "?"))
    await cluster.delete(await cluster.create(workload("broken", release.namespace, "?")))
    await rolls(web)
    await release.stop()

    await release.apply(one_pod)
    assert by_name(await release.objects(), "Deployment").popitem()[1]["spec"]["strategy"] == {"type": "Recreate"}
    await release.uninstall()
    (claim,) = await release.objects()
    assert (claim["kind"], claim["metadata"]["name"]) == ("PersistentVolumeClaim", f"{release.name}-data")
    leases = await cluster.request("GET", f"/apis/coordination.k8s.io/v1/namespaces/{release.namespace}/leases")
    assert [each["metadata"]["name"] for each in leases["items"]] == [f"tagwake-{ns}"]

    await release.apply(one_pod)
    (again,) = by_name(await release.objects(), "PersistentVolumeClaim").values()
    assert again["metadata"]["uid"] == claim["metadata"]["uid"]
