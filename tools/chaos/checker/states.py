"""One version of a Deployment, cut down to what is judged, since a run keeps every version."""

import copy
import json
from collections.abc import Mapping
from dataclasses import dataclass

from tools.sandbox.cluster import Json
from tools.sandbox.objects import FOLLOW, PAUSED, STAMP, pod_spec

EDIT = "chaos/edit"  # each of the suite's own patches changes this annotation
ROLLOUT = "tagwake.dev/rollout"
VERDICT = "digest.tagwake.dev/"
_TAGWAKES_OWN = (STAMP, "tagwake.dev/identity", "tagwake.dev/revision", "applied.tagwake.dev/", VERDICT)
_CONTROLLERS_OWN = "deployment.kubernetes.io/revision"


@dataclass(frozen=True, slots=True)
class State:
    uid: str
    namespace: str
    name: str
    version: int  # etcd's, so it orders the writes to all objects
    seen: float  # when the watch delivered it, which is after it was written
    images: Mapping[str, str]
    follows: Mapping[str, str]  # each container's tag
    is_paused: bool
    rules: Json | None
    verdicts: Mapping[str, str]  # the labels' texts, by fingerprint
    is_complete: bool  # all its pods run these images, and are available
    edit: str | None
    notes: int  # a hash of tagwake's own annotations and labels
    rest: int  # a hash of all that tagwake must leave alone

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def followed(self) -> Mapping[str, str]:
        """The tag of each container that tagwake may change now."""
        return {} if self.is_paused else self.follows

    @property
    def rejected(self) -> set[str]:
        return {digits for digits, text in self.verdicts.items() if text.startswith("rejected")}

    def rule(self, name: str) -> str | None:
        return (self.rules or {}).get(name)

    def verdict_on(self, image: str) -> str:
        return self.verdicts.get(fingerprint(image), "").partition(".")[0]

    def rejects(self, image: str) -> bool:
        return self.verdict_on(image) == "rejected"


def fingerprint(image: str) -> str:
    """Empty for an image that is not pinned."""
    return image.partition("@sha256:")[2][:40]


def tag_of(image: str) -> str:
    return image.partition("@")[0]


def state_of(thing: Json, seen: float) -> State:
    metadata = thing["metadata"]
    annotations, labels = metadata.get("annotations", {}), metadata.get("labels", {})
    return State(
        uid=metadata["uid"],
        namespace=metadata["namespace"],
        name=metadata["name"],
        version=int(metadata["resourceVersion"]),
        seen=seen,
        images={container["name"]: container["image"] for container in pod_spec(thing)["containers"]},
        follows=dict(line.split("=") for line in annotations.get(FOLLOW, "").splitlines()),
        is_paused=PAUSED in labels,
        rules=json.loads(annotations[ROLLOUT]) if ROLLOUT in annotations else None,
        verdicts={key.removeprefix(VERDICT): text for key, text in labels.items() if key.startswith(VERDICT)},
        is_complete=_is_complete(thing),
        edit=annotations.get(EDIT),
        notes=_hash({key: text for key, text in (annotations | labels).items() if key.startswith(_TAGWAKES_OWN)}),
        rest=_hash(_the_rest(thing)),
    )


def _is_complete(thing: Json) -> bool:
    status, wanted = thing.get("status", {}), thing["spec"].get("replicas", 1)
    counts = (status.get(name) for name in ("replicas", "updatedReplicas", "availableReplicas"))
    return status.get("observedGeneration") == thing["metadata"]["generation"] and all(n == wanted for n in counts)


def _the_rest(thing: Json) -> Json:
    metadata = thing["metadata"] | dict.fromkeys(("managedFields", "resourceVersion", "generation"))
    rest: Json = {"metadata": metadata, "spec": copy.deepcopy(thing["spec"])}
    for part in ("annotations", "labels"):
        notes = metadata.get(part, {}).items()
        metadata[part] = {key: text for key, text in notes if not key.startswith((*_TAGWAKES_OWN, _CONTROLLERS_OWN))}
    for container in pod_spec(rest)["containers"]:
        container["image"] = None
    return rest


def _hash(part: Json) -> int:
    return hash(json.dumps(part, sort_keys=True))
