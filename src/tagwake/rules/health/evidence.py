"""What a workload's pods show, taken together.

One bad node must not decide for 200 pods. So nothing counts unless more than a tenth of the release's pods show it.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime

from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.model.health import PodId
from tagwake.model.revision import Revision
from tagwake.model.rollout import DEFAULT_SOAK
from tagwake.rules.health.kubelet import Finding
from tagwake.rules.health.pod_records import CLOCK_SLACK, PodRecord, with_evictions
from tagwake.rules.health.progress import Progress, is_over_a_tenth
from tagwake.rules.health.snapshot import Snapshot, has_images, release_revision
from tagwake.rules.releases.workload import usable_sets

CRASHES_TO_FAIL = 3  # a program that waits for its database may well crash twice


class Evidence(Value):
    """A workload's pods at one look. Those on lost nodes are left out."""

    revision: str | None  # the release's, once its controller has made it
    pods: Sequence[PodRecord] = ()  # that revision's, the oldest first
    first_unready: PodRecord | None = None  # the oldest that has never been ready, even if it has gone
    changed_no_image: bool | None = None  # than the revision before; None where that is not kept
    old_pods: Sequence[PodRecord] = ()  # on the images that a rollback would restore
    stuck: Mapping[PodId, Revision] = {}  # not ready, and of another revision, in a StatefulSet that waits for them
    is_complete: bool = False  # but for a DaemonSet's pods on lost nodes


def gather(entry: Entry, progress: Progress, snapshot: Snapshot, records: Collection[PodRecord]) -> Evidence | None:
    """Sort the pods' records by revision. Return None for a workload with no revisions, whose pods are elsewhere."""
    if not (revisions := {each.id: each for each in snapshot.revisions_of(progress.owner)}):
        return None
    own = [each for each in records if each.revision in revisions]
    counted = [each for each in own if each.node not in snapshot.lost_nodes]
    current = release_revision(entry, revisions.values()) if progress.is_seen else None
    others = [each for each in counted if not each.has_ended and (current is None or each.revision != current.id)]
    restored = next(iter(usable_sets(entry)), None)
    old_pods = [each for each in others if restored and has_images(revisions[each.revision], restored)]
    if current is None:
        return Evidence(None, old_pods=old_pods)

    new = [each for each in counted if each.revision == current.id]
    pods = with_evictions(new, progress.desired)
    before = next((each for each in revisions.values() if each.number < current.number), None)
    # Only a DaemonSet waits for a lost node. Other kinds get a new pod elsewhere.
    lost = {each.node for each in own if each.node in snapshot.lost_nodes} if progress.runs_on_each_node else set()
    is_enough = bool(lost and pods) and not others and len(pods) + len(lost) >= progress.desired
    stuck = (each for each in others if progress.replaces_in_order and each.ready_since is None)
    return Evidence(
        revision=current.id,
        pods=pods,
        first_unready=min((each for each in new if not each.was_ready), key=lambda each: each.created_at, default=None),
        changed_no_image=has_images(before, entry.images_by_label) if before else None,
        old_pods=old_pods,
        stuck={PodId(each.name, each.uid): revisions[each.revision] for each in stuck},
        is_complete=is_enough and all(each.ready_since for each in pods),
    )


def crash_loop(pods: Sequence[PodRecord], *, calm_before: datetime, made_after: datetime | None) -> Finding | None:
    """Finds pods that have had a third crash, or cannot start.

    One that has been ready since `calm_before` is forgiven, unless it was made after `made_after`.
    """

    def counts(pod: PodRecord) -> bool:
        is_calm = pod.ready_since is not None and pod.ready_since <= calm_before
        is_new = made_after is not None and pod.created_at >= made_after - CLOCK_SLACK
        return pod.is_hopeless or (pod.crashes >= CRASHES_TO_FAIL and (is_new or not is_calm))

    findings = [pod.crash for pod in pods if pod.crash and counts(pod)]
    blaming = [each for each in findings if each.blames_image]
    if is_over_a_tenth(len(blaming), len(pods)):
        return blaming[0]
    return Finding(findings[0].text) if is_over_a_tenth(len(findings), len(pods)) else None


def last_disturbed(pods: Sequence[PodRecord], completed_at: datetime) -> PodRecord | None:
    """Return the pod whose restart or loss of readiness was the last that counts: one that is down, if enough are.

    `completed_at` is a time at which all pods were ready, so it shows a loss that nobody saw.
    """

    def is_disturbed(pod: PodRecord) -> bool:
        was_there = pod.created_at < completed_at - CLOCK_SLACK
        is_ready_since = pod.ready_since is not None and pod.ready_since <= completed_at + CLOCK_SLACK
        return pod.is_disturbed or (was_there and not is_ready_since)

    return _past_the_tenth([pod for pod in pods if is_disturbed(pod)], len(pods))


def ready_since(pods: Sequence[PodRecord]) -> datetime | None:
    """Return since when all but a tenth of the pods have been ready, or None if they are not."""
    last = _past_the_tenth(pods, len(pods))
    return last.ready_since if last else None


def why_stalled(pods: Sequence[PodRecord]) -> Finding | None:
    """Return the trouble of the pod that has been waiting longest."""
    troubles = [pod.trouble for pod in pods if pod.trouble]
    if not (troubles and troubles[0].blames_image):
        return next(iter(troubles), None)
    if is_over_a_tenth(sum(each.blames_image for each in troubles), len(pods)):
        return troubles[0]
    return Finding(f"{troubles[0].text}, but no more than a tenth of the new pods have such trouble")


def are_failing(old_pods: Sequence[PodRecord], now: datetime) -> bool:
    """Whether over half of the old pods fail. One that crash-loops is ready at times, and a new one is not yet."""
    lately = now - DEFAULT_SOAK

    def fails(pod: PodRecord) -> bool:
        if pod.ready_since is None:
            return pod.is_disturbed or pod.created_at < lately
        return pod.crashes > 1 and pod.ready_since > lately

    return 2 * sum(map(fails, old_pods)) > len(old_pods)


def _past_the_tenth(some: Sequence[PodRecord], total: int) -> PodRecord | None:
    """Count these pods, from the last to be ready, and return the one that makes them more than a tenth."""
    never = datetime.max.replace(tzinfo=UTC)
    latest_first = sorted(some, key=lambda pod: pod.ready_since or never, reverse=True)
    return next((pod for count, pod in enumerate(latest_first, 1) if is_over_a_tenth(count, total)), None)
