"""k8s/, compose.yaml, the workflow and the monitoring, as far as they can be tried without a container engine."""

import json
import re
import shutil

import pytest
import yaml

from tagwake_cli.main import load_command
from tests.support import D1, ROOT, R
from tools.sandbox.objects import set_image, workload
from tools.sandbox.process import answers, execute, free_port, until
from tools.sandbox.programs import debian_program, program
from tools.sandbox.service import Service

TAG = f"{R}:prod"
KUSTOMIZATIONS = [ROOT / "k8s/base", *sorted((ROOT / "k8s/overlays").iterdir())]
SINGLE = ROOT / "k8s/overlays/single"
DASHBOARD = json.loads((ROOT / "k8s/components/monitoring/dashboard.json").read_text())


async def build(cluster, folder):
    return list(yaml.safe_load_all((await cluster.kubectl("kustomize", folder)).out))


def apply(cluster, objects, *flags):
    return cluster.kubectl("apply", "--server-side", "-f", "-", *flags, stdin=yaml.safe_dump_all(objects))


@pytest.fixture(scope="module")
async def namespaces(cluster):
    base = await build(cluster, KUSTOMIZATIONS[0])
    restricted = next(each for each in base if each["kind"] == "Namespace")
    await apply(cluster, [restricted, restricted | {"metadata": restricted["metadata"] | {"name": "shop"}}])


@pytest.mark.parametrize("folder", KUSTOMIZATIONS, ids=lambda folder: folder.name)
async def test_each_overlay_passes_a_server_side_dry_run_and_its_arguments_parse(
    cluster, namespaces, custom_kind, folder
):
    objects = await build(cluster, folder)
    for each in objects:
        if each["apiVersion"].startswith(("cert-manager.io", "monitoring.coreos.com")):
            await custom_kind(each["apiVersion"], each["kind"])
    applied = await apply(cluster, objects, "--dry-run=server", "--validate=strict")
    assert (len(applied.out.splitlines()), applied.err) == (len(objects), "")  # a pod security warning would be here

    names = {(each["kind"], each["metadata"]["name"]) for each in objects}
    for each in objects:
        assert each["metadata"].get("namespace") in (None, "shop" if folder.name == "namespace" else "tagwake")
        assert "namespace" in each["metadata"] or each["kind"].startswith(
            ("Cluster", "Namespace", "Mutating", "Valid", "Custom")
        )
        if each["kind"] == "Deployment":
            pod = each["spec"]["template"]["spec"]
            command, *arguments = pod["containers"][0]["args"]
            secrets = [each.get("secretRef") for each in pod["containers"][0]["envFrom"]]
            assert ({"name": "tagwake-notify", "optional": True} in secrets) == (command in ("notifier", "run"))
            assert pod.get("automountServiceAccountToken", True) == (command != "notifier")
            load_command(command).make_context(command, arguments)
            assert {
                ("ServiceAccount", pod["serviceAccountName"]),
                ("ConfigMap", pod["containers"][0]["envFrom"][0]["configMapRef"]["name"]),
            } <= names


async def build_as_documented(cluster, folder, heading):
    """The base, with the lines that the manual gives under this heading."""
    lines = re.search(rf"### {heading}\n.*?```yaml\n(.*?)```", (ROOT / "docs/install.md").read_text(), re.DOTALL)[1]
    shutil.copytree(ROOT / "k8s", folder / "k8s")
    (folder / "mine").mkdir()
    (folder / "mine/kustomization.yaml").write_text(f"resources: [../k8s/base]\n{lines}")
    return {(each["kind"], each["metadata"]["name"]): each for each in await build(cluster, folder / "mine")}


async def test_the_release_label_reaches_the_monitor_and_the_rules_and_no_selector(cluster, tmp_path):
    objects = await build_as_documented(cluster, tmp_path, "kube-prometheus-stack")
    for kind in ("PodMonitor", "PrometheusRule"):
        assert objects[kind, "tagwake"]["metadata"]["labels"] == {"release": "kube-prometheus-stack"}
    assert "release" not in json.dumps(objects["Deployment", "tagwake-reactor"]["spec"])


async def test_on_private_gke_everything_reaches_the_webhook_on_port_10250(cluster):
    objects = {(each["kind"], each["metadata"]["name"]): each for each in await build(cluster, SINGLE)}
    deployment, service, policy = (
        objects[kind, "tagwake-admission"]["spec"] for kind in ("Deployment", "Service", "NetworkPolicy")
    )
    (container,) = deployment["template"]["spec"]["containers"]
    assert [each for each in container["args"] if "listen" in each] == ["--listen=:10250"]
    assert container["ports"] == [{"name": "https", "containerPort": 10250}]
    assert (service["ports"][0]["targetPort"], policy["ingress"]) == ("https", [{"ports": [{"port": "https"}]}])
    assert {probe["httpGet"]["port"] for name, probe in container.items() if name.endswith("Probe")} == {"https"}


