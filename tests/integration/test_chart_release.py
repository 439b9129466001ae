"""A Helm release on the real API server. No container can start, so each pod's service runs as a process."""

import asyncio
import base64
import json
import re
import ssl
from datetime import UTC, datetime, timedelta

import pytest
import trustme
import yaml
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from tagwake.delivery.patch import add
from tagwake.kube.client import ApiError, Cluster
from tagwake.runtime.http import listening
from tagwake_admission.keeper import Keeper
from tests.integration.charts import CHART, Helm, by_name, has_no_followers, pods_of, rejects
from tools.sandbox.broker import USER
from tools.sandbox.clock import MovableClock
from tools.sandbox.cluster import RequestFailed, location
from tools.sandbox.inbox import Inbox
from tools.sandbox.objects import images_of, workload
from tools.sandbox.process import answers, free_port, until
from tools.sandbox.service import TAGWAKE, TOKEN, Endpoint, client_session

KINDS = (
    "deployments,services,serviceaccounts,configmaps,secrets,persistentvolumeclaims,poddisruptionbudgets,"
    "networkpolicies,roles,rolebindings,clusterroles,clusterrolebindings,mutatingwebhookconfigurations,"
    "validatingadmissionpolicies,validatingadmissionpolicybindings"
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

    async def configuration(self):
        (configuration,) = by_name(await self.objects(), "MutatingWebhookConfiguration").values()
        return configuration

    async def client_config(self):
        return (await self.configuration())["webhooks"][0]["clientConfig"]

    async def kubeconfig(self, account):
        path = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{account}/token"
        token = (await self.cluster.request("POST", path, {"spec": {}}))["status"]["token"]
        return str(self.cluster.write_kubeconfig(token, namespace=self.namespace))

    async def start(self, only=None):
        """Returns each service, by its command, once all are ready."""
        objects, session = await self.objects(), await client_session(self.sandbox)
        pods = {command: pod for command, pod in pods_of(objects).items() if only in (None, command)}
        services = {command: Endpoint(session) for command in pods}
        if "admission" in services:
            await self._route_to_webhook(objects, services["admission"])
        for command, pod in pods.items():
            self.processes[command] = await self._spawn(pod["spec"], services[command].address)
        for command, service in services.items():
            await self.processes[command].wait_for(self.calls_webhook if command == "admission" else service.is_ready)
        return services

    async def stop(self):
        for process in self.processes.values():
            process.kill()
            assert not re.search("forbidden|Traceback", process.output(), re.IGNORECASE)
        self.processes.clear()

    def calls_webhook(self):
        return rejects(self.cluster, self.watched)

    async def _spawn(self, pod, address):
        (container,) = pod["containers"]
        env = {}
        for source in container["envFrom"]:
            ((kind, reference),) = source.items()
            env |= await self.content("secrets" if kind == "secretRef" else "configmaps", reference["name"])
        env |= {each["name"]: each["value"] for each in container.get("env", [])}
        env.setdefault("TAGWAKE_NAMESPACE", self.watched)  # the other namespaces are other tests'
        if pod.get("automountServiceAccountToken", True):
            env["KUBECONFIG"] = await self.kubeconfig(pod["serviceAccountName"])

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
        "namespaces": [ns, release.namespace],
    }
    settings |= {"cluster": ns, "kafka-ca": "/kafka/ca.crt"}
    await release.apply(on_kafka)
    before = await release.objects()
    settings["concurrency"] = 4
    await release.apply(on_kafka)
    after = await release.objects()
    assert all(pod != pods_of(before)[command] for command, pod in pods_of(after).items())
    assert list(by_name(after, "ClusterRole")) == [f"{release.name}-admission-configuration.{release.namespace}"]

    assert set(await release.start()) == {"indexer", "reactor", "notifier", "admission"}
    web = await cluster.create(workload("web", ns, f"web={tag}"))
    assert images_of(web) == [image]
    with pytest.raises(RequestFailed, match="denied the request"):
        await cluster.create(workload("broken", ns, "?"))
    await cluster.delete(await cluster.create(workload("broken", release.namespace, "?")))
    await rolls(web)
    await release.stop()

    await release.apply(one_pod)
    deployments = by_name(await release.objects(), "Deployment")
    assert deployments[f"{release.name}-indexer"]["spec"]["strategy"] == {"type": "Recreate"}
    await release.uninstall()
    (claim,) = await release.objects()
    assert (claim["kind"], claim["metadata"]["name"]) == ("PersistentVolumeClaim", f"{release.name}-data")
    leases = await cluster.request("GET", f"/apis/coordination.k8s.io/v1/namespaces/{release.namespace}/leases")
    assert [each["metadata"]["name"] for each in leases["items"]] == [f"tagwake-{ns}", f"{release.name}-status"]
    await until(lambda: has_no_followers(cluster), "the definitions to go, with every Follower")

    await release.apply(one_pod)
    (again,) = by_name(await release.objects(), "PersistentVolumeClaim").values()
    assert again["metadata"]["uid"] == claim["metadata"]["uid"]


@pytest.fixture
async def installed(release, ns):
    await release.apply({"namespaces": [ns]})
    return release


@pytest.fixture
async def as_webhook(sandbox, installed):
    """tagwake's own client, with the webhook's token."""
    return await sandbox.enter_async_context(Cluster.connect(await installed.kubeconfig(f"{installed.name}-admission")))


