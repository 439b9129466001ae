"""Deletes the crashed pods that keep a StatefulSet from going back, once a command has patched it."""

from collections.abc import Collection

from tenacity import AsyncRetrying, retry_if_result, stop_after_delay, wait_fixed

from tagwake.actions.runner import Runner
from tagwake.errors import TagwakeError
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.looks import Looker, Subject
from tagwake.kube.pods import delete_pod
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Entry
from tagwake.model.health import PodId
from tagwake.model.labels import fingerprint_of
from tagwake.rules.health.one_look import stuck_by_one_look
from tagwake.rules.health.progress import read_progress
from tagwake.rules.health.stuck import delete_command, on_images
from tagwake.status.reading.workloads import Found, read_workload_by_id

_SEEN_WITHIN_SECONDS = 5


async def delete_stuck_pods(runner: Runner, found: Found, left: Collection[str], config: IndexerConfig) -> list[str]:
    """Delete the pods that are not ready on a digest in `left`. Return lines that say what was done, or what to run."""
    entry = found.entry
    if not read_progress(entry.workload.kind, found.live).replaces_in_order:
        return []
    if runner.dry_run:
        return ["A pod that is not ready on the images that it leaves would be deleted."]
    # Until its controller has seen the patch, it would make the same pod again.
    until_seen = AsyncRetrying(
        retry=retry_if_result(lambda pods: pods is None),
        wait=wait_fixed(0.1),
        stop=stop_after_delay(_SEEN_WITHIN_SECONDS),
        retry_error_callback=lambda _: None,
    )
    try:
        pods: list[PodId] | None = await until_seen(_stuck_pods, runner, entry, left, config)
    except TagwakeError:
        pods = None
    if pods is None:
        by_hand = f"kubectl delete pod NAME -n {entry.workload.namespace}"
        return [f"A StatefulSet replaces no pod that is not ready. If one stays: {by_hand}"]
    return [line for pod in pods if (line := await _delete(runner.cluster, entry, pod))]


async def _stuck_pods(
    runner: Runner, patched: Entry, left: Collection[str], config: IndexerConfig
) -> list[PodId] | None:
    """Return the stuck pods on a digest in `left`, or None while the controller has not seen the patch."""
    if (found := await read_workload_by_id(runner.cluster, patched.workload, config)) is None:
        return []
    entry, progress = found.entry, read_progress(patched.workload.kind, found.live)
    if not progress.is_seen:
        return None
    looker = Looker(runner.cluster, runner.clock, _need_right)
    looks = await looker.look(entry.workload.namespace, [Subject(entry, progress)])
    if entry.key not in looks:
        return None
    stuck = stuck_by_one_look(entry, looks[entry.key], runner.clock.now())
    return on_images(stuck, lambda image: fingerprint_of(image) in left)


def _need_right(resource: str, namespace: str, refusal: ApiError | None) -> None:
    if refusal and resource != "nodes":
        raise refusal


async def _delete(cluster: Cluster, entry: Entry, pod: PodId) -> str | None:
    try:
        is_deleted = await delete_pod(cluster, entry.workload.namespace, pod)
    except TagwakeError as error:
        return f"Pod {pod.name} is in the way, and cannot be deleted, as {error}. Run: {delete_command(entry, pod)}"
    return (
        f"Deleted pod {pod.name}, which was not ready and kept the StatefulSet from going back." if is_deleted else None
    )
