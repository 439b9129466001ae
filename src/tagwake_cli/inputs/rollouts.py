"""How each workload's rollout goes: by the indexer's word with `--server`, and otherwise by one look."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.pods import list_pods, lost_nodes
from tagwake.model.entry import Entry, Trigger
from tagwake.model.health import Health
from tagwake.model.pod import Pod
from tagwake.model.workload import Container
from tagwake.rules.health.glance import health_at_a_glance, own_pods, pods_matter, serving_images
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.wire.health import WorkloadHealth, load_health
from tagwake_cli.inputs.server import judged_workloads
from tagwake_cli.inputs.workloads import Found
from tagwake_cli.output.terminal import warn

PODS_LEFT_OUT = "pods are left out, so a rollout that has failed may show as rolling"
_LISTS_AT_ONCE = 8


class Rollout(NamedTuple):
    """An entry that has its health, and the images of its ready pods where those are known."""

    entry: Entry
    serving: Mapping[Container, list[str]]

    def serving_in(self, trigger: Trigger) -> list[str] | None:
        return self.serving.get(trigger.container) if trigger.container else None


async def rollouts_of(cluster: Cluster, found: Sequence[Found], namespace: str, server: str | None) -> list[Rollout]:
    judged = {each.key: each for each in await judged_workloads(server, namespace)} if server else {}
    pods_in = await _pods(cluster, {entry.workload.namespace for entry, live in found if pods_matter(entry, live)})
    return [await rollout_of(each, judged, pods_in, partial(lost_nodes, cluster), SYSTEM_CLOCK.now()) for each in found]


async def rollout_of(
    found: Found,
    judged: Mapping[str, WorkloadHealth],
    pods_in: Mapping[str, Sequence[Pod]],
    lost_among: Callable[[Sequence[Pod]], Awaitable[set[str]]],
    now: datetime,
) -> Rollout:
    entry, live = found
    pods = pods_in.get(entry.workload.namespace) if pods_matter(entry, live) else None
    if (health := _indexers(entry, judged.get(entry.key))) is None:
        lost = await lost_among(own_pods(entry, live, pods)) if pods else ()
        health = health_at_a_glance(entry, live, pods, lost, now)
    return Rollout(entry.with_health(health), serving_images(entry, live, pods))


def _indexers(entry: Entry, judged: WorkloadHealth | None) -> Health | None:
    images = {container.label: image for container, image in entry.observed.images.items()}
    return (
        load_health(judged.health) if judged and (judged.uid, judged.images) == (entry.workload.uid, images) else None
    )


async def _pods(cluster: Cluster, namespaces: set[str]) -> dict[str, list[Pod]]:
    slots, pods, failures = asyncio.Semaphore(_LISTS_AT_ONCE), {}, []

    async def read(namespace: str) -> None:
        try:
            async with slots:
                pods[namespace] = await list_pods(cluster, namespace)
        except ApiError as error:
            failures.append(error)

    await asyncio.gather(*map(read, namespaces))
    if failures:
        warn(f"warning: {PODS_LEFT_OUT}: {failures[0]}")
    return pods
