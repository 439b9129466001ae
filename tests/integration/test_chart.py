"""What the Helm chart renders, and that it is what the kustomize files give."""

import asyncio
import base64
import json
import shutil
from itertools import product

import pytest
import yaml

import tagwake
from tagwake.annotations.checks import parse_checks
from tagwake.registry.clouds.hosts import CLOUDS
from tagwake_cli.main import load_command
from tagwake_committer.config import parse_config
from tests.integration.charts import CHART, Helm, by_name, pods_of
from tests.support import ROOT
from tools.sandbox.process import execute
from tools.sandbox.programs import program

KAFKA = {"kafka": {"brokers": ["kafka.kafka.svc:9092"]}, "settings": {"cluster": "default"}}
SECRETS = {"secrets": {each: f"tagwake-{each}" for each in ("hooks", "notify", "kafka", "git")}}
SECRETS["secrets"]["gitFiles"] = "tagwake-git-files"
GIT = {"git": {"repositories": {"ops": {"url": "https://git.example/ops.git", "paths": {"*": ["apps/$namespace"]}}}}}
FULL = KAFKA | {"workloadPullSecrets": True, "monitoring": {"enabled": True}}
CERT_MANAGER = {"webhook": {"certManager": True}}
KEY = "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n"
CA = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"


@pytest.fixture
def helm(tmp_path):
    return Helm(tmp_path)


