"""How each workload's rollout goes: by the indexer's word with `--server`, and otherwise by one look."""

import asyncio
from collections.abc import Mapping, Sequence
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
    rollouts = []
    for entry, live in found:
        pods = pods_in.get(entry.workload.namespace) if pods_matter(entry, live) else None
        if (health := _indexers(entry, judged.get(entry.key))) is None:
            lost = await lost_nodes(cluster, own_pods(entry, live, pods)) if pods else ()
            health = health_at_a_glance(entry, live, pods, lost, SYSTEM_CLOCK.now())
        rollouts.append(Rollout(entry.with_health(health), serving_images(entry, live, pods)))
    return rollouts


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
        warn(f"warning: pods are left out, so a rollout that has failed may show as rolling: {failures[0]}")
    return pods
