"""`tagwake diff` finds what was removed from a manifest, after the real kubectl and Helm have applied it."""

import copy
import json

import pytest

from tests.integration.charts import Helm
from tests.support import D1, R
from tools.sandbox.objects import pod_spec, set_image, workload

KINDS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "Pod")


def lean(kind, ns):
    made = workload(kind.lower(), ns, f"web={R}:prod", {"web": f"{R}:prod"}, kind=kind)
    pod_spec(made)["volumes"] = [{"name": "settings", "configMap": {"name": "settings"}}]
    pod_spec(made)["containers"][0] |= {
        "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "ports": [{"containerPort": 80}],
        "readinessProbe": {"httpGet": {"port": 80}},
        "resources": {"limits": {"cpu": 1}},
        "args": ["serve"],
    }
    if kind == "StatefulSet":
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        made["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    return made


def full(manifest):
    made = copy.deepcopy(manifest)
    made["metadata"]["labels"] = {"team": "shop"}
    pod = pod_spec(made)
    pod["securityContext"] = {"runAsUser": 0}
    pod["containers"][0]["env"].append({"name": "DEBUG", "value": "1"})
    pod["containers"][0]["args"].append("--verbose")
    pod["containers"].append({"name": "log", "image": "log:1"})
    return made


@pytest.fixture
def applies(cluster, ns, tmp_path):
    async def applies(way, manifests):
        tool, *flags = way.split()
        if tool == "kubectl":
            return await cluster.kubectl(
                *flags, "-f", "-", stdin=json.dumps({"kind": "List", "apiVersion": "v1", "items": manifests})
            )
        (templates := tmp_path / "chart/templates").mkdir(parents=True)
        (templates.parent / "Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")
        (templates / "all.yaml").write_text("\n---\n".join(json.dumps(each, indent=1) for each in manifests))
        return await Helm(tmp_path, cluster.kubeconfig).run("install", "web", templates.parent, "-n", ns, *flags)

    return applies


@pytest.mark.parametrize(
    "way", ["kubectl apply", "kubectl apply --server-side", "kubectl create", "helm", "helm --server-side=false"]
)
async def test_only_what_the_applier_had_set_counts_as_removed(cluster, ns, tagwake, applies, way):
    await cluster.create(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": ns}}
    )
    manifests = [lean(kind, ns) for kind in KINDS]
    await applies(way, list(map(full, manifests)))

    target = ("deploy/deployment", "-n", ns)
    await cluster.kubectl(
        "patch", *target, "--field-manager=tagwake", "--type=json", "-p", json.dumps(set_image(f"{R}:prod@{D1}"))
    )
    await cluster.kubectl("set", "env", *target, "-c", "web", "BY_HAND=1")
    await cluster.kubectl("scale", *target, "--replicas=3")
    sidecar = {"template": {"spec": {"containers": [{"name": "mesh", "image": "mesh:1"}]}}}
    injected = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "deployment"}, "spec": sidecar}
    await cluster.kubectl(
        "apply", "--server-side", "--field-manager=mesh", "-n", ns, "-f", "-", stdin=json.dumps(injected)
    )
    assert await tagwake("diff", "-f", "-", "-o", "json", stdin=json.dumps(list(map(full, manifests)))) == []

    found = await tagwake("diff", "-f", "-", "-o", "json", stdin=json.dumps(manifests), code=1)
    for kind in KINDS:
        paths = {each["path"].rpartition("spec.")[2] for each in found if each["key"].endswith(f"/{kind.lower()}")}
        # A Job's labels may be its template's, which the server gives to whoever creates it.
        assert paths | ({"metadata.labels.team"} if kind == "Job" else set()) == {
            *("containers[1]", "containers[0].env[1]", "containers[0].args[1]"),
            *("securityContext.runAsUser", "metadata.labels.team"),
        }, kind