def rights(objects):
    """Each account, where its right holds (None is everywhere), and the group, resource and verb."""
    roles = {(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each for each in objects}
    found = set()
    for binding in (each for each in objects if each["kind"].endswith("RoleBinding")):
        place, role = binding["metadata"].get("namespace"), binding["roleRef"]
        for subject, rule in product(binding["subjects"], roles[role["kind"], place, role["name"]]["rules"]):
            account = "/".join(filter(None, (subject.get("namespace"), subject["name"])))
            names = [f"/{name}" for name in rule.get("resourceNames", [])] or [""]
            resources = map("".join, product(rule["resources"], names))
            found |= set(product([account], [place], rule["apiGroups"], resources, rule["verbs"]))
    return found


def settings_of(objects, pod):
    """The variables that are not from a Secret."""
    (container,) = pod["spec"]["containers"]
    shared = by_name(objects, "ConfigMap")[container["envFrom"][0]["configMapRef"]["name"]].get("data") or {}
    namespace = next(each for each in objects if each["kind"] == "Deployment")["metadata"]["namespace"]
    return shared | {each["name"]: each.get("value", namespace) for each in container.get("env", [])}


def without(thing, key):
    if isinstance(thing, dict):
        return {name: without(value, key) for name, value in thing.items() if name != key}
    return [without(each, key) for each in thing] if isinstance(thing, list) else thing


def essence(objects):
    """All but what has to differ: the release's label, the names of roles, and how variables reach a pod."""
    found = {"rights": {each for each in rights(objects) if each[2] != "security.openshift.io"}}
    for each in without(objects, "app.kubernetes.io/instance"):
        kind, name = each["kind"], each["metadata"]["name"].partition(".")[0]
        if kind == "Deployment":
            pod = each["spec"]["template"]
            (container,) = pod["spec"]["containers"]
            given = {"TAGWAKE_CLUSTER": "default", "TAGWAKE_STATUS_LEASE": "tagwake-status"} | settings_of(objects, pod)
            container["env"] = {flag.name: given.get(flag.envvar) for flag in load_command(container["args"][0]).params}
            container["envFrom"] = [source["secretRef"]["name"] for source in container["envFrom"][1:]]
            if container["args"][0] == "run":
                container["envFrom"] = [name for name in container["envFrom"] if name != "tagwake-kafka"]
            container["in memory"] = given.get("TAGWAKE_IN_MEMORY")
            for owner, key in ((container, "volumeMounts"), (pod["spec"], "volumes")):
                owner[key] = sorted(without(owner.get(key, []), "optional"), key=lambda each: each["name"])
            container["image"] = container["image"].partition(":")[0]
            pod["metadata"].pop("annotations", None)
            each["spec"]["strategy"] = each["spec"].get("strategy", {}).get("type", "RollingUpdate")
        if kind.startswith("ValidatingAdmissionPolicy"):
            each["metadata"].pop("namespace", None)  # kustomize gives it one, which the API server drops
        if name == "tagwake-dashboard":
            found[name] = (each["metadata"]["labels"]["grafana_dashboard"], each["data"])
        elif kind not in ("ConfigMap", "Namespace") and "Role" not in kind:
            found[kind, name] = each | {"metadata": each["metadata"].get("namespace")}
    return found


@pytest.mark.parametrize(
    ("overlay", "components", "values"),
    [
        ("overlays/single", [], {}),
        ("overlays/single", ["in-memory"], {"persistence": {"enabled": False}}),
        ("overlays/namespace", [], KAFKA | {"namespaces": ["shop"], "webhook": {"enabled": False}}),
        ("overlays/full", [], FULL),
        ("overlays/full", ["cert-manager"], FULL | CERT_MANAGER),
        ("overlays/single", ["git-single"], GIT),
        ("overlays/full", ["git"], FULL | GIT),
    ],
    ids=["default", "no volume", "namespace", "full", "cert-manager", "git", "git on Kafka"],
)
async def test_the_chart_gives_what_kustomize_gives(helm, tmp_path, overlay, components, values):
    shutil.copytree(ROOT / "k8s", tmp_path / "k8s")
    mine = {"resources": [f"k8s/{overlay}"], "components": [f"k8s/components/{each}" for each in components]}
    (tmp_path / "kustomization.yaml").write_text(json.dumps(mine))
    built = (await execute(await program("kubectl"), "kustomize", tmp_path)).out
    expected = yaml.load_all(built.replace("tagwake-admission-tls", "tagwake-admission-issued"), yaml.CSafeLoader)
    rendered = await helm.render(values | SECRETS, namespace=values.get("namespaces", ["tagwake"])[0])
    assert essence(rendered) == essence(list(expected))


async def test_the_default_has_the_webhook_and_renders_the_same_each_time(helm):
    objects = await helm.render({})
    assert objects == await helm.render({})
    (webhook,) = by_name(objects, "MutatingWebhookConfiguration")["tagwake.tagwake"]["webhooks"]
    assert webhook["clientConfig"] == {"service": {"namespace": "tagwake", "name": "tagwake-admission"}}
    assert webhook["failurePolicy"] == "Ignore"
    assert "data" not in by_name(objects, "Secret")["tagwake-admission"]
    assert {each[1:] for each in rights(objects) if each[0] == "tagwake/tagwake-admission"} == {
        (None, "", "namespaces", "get"),
        (None, "image.openshift.io", "imagestreams", "get"),
        *product(["tagwake"], [""], ["secrets/tagwake-admission"], ["get", "patch"]),
        *product(
            [None],
            ["admissionregistration.k8s.io"],
            ["mutatingwebhookconfigurations/tagwake.tagwake"],
            ["get", "patch"],
        ),
    }


async def test_a_narrowed_release_may_read_each_of_its_namespaces(helm):
    readers = {each[:2] for each in rights(await helm.render({"namespaces": ["a", "b"]})) if each[3] == "namespaces"}
    assert readers == set(product(["tagwake/tagwake-indexer", "tagwake/tagwake-admission"], ["a", "b"]))


async def test_aks_is_told_to_leave_the_webhooks_selector_alone(helm):
    (configuration,) = by_name(await helm.render({}), "MutatingWebhookConfiguration").values()
    assert configuration["metadata"]["annotations"]["admissions.enforcer/disabled"] == "true"
    assert 'admissions.enforcer/disabled: "true"' in (ROOT / "k8s/components/admission/webhook.yaml").read_text()


async def test_on_openshift_the_chart_names_no_fs_group_and_kustomize_may_use_its_own(helm):
    objects = await helm.render({}, "--api-versions", "security.openshift.io/v1")
    assert "fsGroup" not in pods_of(objects)["run"]["spec"]["securityContext"]
    built = (await execute(await program("kubectl"), "kustomize", ROOT / "k8s/overlays/single")).out
    right = ("tagwake/tagwake-indexer", "tagwake", "security.openshift.io", "securitycontextconstraints/nonroot-v2")
    assert (*right, "use") in rights(list(yaml.load_all(built, yaml.CSafeLoader)))


async def test_the_chart_lints_and_has_tagwakes_version(helm):
    assert "0 chart(s) failed" in (await helm.run("lint", "--strict", CHART, values=FULL)).out
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (tagwake.__version__,) * 2


async def test_a_mistake_is_an_error_that_names_its_key(helm):
    mistakes = {
        "image.repository=": "image.repository is required",
        "image.repository=registry.example/tagwake:1": "repository",
        "webhok.enabled=true": "webhok",
        "settings.keep-in=mine": "keep-in",
        "webhook.enabled=yes": "enabled",
        "persistence=null": "persistence",
        "settings.pol-interval=5": "pol-interval",
        "settings.poll-interval=soon": "poll-interval",
        "settings.token=secret": "token",
        "env.TAGWAKE_TOKEN=secret": "TAGWAKE_TOKEN",
        "extraKinds={ksvc}": "extraKinds",
        "signingKeys.release=cosign.pub": "release",
        "kafka.brokers={kafka:9092}": "needs settings.cluster",
        "settings.peer={staging}": "needs kafka.brokers",
        "cloudLogin=aws": "needs settings.allow-registry",
        "cloudLogin=aws,settings.allow-registry={*,ghcr.io}": "needs settings.allow-registry",
        "cloudLogin=azure,settings.allow-registry={*.azurecr.io}": "needs settings.allow-registry",
        "checks.up.query=up,checks.up.above=0": "needs settings.prometheus",
        "git.repositories.ops.url=https://git.example/a": "paths",
        "git.repositories.ops.url=x,git.repositories.ops.paths.a=b,git.repositories.ops.token=c": "token",
        "git.repositories.ops.url=https://me:pass@git.example/a,git.repositories.ops.paths.a=b": "holds a login",
        "image.pullPolicy=always": "pullPolicy",
        "settings.dry-run=true": "persistence.enabled=false",
        "webhook.existingSecret=mine": "webhook.caBundle",
        "webhook.existingSecret=mine,webhook.certManager=true": "set only one",
    }
    results = await asyncio.gather(
        *(helm.run("template", CHART, "--set", each, values={}, check=False) for each in mistakes)
    )
    for (mistake, named), result in zip(mistakes.items(), results, strict=True):
        assert (result.code, named in result.err) == (1, True), (mistake, result.err)


@pytest.mark.parametrize("cloud", CLOUDS)
async def test_a_cloud_login_renders_with_a_host_that_the_program_takes(helm, cloud):
    chosen = f"cloudLogin={cloud},settings.allow-registry={{*,{CLOUDS[cloud].example}}},image.pullPolicy=Always"
    rendered = (await helm.run("template", CHART, "--set", chosen, values={})).out
    assert f'TAGWAKE_CLOUD_LOGIN: "{cloud}"' in rendered
    assert "imagePullPolicy: Always" in rendered


async def test_settings_reach_the_flags_as_they_were_written(helm, monkeypatch):
    settings = {
        "max-patches-per-minute": 10_000_000,
        "poll-interval": 0.5,
        "kafka-tls": False,
        "dry-run": True,
        "cluster": "123",
        "gar-audience": 'a: "b" {{ c }}',
        "allow-registry": ["*.example", "gcr.io"],
        "signing-key": ["other=/registry/other.pub"],
    }
    values = {"settings": settings, "persistence": {"enabled": False}, "signingKeys": {"release": KEY}}
    objects = await helm.render(values | {"cloudLogin": "gcp", "env": {"NO": "1"}}, "--set", "settings.concurrency=4")
    pod = pods_of(objects)["run"]
    variables = settings_of(objects, pod)
    assert variables.items() >= {"TAGWAKE_MAX_PATCHES_PER_MINUTE": "10000000", "NO": "1"}.items()
    assert (variables["TAGWAKE_CLOUD_LOGIN"], variables["TAGWAKE_IN_MEMORY"]) == ("gcp", "true")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    parsed = json.loads(json.dumps(load_command("run").make_context("run", []).params))
    expected = settings | {"concurrency": 4, "signing-key": [*settings["signing-key"], "release=/keys/release.pub"]}
    assert {name: parsed[name.replace("-", "_")] for name in expected} == expected
    assert by_name(objects, "ConfigMap")["tagwake-signing-keys"]["data"] == {"release.pub": KEY}

    renewed = await helm.render(values | {"signingKeys": {"release": KEY.replace("AAAA", "BBBB")}})
    assert pods_of(renewed)["run"]["metadata"] != pods_of(await helm.render(values))["run"]["metadata"]


async def test_only_the_indexer_gets_checks_and_only_in_named_namespaces_jobs(helm):
    checks = {"error-rate": {"query": 'up{pod=~"$pods", a="{{ b }}"}', "below": 0.01, "interval": "30s"}}
    values = KAFKA | {"checks": checks, "jobNamespaces": ["dev"], "secrets": {"prometheus": "login"}}
    objects = await helm.render(values, "--set", "settings.prometheus=http://127.0.0.1:9090")
    may_make_jobs = {each[:2] for each in rights(objects) if each[3:] == ("jobs", "create")}
    assert may_make_jobs == {("tagwake/tagwake-indexer", "dev")}
    assert not [each for each in rights(await helm.render(KAFKA)) if each[3:] == ("jobs", "create")]
    pods = pods_of(objects)
    assert [name for name, pod in pods.items() if '"login"' in json.dumps(pod)] == ["indexer"]
    folder, _, file = settings_of(objects, pods["indexer"])["TAGWAKE_CHECKS"].rpartition("/")
    assert folder in [each["mountPath"] for each in pods["indexer"]["spec"]["containers"][0]["volumeMounts"]]
    text = by_name(objects, "ConfigMap")["tagwake-checks"]["data"][file]
    assert parse_checks(text) == parse_checks(json.dumps(checks))


async def test_only_the_committer_gets_gits_secrets_and_it_cannot_change_a_workload(helm):
    objects = await helm.render(KAFKA | GIT | SECRETS)
    assert [name for name, pod in pods_of(objects).items() if "tagwake-git" in json.dumps(pod)] == ["committer"]
    own = {each[3:] for each in rights(objects) if each[0] == "tagwake/tagwake-committer"}
    writes = {each for each in own if each[1] not in ("get", "list", "watch")}
    assert writes == {("applications", "patch"), ("gitrepositories", "patch")}
    text = by_name(objects, "ConfigMap")["tagwake-git"]["data"]["git.yaml"]
    assert parse_config(text, {}, ROOT)["ops"].allowed("shop", "main", "main") == ("apps/shop",)

    narrow = {"git": GIT["git"] | {"appliers": False}, "namespaces": ["shop"], "webhook": {"enabled": False}}
    assert all("namespace" in each["metadata"] for each in await helm.render(narrow))


async def test_each_service_gets_only_its_own_identity_and_files(helm):
    scheduling = {
        "nodeSelector": {"pool": "1"},
        "tolerations": [{"key": "pool", "operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
        "priorityClassName": "high",
    }
    objects = await helm.render(
        KAFKA
        | scheduling
        | {
            "webhook": {"existingSecret": "mine", "caBundle": CA},
            "secrets": {"kafkaFiles": "k", "registryFiles": "r"},
            "signingKeys": {"release": KEY},
            "serviceAccount": {"annotations": {"role": "reader"}},
            "podLabels": {"azure.workload.identity/use": "true", "app.kubernetes.io/name": "other"},
        }
    )
    pods, accounts = pods_of(objects), by_name(objects, "ServiceAccount")
    assert {
        command: [each["mountPath"] for each in pod["spec"]["containers"][0]["volumeMounts"]]
        for command, pod in pods.items()
    } == {
        "indexer": ["/kafka", "/keys", "/registry"],
        "reactor": ["/kafka"],
        "notifier": ["/kafka"],
        "admission": ["/registry", "/tls"],
    }
    annotated = {name for name, each in accounts.items() if each["metadata"].get("annotations") == {"role": "reader"}}
    assert annotated == {"tagwake-indexer", "tagwake-admission"}
    for pod in pods.values():
        labels = pod["metadata"]["labels"]
        assert (labels["azure.workload.identity/use"], labels["app.kubernetes.io/name"]) == ("true", "tagwake")
        assert pod["spec"].items() >= scheduling.items()
    assert pods["admission"]["spec"]["volumes"][1]["secret"] == {"secretName": "mine"}
    (configuration,) = by_name(objects, "MutatingWebhookConfiguration").values()
    assert base64.b64decode(configuration["webhooks"][0]["clientConfig"]["caBundle"]).decode() == CA


async def test_an_extra_kind_gets_the_rights_and_the_webhook_rule_of_a_deployment(helm):
    objects = await helm.render(FULL | {"extraKinds": ["widgets.example.com=spec.pod", "podtemplates"]})
    (webhook,) = by_name(objects, "MutatingWebhookConfiguration")["tagwake.tagwake"]["webhooks"]

    def on(*kind):
        return {(account, verb) for account, _, group, resource, verb in rights(objects) if (group, resource) == kind}

    assert on("example.com", "widgets") == on("", "podtemplates") == on("apps", "deployments") != set()
    assert [(*rule["apiGroups"], *rule["resources"]) for rule in webhook["rules"][2:]] == [
        ("example.com", "widgets"),
        ("", "podtemplates"),
    ]
    assert settings_of(objects, pods_of(objects)["indexer"])["TAGWAKE_RESOURCE"] == (
        "widgets.example.com=spec.pod,podtemplates"
    )


async def test_the_volume_may_be_an_existing_claim_or_have_a_class_and_a_size(helm):
    objects = await helm.render({"persistence": {"existingClaim": "mine", "fsGroup": None}})
    pod = pods_of(objects)["run"]["spec"]
    assert (pod["volumes"][0]["persistentVolumeClaim"], by_name(objects, "PersistentVolumeClaim")) == (
        {"claimName": "mine"},
        {},
    )
    assert "fsGroup" not in pod["securityContext"]
    objects = await helm.render({"persistence": {"storageClass": "fast", "size": "9Gi"}})
    claim = by_name(objects, "PersistentVolumeClaim")["tagwake-data"]["spec"]
    assert (claim["storageClassName"], claim["resources"]) == ("fast", {"requests": {"storage": "9Gi"}})


@pytest.mark.parametrize("namespaces", [[], ["shop"]], ids=["whole cluster", "one namespace"])
async def test_two_releases_share_no_object_and_select_only_their_own_pods(helm, namespaces):
    monitoring = {"enabled": True, "labels": {"release": "stack"}}
    values = (
        FULL | CERT_MANAGER | {"namespaces": namespaces, "monitoring": monitoring, "definitions": {"enabled": False}}
    )
    releases = [("tagwake", "a"), ("tagwake", "b"), ("x" * 53, "a")]
    names = []
    for release, namespace in releases:
        for each in await helm.render(values, release=release, namespace=namespace):
            kind, metadata = each["kind"], each["metadata"]
            names.append((kind, metadata.get("namespace"), metadata["name"]))
            selector = each.get("spec", {}).get("selector") or each.get("spec", {}).get("podSelector")
            assert not selector or selector.get("matchLabels", selector)["app.kubernetes.io/instance"] == release
            assert kind != "Service" or len(metadata["name"]) <= 63
            assert not (namespaces and kind.startswith("Cluster")) or "admission-configuration" in metadata["name"]
            assert not kind.startswith(("PodMonitor", "Prometheus")) or metadata["labels"]["release"] == "stack"
    assert len(set(names)) == len(names)