async def test_no_upgrade_or_sync_changes_the_webhooks_path_or_certificate(installed, cluster, ns):
    await installed.start("admission")
    first, values = await installed.client_config(), {"namespaces": [ns], "settings": {"concurrency": 4}}
    await installed.apply(values)
    rendered = yaml.safe_dump_all(
        await installed.helm.render(values, release=installed.name, namespace=installed.namespace)
    )
    webhook = installed.processes["admission"]
    webhook.kill()  # so that it cannot have put anything back
    for how in (("--server-side", "--force-conflicts", "--field-manager=argocd-controller"), ()):
        await cluster.kubectl("apply", *how, "-f", "-", stdin=rendered)
    assert await installed.client_config() == first

    created = await cluster.kubectl("create", "-f", "-", stdin=json.dumps(workload("web", ns, "?")))
    assert created.err == ""
    webhook.start()
    await webhook.wait_for(installed.calls_webhook)
    assert await installed.client_config() == first
    assert first["service"]["path"].removeprefix("/mutate/") not in webhook.output()


async def test_emptying_the_secret_gives_a_running_webhook_a_new_path_and_certificate(installed, cluster):
    await installed.start("admission")
    first = await installed.client_config()
    secret = by_name(await installed.objects(), "Secret")[f"{installed.name}-admission"]
    await cluster.patch(secret, {"data": None})
    await installed.processes["admission"].wait_for(
        lambda: installed.processes["admission"].output().count("loaded the certificate") == 2
    )
    await until(installed.calls_webhook, "the API server to call the webhook again")
    second = await installed.client_config()
    assert (second["caBundle"] != first["caBundle"], second["service"] != first["service"]) == (True, True)


async def test_an_upgrade_to_a_certificate_of_ones_own_keeps_the_secret_path(installed, ns):
    await installed.start("admission")
    first = await installed.client_config()
    await installed.stop()
    authority = trustme.CA()
    leaf = authority.issue_cert(f"{installed.name}-admission.{installed.namespace}.svc")
    pair = {"tls.crt": leaf.cert_chain_pems[0], "tls.key": leaf.private_key_pem}
    await installed.add_secret("mine", {name: pem.bytes().decode() for name, pem in pair.items()})
    own = {"existingSecret": "mine", "caBundle": authority.cert_pem.bytes().decode()}
    await installed.apply({"namespaces": [ns], "webhook": own})
    await installed.start("admission")
    second = await installed.client_config()
    assert base64.b64decode(second["caBundle"]) == authority.cert_pem.bytes()
    assert second["service"]["path"] == first["service"]["path"]


async def test_replicas_agree_and_renew_with_no_moment_at_which_one_is_not_trusted(sandbox, installed, as_webhook):
    clock, name = MovableClock(datetime.now(UTC) - timedelta(days=300)), f"{installed.name}-admission"
    replicas = {}
    for _ in range(3):
        context, port = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), free_port()
        await sandbox.enter_async_context(listening(("127.0.0.1", port), [], lambda: True, context))
        replicas[port] = Keeper(as_webhook, name, f"{installed.name}.{installed.namespace}", context, clock)

    async def sync():
        await asyncio.gather(*(each.sync() for each in replicas.values()))
        config = await installed.client_config()
        assert {f"/mutate/{each.path_secret()}" for each in replicas.values()} == {config["service"]["path"]}
        return x509.load_pem_x509_certificates(base64.b64decode(config["caBundle"]))

    async def all_serve(certificate):
        options = {
            "ssl": ssl.create_default_context(cadata=certificate.public_bytes(Encoding.DER)),
            "server_hostname": f"{name}.{installed.namespace}.svc",
        }
        return all([await answers(f"https://127.0.0.1:{port}/readyz", **options) for port in replicas])

    (first,) = await sync()
    clock.skip(timedelta(days=299).total_seconds())
    kept, second = await sync()
    assert kept == first
    assert await all_serve(first)
    clock.skip(timedelta(days=1).total_seconds())
    assert await sync() == [first, second]
    assert await all_serve(second)

    await installed.start("admission")  # the real API server takes the renewed one from a bundle of two
    clock.skip(timedelta(days=70).total_seconds())
    await installed.stop()
    assert await sync() == [second]


async def test_the_webhooks_token_may_change_only_its_path_and_its_ca(installed, as_webhook):
    place = location(await installed.configuration())

    async def allowed(field, value):
        try:
            await as_webhook.patch(place, [add(f"/webhooks/{field}", value)], dry_run=True)
        except ApiError as error:
            if "ValidatingAdmissionPolicy" not in str(error):
                raise
            return False
        return True

    async def is_enforced():
        return not await allowed("0/failurePolicy", "Fail")

    await until(is_enforced, "the API server to load the policy", every=0.2)
    (webhook,) = (await installed.configuration())["webhooks"]
    for field, value in {
        "0/clientConfig/service/name": "other",
        "0/clientConfig": {"url": "https://127.0.0.1:1"},
        "0/rules/0/resources": ["secrets"],
        "0/matchConditions": [],
        "0/namespaceSelector": {},
        "-": webhook | {"name": "second.tagwake.dev"},
    }.items():
        assert not await allowed(field, value), field
    assert await allowed("0/clientConfig/service/path", "/mutate/other")
