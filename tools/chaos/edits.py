"""The suite's own patches. Each has a mark, by which the checker tells it from tagwake's."""

import itertools

from tools.chaos.checker.states import EDIT
from tools.sandbox.cluster import Cluster, Json
from tools.sandbox.objects import set_image, workload

_marks = itertools.count()


async def edit(
    cluster: Cluster,
    namespace: str,
    name: str,
    *,
    annotations: Json | None = None,
    labels: Json | None = None,
    spec: Json | None = None,
) -> Json:
    metadata = {"annotations": {EDIT: str(next(_marks)), **(annotations or {})}, "labels": labels or {}}
    return await cluster.patch(workload(name, namespace), {"metadata": metadata, "spec": spec or {}})


async def write_image(cluster: Cluster, namespace: str, name: str, image: str) -> None:
    patch = [
        *set_image(image),
        {"op": "add", "path": f"/metadata/annotations/{EDIT.replace('/', '~1')}", "value": str(next(_marks))},
    ]
    await cluster.patch(workload(name, namespace), patch)
