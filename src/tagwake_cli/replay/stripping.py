"""Objects as a recording holds them. Each is rebuilt from the fields that tagwake reads, so no secret slips through."""

from tagwake.model.base import ApiModel
from tagwake.model.kinds import Kind
from tagwake.model.labels import own_labels
from tagwake.model.names import DECISIVE, PAUSE_LABEL
from tagwake.model.pod import REVISION_HASH, Pod
from tagwake.model.status import Spec, Status
from tagwake.model.workload import Json, PodSpec, Workload
from tagwake.rules.health.kubelet import telling_phrase

# A message may quote what a container printed as it died.
_MESSAGES: Json = {"message": True, "conditions": {"__all__": {"message"}}}


def stripped_workload(kind: Kind, workload: Workload) -> Json:
    meta, spec, status = workload.metadata, workload.spec, workload.status
    metadata = _dump(meta, include={"name", "namespace", "uid", "generation", "owner_references"})
    labels = (PAUSE_LABEL, *own_labels(meta.labels or {}))
    for name, found, kept in (("labels", meta.labels, labels), ("annotations", meta.annotations, DECISIVE)):
        if selected := {key: value for key, value in (found or {}).items() if key in kept}:
            metadata[name] = selected
    document: Json = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
    if isinstance(spec, Spec):
        document["spec"] = _dump(spec)
    place = document
    for step in kind.pod_spec.split("."):
        place = place.setdefault(step, {})
    if isinstance(workload.pod, PodSpec):
        place |= _images(workload.pod)
    if isinstance(status, Status):
        document["status"] = _dump(status, exclude=_MESSAGES)
        # Argo Rollouts start theirs with the reason.
        if (reason := (status.message or "").partition(":")[0]).isalpha():
            document["status"]["message"] = reason
    return document


def stripped_pod(pod: Pod) -> Json:
    """Return a pod as a recording holds it, with only those phrases of the kubelet's that a verdict needs."""
    named = {"name", "namespace", "uid", "owner_references", "creation_timestamp", "deletion_timestamp"}
    metadata = _dump(pod.metadata, include=named)
    if hash := (pod.metadata.labels or {}).get(REVISION_HASH):
        metadata["labels"] = {REVISION_HASH: hash}
    spec, status = _dump(pod.spec, include={"node_name"}) | _images(pod.spec), _dump(pod.status)
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    waiting = (each.get(state, {}).get("waiting", {}) for each in containers for state in ("state", "lastState"))
    for part in (status, *status.get("conditions", ()), *waiting):
        if phrase := telling_phrase(part.pop("message", "")):
            part["message"] = phrase
    return {"metadata": metadata, "spec": spec, "status": status}


def _images(pod: PodSpec) -> Json:
    body = _dump(pod, include={"init_containers", "containers"})
    if any(volume.reference for volume in pod.volumes or ()):
        body["volumes"] = [{"name": each.name, "image": {"reference": each.reference}} for each in pod.volumes or ()]
    return body


def _dump(model: ApiModel, include: set[str] | None = None, exclude: Json | None = None) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_defaults=True, include=include, exclude=exclude)
