"""More Deployments than two cores can hold: a stub lists them, in front of the real API server.

They are all current and healthy, so none needs a patch or is on trial. Their watches stay open and silent for as long
as the client asks, and their Events are thrown away. Every other request, Leases included, reaches the real server.
The stub lives on the caller's loop until the sandbox closes.
"""

import asyncio
import functools
import json
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from tagwake.annotations.rollout import parse_rollout
from tagwake.kube.events import EVENTS
from tagwake.model.base import replace
from tagwake.model.names import OWN_RULES_LABEL, ROLLOUT
from tagwake.model.source import SourceKey
from tagwake.model.stamp import Applied, Phase
from tagwake.rules.releases.undo import hash_of
from tagwake.wire.stamp import format_stamp
from tools.sandbox.cluster import Cluster, Json
from tools.sandbox.objects import STAMP, digest, workload
from tools.sandbox.process import Sandbox
from tools.sandbox.proxy import Proxy

CROWD = "crowd"  # their namespace
_PAGE_SIZE = 500
_REPLICAS = 1
_LONG_AGO = datetime.now(UTC) - timedelta(days=40)


class Follower(NamedTuple):
    """Runs `tag`, at `digest(tag)`. It follows that tag, or its repository by the policy."""

    tag: str
    policy: str = ""
    rules: str = ""  # its rollout annotation

    @property
    def rule(self) -> str:
        return f"web={self.tag.rpartition(':')[0]} {self.policy}" if self.policy else f"web={self.tag}"


def current(name: str, namespace: str, follower: Follower, applied: datetime) -> Json:
    """A Deployment that tagwake has patched, once its controller has finished the rollout."""
    image, stamp = _patched(follower.tag, applied)
    notes = {STAMP: stamp, "tagwake.dev/identity": f"v1;{namespace}/apps/Deployment/{name};apps/v1"}
    if follower.rules:
        notes[ROLLOUT] = follower.rules
    thing = workload(name, namespace, follower.rule, {"web": image}, annotations=notes)
    if follower.rules and parse_rollout(follower.rules).has_gates:
        thing["metadata"]["labels"] = {OWN_RULES_LABEL: hash_of(follower.rules)}
    thing["metadata"] |= {"uid": str(uuid.uuid4()), "generation": 2, "resourceVersion": "1"}
    thing["spec"]["replicas"] = _REPLICAS
    return thing | {"status": _settled_status(generation=2)}


async def settle(cluster: Cluster, thing: Json) -> Json:
    """Gives a Deployment on the real API server the status that its controller would, were there pods."""
    meta = thing["metadata"]
    path = f"/apis/apps/v1/namespaces/{meta['namespace']}/deployments/{meta['name']}/status"
    status = {"status": _settled_status(meta["generation"])}
    return await cluster.request("PATCH", path, status, {"Content-Type": "application/merge-patch+json"})


def _settled_status(generation: int) -> Json:
    """Of a Deployment whose pods are all up to date and available. Without it, each would be a rollout on trial."""
    then = f"{_LONG_AGO:%Y-%m-%dT%H:%M:%SZ}"
    conditions = [
        {"type": name, "status": "True", "reason": reason, "message": message}
        | dict.fromkeys(("lastUpdateTime", "lastTransitionTime"), then)
        for name, reason, message in (
            ("Available", "MinimumReplicasAvailable", "Deployment has minimum availability."),
            ("Progressing", "NewReplicaSetAvailable", 'ReplicaSet "web-5d8c7b9f64" has successfully progressed.'),
        )
    ]
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), _REPLICAS)
    return {"observedGeneration": generation, **counts, "conditions": conditions}


@functools.lru_cache(maxsize=1)  # the followers of a tag come together
def _patched(tag: str, applied: datetime) -> tuple[str, str]:
    image = f"{tag}@{digest(tag)}"
    stamped = Applied(SourceKey.named(tag), image, applied, 1, f"{tag}@{digest(0)}", 1)
    # Recorded as healthy, since it has no pods to show that.
    stamped = replace(stamped, healthy=image, phase=Phase.PROVEN)
    return image, format_stamp({"web": stamped})


async def serve_crowd(sandbox: Sandbox, cluster: Cluster, followers: Sequence[Follower]) -> Path:
    """Returns a kubeconfig. The pages are encoded first, so that serving them takes little from what is measured."""
    pages = [_page(followers, start) for start in range(0, max(1, len(followers)), _PAGE_SIZE)]

    async def answer(request: web.BaseRequest) -> web.StreamResponse | None:
        if request.path == EVENTS.path(CROWD):
            await request.read()
            return web.json_response({}, status=201)
        if request.path.startswith("/apis/tagwake.dev"):  # the real server could not hold a Follower for each
            return web.json_response({}, status=404)
        if request.path != f"/apis/apps/v1/namespaces/{CROWD}/deployments":
            return None
        if "watch" not in request.query:
            page = pages[int(request.query.get("continue") or 0) // _PAGE_SIZE]
            return web.Response(body=page, content_type="application/json")
        await (response := web.StreamResponse()).prepare(request)
        await asyncio.sleep(int(request.query["timeoutSeconds"]))
        return response

    # Workloads whose Namespace is not there are held. An earlier crowd may have made it.
    await cluster.kubectl("create", "namespace", CROWD, check=False)
    tls = cluster.certificates
    proxy = await Proxy.start(sandbox, cluster.url, tls.client_context(), tls.server_context())
    proxy.intercept = answer
    return cluster.write_kubeconfig(url=proxy.url)


def _page(followers: Sequence[Follower], start: int) -> bytes:
    end = start + _PAGE_SIZE
    items = [current(f"service-{n}", CROWD, each, _LONG_AGO) for n, each in enumerate(followers[start:end], start)]
    metadata = {"resourceVersion": "1", "continue": str(end) if end < len(followers) else ""}
    return json.dumps({"metadata": metadata, "items": items}).encode()
