"""`make demo`: a real push to a real registry rolls the example workloads, and a bad push is taken back.

The API server, the controllers and the scheduler are real too. Only the kubelet is a stand-in.
"""

import argparse
import asyncio
import json
import re
import time
from collections.abc import Awaitable
from pathlib import Path

import yaml

from tools.playground.servers import Playground, only
from tools.sandbox.cluster import Cluster, Json
from tools.sandbox.objects import STAMP, images_of
from tools.sandbox.process import Sandbox, execute, run_tool, until
from tools.sandbox.service import TAGWAKE

EXAMPLE = Path(__file__).parents[1] / "examples/workloads.yaml"
RULES = "{soak: 0.5s, onFailure: rollback}"


def step(text: str) -> None:
    print(f"\n==> {text}", flush=True)


async def demo(kafka: bool) -> int:
    async with Sandbox() as sandbox:
        services = "Kafka, the indexer and the reactor" if kafka else "and tagwake run"
        step(f"Starting Kubernetes with a stand-in kubelet, a registry, {services} on loopback")
        playground = await Playground.start(sandbox, kafka=kafka)
        cluster, push = playground.cluster, playground.push

        step(f"Applying examples/{EXAMPLE.name}")
        first = await push("acme/web", "prod", hook=False)
        await push("acme/worker", "1.4.0", hook=False)
        manifests = EXAMPLE.read_text().replace("registry.example", playground.registry.host)
        print((await cluster.kubectl("apply", "-f", "-", stdin=manifests)).out, end="")
        workloads = [each for each in yaml.safe_load_all(manifests) if each["kind"] != "Namespace"]

        async def tagwake(*arguments: str) -> None:
            print(f"$ tagwake {' '.join(arguments)}")
            print((await execute(*only(playground.settings), TAGWAKE, *arguments)).out, end="")

        async def all_pinned() -> bool:
            return all("@" in image for each in await _read(cluster, workloads) for image in images_of(each))

        await until(all_pinned, f"the workloads to get {first}")
        for rolling in ("deploy/web", "sts/worker"):
            await cluster.kubectl("rollout", "status", rolling, "-n", "shop", "--timeout=60s")
        await tagwake("status", "-n", "shop")

        step("Pushing acme/web:prod, and calling the hook as a registry would")
        await _show(cluster, workloads, "acme/web", push("acme/web", "prod"))
        step("Pushing acme/worker:1.5.0, with no hook: the poller looks once a second")
        await _show(cluster, workloads, "acme/worker", push("acme/worker", "1.5.0", hook=False))

        step("Asking for deploy/web to be rolled back on failure, and pushing an acme/web:prod that crashes")
        web, annotate = workloads[0], ("annotate", "--overwrite", "deploy/web", "-n", "shop")
        print(f"$ kubectl {' '.join(annotate)} tagwake.dev/rollout='{RULES}'")
        await cluster.kubectl(*annotate, f"tagwake.dev/rollout={RULES}")
        await _proven(cluster, web)
        bad = await push("acme/web", "prod", crashing=True)
        print(f"Pushed web:prod@{bad[:-52]}")
        print(f"Event RolledBack: {await _event(cluster, 'RolledBack')}")
        await _proven(cluster, web)
        await tagwake("status", "-n", "shop")

        step("Pushing a fix")
        await _show(cluster, workloads, "acme/web", push("acme/web", "prod"))
        await _proven(cluster, web)

        step("Going back by hand")
        await tagwake("rollback", "deploy/web", "-n", "shop")
        await tagwake("status", "-n", "shop")
    return 0


async def _read(cluster: Cluster, workloads: list[Json]) -> list[Json]:
    return await asyncio.gather(*map(cluster.get, workloads))


async def _proven(cluster: Cluster, web: Json) -> None:
    async def is_stamped() -> bool:
        live = await cluster.get(web)
        applied = json.loads(live["metadata"]["annotations"][STAMP])["web"]
        return (applied.get("standing"), applied.get("healthy")) == ("proven", images_of(live)[0])

    await until(is_stamped, "deploy/web to be healthy", every=0.1)


async def _event(cluster: Cluster, reason: str) -> str:
    async def notes() -> list[str]:
        listed = await cluster.request("GET", f"/apis/events.k8s.io/v1/events?fieldSelector=reason={reason}")
        return [each["note"] for each in listed["items"]]

    note, *_ = await until(notes, f"an Event {reason}", every=0.1)
    return re.sub(r"(?<=sha256:[0-9a-f]{12})[0-9a-f]+", "", note)


async def _show(cluster: Cluster, workloads: list[Json], path: str, push: Awaitable[str]) -> None:
    followers = [each for each in await _read(cluster, workloads) if path in images_of(each)[0]]
    started = time.monotonic()
    digest = await push

    async def rolled() -> list[Json] | None:
        now = await _read(cluster, followers)
        return now if all(digest in images_of(each)[0] for each in now) else None

    after = await until(rolled, "the rollout", every=0.002)
    took = 1000 * (time.monotonic() - started)
    print(f"{len(after)} of {len(workloads)} workloads changed, {took:.0f} ms after the push began:")
    for old, new in zip(followers, after, strict=True):
        was, now = (images_of(each)[0].rpartition("/")[2][:-52] for each in (old, new))
        print(f"  {new['kind'] + '/' + new['metadata']['name']:<20} {was} -> {now}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kafka", action="store_true", help="run the two services on Kafka")
    run_tool(demo(parser.parse_args().kafka))
