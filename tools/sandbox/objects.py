"""Small Kubernetes objects for tests, demos and benchmarks."""

import hashlib
import time
from collections.abc import Mapping
from pathlib import Path

from tools.sandbox.cluster import Cluster, Json, plural_of
from tools.sandbox.process import until

DEFINITIONS = Path(__file__).parents[2] / "src/tagwake/definitions.yaml"
FOLLOW = "tagwake.dev/follow"
STAMP = "tagwake.dev/applied"
PAUSED = "tagwake.dev/paused"
_API_VERSIONS = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"), "apps/v1"),
    **dict.fromkeys(("CronJob", "Job"), "batch/v1"),
    **dict.fromkeys(("Pod", "PodTemplate", "ReplicationController"), "v1"),
    "Rollout": "argoproj.io/v1alpha1",
    "Service": "serving.knative.dev/v1",
}


def digest(seed: object) -> str:
    return f"sha256:{hashlib.sha256(str(seed).encode()).hexdigest()}"


def workload(
    name: str,
    namespace: str,
    follow: str | None = None,
    images: Mapping[str, str] | None = None,
    *,
    kind: str = "Deployment",
    annotations: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
) -> Json:
    metadata: Json = {"name": name, "namespace": namespace}
    if notes := {**({} if follow is None else {FOLLOW: follow}), **(annotations or {})}:
        metadata["annotations"] = notes
    if labels:
        metadata["labels"] = dict(labels)
    pod: Json = {"containers": [{"name": n, "image": image} for n, image in (images or {"web": "placeholder"}).items()]}
    if kind in ("CronJob", "Job"):
        pod["restartPolicy"] = "Never"
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    bodies: dict[str, Json] = {
        "CronJob": {"spec": {"schedule": "0 3 * * *", "jobTemplate": {"spec": {"template": template}}}},
        "Pod": {"spec": pod},
        "PodTemplate": {"template": template},
        **{each: {"spec": {"template": template}} for each in ("Job", "ReplicationController", "Service")},
    }
    body = bodies.get(kind) or {"spec": {"selector": {"matchLabels": {"app": name}}, "template": template}}
    return {"apiVersion": _API_VERSIONS[kind], "kind": kind, "metadata": metadata, **body}


def suspended_cron_job(name: str, namespace: str, image: str, follow: str | None = None) -> Json:
    """A template for `before` or `verify`. Its Job fails with its first pod."""
    made = workload(name, namespace, follow, {name: image}, kind="CronJob")
    made["spec"]["suspend"], made["spec"]["jobTemplate"]["spec"]["backoffLimit"] = True, 0
    return made


def pod_spec(thing: Json) -> Json:
    while "containers" not in thing:
        thing = next(thing[key] for key in ("jobTemplate", "template", "spec") if key in thing)
    return thing


def images_of(thing: Json) -> list[str]:
    return [container.get("image") for container in pod_spec(thing)["containers"]]


def set_image(image: str, position: int = 0) -> list[Json]:
    return [{"op": "add", "path": f"/spec/template/spec/containers/{position}/image", "value": image}]


async def install_kind(cluster: Cluster, api_version: str, kind: str, *, has_status: bool = False) -> Json:
    """A schemaless CRD that stands in for another project's kind."""
    (group, version), plural = api_version.split("/"), plural_of(kind)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    subresources: Json = {"status": {}} if has_status else {}
    served = {"name": version, "served": True, "storage": True, "schema": schema, "subresources": subresources}
    approval = {"api-approved.kubernetes.io": "unapproved, a stand-in"}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": approval},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served],
        },
    }
    await define(cluster, definition)
    return definition


async def define(cluster: Cluster, definition: Json) -> None:
    async def established() -> bool:
        conditions = (await cluster.get(definition)).get("status", {}).get("conditions") or []
        return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)

    await cluster.create(definition)
    await until(established, f"{definition['metadata']['name']} to be served")


async def install_definitions(cluster: Cluster) -> None:
    """Followers and Approvals, as `tagwake crds` prints them. It returns once an Approval's name would be believed."""
    await cluster.kubectl("apply", "--server-side", "-f", DEFINITIONS)
    believed_at = time.monotonic() + 3
    await cluster.kubectl("wait", "--for=condition=Established", "crd", "-l", "app.kubernetes.io/name=tagwake")
    await until(lambda: time.monotonic() >= believed_at, "the policy to have been bound for long enough")
