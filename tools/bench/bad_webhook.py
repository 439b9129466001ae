"""A rollout, while an admission webhook holds up another namespace's."""

import asyncio
import base64
import time
from typing import Self

from aiohttp import web

from tools.bench.rig import LOADED, QUIET, Rig
from tools.bench.rounds import fresh_digest, stopwatch
from tools.sandbox.cluster import MERGE_PATCH, Cluster, Json, in_parallel, location
from tools.sandbox.objects import workload
from tools.sandbox.process import Sandbox, until
from tools.sandbox.proxy import Proxy
from tools.sandbox.service import IN_MEMORY, Service

HEALTHY, BLOCKED, TIMEOUT_SECONDS = 100, 50, 10
HANGING, THROTTLING = "hanging webhook", "throttling webhook"
_HEALTHY_TAG, _BLOCKED_TAG = "registry.example/shop/web:prod", "registry.example/shop/other:prod"


class Webhook:
    """Validates updates of one namespace's Deployments, and is registered until the sandbox closes."""

    def __init__(self) -> None:
        self.fault = ""
        self.called = asyncio.Event()

    @classmethod
    async def start(cls, sandbox: Sandbox, cluster: Cluster, covered: Json) -> Self:
        """Returns once the API server calls it for that Deployment."""
        self, server = cls(), await Proxy.start(sandbox, upstream="", tls=cluster.certificates.server_context())
        server.intercept = self._review
        registered = await cluster.create(_configuration(cluster, server.url, covered["metadata"]["namespace"]))
        sandbox.push_async_callback(cluster.delete, registered)

        async def in_force() -> bool:
            await cluster.request("PATCH", f"{location(covered)}?dryRun=All", {}, {"Content-Type": MERGE_PATCH})
            return self.called.is_set()

        await until(in_force, "the API server to call the webhook")
        return self

    async def _review(self, request: web.BaseRequest) -> web.Response:
        self.called.set()
        review = await request.json()
        answer = {"uid": review.pop("request")["uid"], "allowed": not self.fault}
        if self.fault == HANGING:
            await asyncio.Future()
        if self.fault == THROTTLING:
            # As a denial's code it reaches the client. A 429 of the webhook's own HTTP would arrive as a 500.
            answer["status"] = {"code": 429, "message": "too many reviews"}
        return web.json_response(review | {"response": answer})


def _configuration(cluster: Cluster, url: str, namespace: str) -> Json:
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"]}
    webhook = {
        "name": "bench.tagwake.dev",
        "clientConfig": {"url": url, "caBundle": base64.b64encode(cluster.certificates.ca.read_bytes()).decode()},
        "rules": [rule],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": TIMEOUT_SECONDS,
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": namespace},
        "webhooks": [webhook],
    }


async def webhooks(rig: Rig, rounds: int) -> None:
    cluster, healthy, blocked, count = rig.cluster, await rig.namespace(), await rig.namespace(), rig.scaled(HEALTHY)
    things = [workload(f"web-{n}", healthy, f"web={_HEALTHY_TAG}") for n in range(count)]
    things += [workload(f"web-{n}", blocked, f"web={_BLOCKED_TAG}") for n in range(rig.scaled(BLOCKED))]
    await in_parallel(map(cluster.create, things))
    flags = ("-n", healthy, "-n", blocked, "--poll-interval", 0)

    async def rollout(pause: float) -> float:
        await asyncio.sleep(pause)
        done, started = watch.expect(moved := fresh_digest(), count), time.perf_counter()
        await service.announce(_HEALTHY_TAG, moved)
        return 1000 * (await done - started)

    for fault in (HANGING, THROTTLING):
        async with Sandbox() as sandbox, stopwatch(cluster) as watch:
            webhook = await Webhook.start(sandbox, cluster, things[-1])
            service = await Service.start(
                sandbox, "run", cluster.kubeconfig, *flags, env=IN_MEMORY, program=[rig.tagwake]
            )
            async with rig.within(40, QUIET, fault):
                await rollout(0)  # only warms up
                for _ in range(rounds):
                    rig.samples[fault, QUIET].append(await rollout(1))
            async with rig.within(40, LOADED, fault):
                webhook.fault = fault
                webhook.called.clear()
                await service.announce(_BLOCKED_TAG, fresh_digest())
                await webhook.called.wait()
                # Spread over the webhook's timeout, so that they meet both the first attempts and the retries.
                for turn in range(rounds):
                    rig.samples[fault, LOADED].append(await rollout(TIMEOUT_SECONDS / rounds if turn else 1))