async def test_signing_keys_reach_the_indexer_by_the_lines_that_their_component_gives(cluster, tmp_path):
    shutil.copytree(ROOT / "k8s", tmp_path / "k8s")
    lines = re.findall(r"(?m)^#   (.*)", (ROOT / "k8s/components/signing-keys/kustomization.yaml").read_text())
    (mine := tmp_path / "mine").mkdir()
    (mine / "release.pub").write_text("a key")
    head = ["resources: [../k8s/base]", "components: [../k8s/components/signing-keys]"]
    (mine / "kustomization.yaml").write_text("\n".join(head + lines))
    objects = {(each["kind"], each["metadata"]["name"]): each for each in await build(cluster, mine)}
    pod = objects["Deployment", "tagwake-indexer"]["spec"]["template"]["spec"]
    (container,), (volume,) = pod["containers"], pod["volumes"]
    settings = objects["ConfigMap", container["envFrom"][0]["configMapRef"]["name"]]["data"]
    assert settings["TAGWAKE_SIGNING_KEY"] == f"release={container['volumeMounts'][0]['mountPath']}/release.pub"
    assert objects["ConfigMap", volume["configMap"]["name"]]["data"] == {"release.pub": "a key"}


async def test_one_pod_keeps_its_state_on_a_volume(cluster):
    by_kind = {
        each["kind"]: each for each in await build(cluster, SINGLE) if "admission" not in each["metadata"]["name"]
    }
    claim, deployment = by_kind["PersistentVolumeClaim"]["metadata"], by_kind["Deployment"]["spec"]
    pod = deployment["template"]["spec"]
    (container,), (volume,) = pod["containers"], pod["volumes"]
    assert claim == {"name": volume["persistentVolumeClaim"]["claimName"], "namespace": "tagwake"}
    assert {"name": "TAGWAKE_DATA_DIR", "value": f"{container['volumeMounts'][0]['mountPath']}/tagwake"} in container[
        "env"
    ]
    assert (deployment["strategy"], container["args"][0]) == ({"type": "Recreate"}, "run")
    assert f":{pod['securityContext']['fsGroup']}\n" in (ROOT / "Dockerfile").read_text()


async def test_every_pod_listens_on_both_families_and_is_scraped(cluster):
    objects = await build(cluster, ROOT / "k8s/overlays/full")
    (monitor,) = (each["spec"] for each in objects if each["kind"] == "PodMonitor")
    schemes = {each["port"]: each.get("scheme", "http") for each in monitor["podMetricsEndpoints"]}
    pods = [each["spec"]["template"] for each in objects if each["kind"] == "Deployment"]
    assert len(pods) == 4
    for pod in pods:
        (container,) = pod["spec"]["containers"]
        (port,) = container["ports"]
        assert f"--listen=:{port['containerPort']}" in container["args"]
        assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
        assert schemes[port["name"]] == container["readinessProbe"]["httpGet"].get("scheme", "HTTP").lower()


@pytest.mark.parametrize("overlay", ["base", "overlays/namespace", "overlays/single"])
async def test_end_to_end_with_each_services_own_service_account(
    sandbox, cluster, namespaces, ns, brokers, rolled, overlay
):
    objects = await build(cluster, ROOT / "k8s" / overlay)
    rights = [each for each in objects if "Role" in each["kind"] or each["kind"] == "ServiceAccount"]
    await apply(cluster, rights)
    sandbox.push_async_callback(cluster.kubectl, "delete", "-f", "-", stdin=yaml.safe_dump_all(rights))
    services, configs = {}, {}
    for deployment in (each for each in objects if each["kind"] == "Deployment"):
        home, pod = deployment["metadata"]["namespace"], deployment["spec"]["template"]["spec"]
        if deployment["metadata"]["name"] in ("tagwake-notifier", "tagwake-admission"):
            continue
        token, command = (
            (await cluster.kubectl("create", "token", pod["serviceAccountName"], "-n", home)).out,
            pod["containers"][0]["args"][0],
        )
        configs[command], target = cluster.write_kubeconfig(token, namespace=home), home if home == "shop" else ns
        env = {
            "TAGWAKE_POLL_INTERVAL": "0",
            "TAGWAKE_NAMESPACE": target,
            "TAGWAKE_CLUSTER": ns,
            "TAGWAKE_REQUIRE_NAMESPACE_RULES": "true",
            "TAGWAKE_BROKERS": "" if command == "run" else brokers,
        }
        services[command] = await Service.start(sandbox, command, configs[command], env=env)

    image = await (services.get("indexer") or services["run"]).announce(TAG, D1)
    web = await rolled(await cluster.create(workload("web", target, f"web={TAG}")), image)
    # Labels where there were none fail the next guard, so setting back also needs the right to read.
    await cluster.patch(web, {"metadata": {"labels": {"a": "b"}}})
    await cluster.patch(web, set_image("placeholder"))
    await rolled(web, image)

    async def reported():
        return "ImageSetBack" in (await cluster.kubectl("get", "events", "-n", target)).out

    await until(reported, "an Event", every=0.3)
    assert not any("forbidden" in service.process.output() for service in services.values())
    if "indexer" in configs:
        patch = ("--kubeconfig", configs["indexer"], "-n", target, "auth", "can-i", "patch", "deployments")
        assert (await cluster.kubectl(*patch, check=False)).out.strip() == "no"


@pytest.fixture
async def rolling(sandbox, cluster, ns, brokers, rolled):
    flags, config = ("--brokers", brokers, "--cluster", ns), cluster.write_kubeconfig(namespace=ns)
    indexer = await Service.start(sandbox, "indexer", config, *flags, "-n", ns, "--poll-interval", 0)
    reactor = await Service.start(sandbox, "reactor", config, *flags)
    await rolled(await cluster.create(workload("web", ns, f"web={TAG}")), await indexer.announce(TAG, D1))
    return indexer, reactor


async def test_prometheus_scrapes_both_services_and_shows_the_rollout(sandbox, rolling, tmp_path):
    config, address = yaml.safe_load((ROOT / "monitoring/prometheus.yaml").read_text()), f"127.0.0.1:{free_port()}"
    config |= {"global": {"scrape_interval": "200ms"}, "rule_files": [str(ROOT / "monitoring/alerts.yaml")]}
    config["scrape_configs"][0]["static_configs"] = [{"targets": [service.address for service in rolling]}]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    flags = (
        f"--config.file={tmp_path}/config.yaml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    )
    await sandbox.spawn("prometheus", await program("prometheus"), *flags).wait_for(
        lambda: answers(f"http://{address}/-/ready")
    )

    async def query(text):
        async with rolling[0].session.get(f"http://{address}/api/v1/query", params={"query": text}) as response:
            return [float(each["value"][1]) for each in (await response.json())["data"]["result"]]

    await until(lambda: query("sum(up) == 2"), "both targets", 60, every=0.2)
    for text in (
        'tagwake_deltas_total{type="Added"}',
        'tagwake_image_events_total{source="api",outcome="moved"}',
        'tagwake_patches_total{outcome="applied"}',
        'tagwake_triggers{state="current"}',
        "tagwake_reaction_seconds_count",
        "tagwake_leader",
    ):
        assert await query(f"sum({text})") == [1], text
    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            assert isinstance(await query(target["expr"].replace("$__rate_interval", "1m")), list)


@pytest.mark.debian
async def test_promtool_passes_the_metrics_and_the_alerts(rolling):
    promtool = debian_program("promtool")
    for service in rolling:
        metrics = await (await service.session.get(f"{service.url}/metrics")).text()
        await execute(promtool, "check", "metrics", stdin=metrics)
    await execute(promtool, "check", "config", ROOT / "monitoring/prometheus.yaml")
    assert "SUCCESS" in (await execute(promtool, "test", "rules", ROOT / "tests/data/alerts.yaml")).out
    tested, defined = ((ROOT / folder / "alerts.yaml").read_text() for folder in ("tests/data", "monitoring"))
    assert set(re.findall(r"Tagwake\w+", tested)) == set(re.findall(r"Tagwake\w+", defined))


async def test_the_compose_file_and_the_workflow_are_valid():
    composed = await execute(
        await program("docker-compose"), "--file", ROOT / "compose.yaml", "config", "--format", "json"
    )
    services = json.loads(composed.out)["services"]
    assert {name for name, service in services.items() if "healthcheck" in service} == {
        "redpanda",
        "indexer",
        "reactor",
        "notifier",
        "prometheus",
    }
    assert not services["notifier"].get("volumes")
    for secret in ("TAGWAKE_TOKEN", "TAGWAKE_READ_TOKEN", "TAGWAKE_HOOK_SECRET"):
        assert [name for name, service in services.items() if secret in service.get("environment", {})] == ["indexer"]
    assert services["reactor"]["environment"].items() <= services["indexer"]["environment"].items()
    assert {service["restart"] for service in services.values()} == {"unless-stopped"}
    command, (volume,) = services["redpanda"]["command"], services["redpanda"]["volumes"]
    assert {"--unsafe-bypass-fsync=false", "redpanda.write_caching_default=disabled"} <= set(command)
    assert not any("dev-container" in each for each in command)
    assert (volume["type"], volume["target"]) == ("volume", "/var/lib/redpanda/data")
    await execute(await program("actionlint"), ROOT / ".github/workflows/test.yaml")
