"""A namespace's pods and revisions at one moment, indexed so that finding a workload's own is never a scan.

A pod is a workload's only through its owner and its revision. Its labels would also match a Job's or a sibling's pods,
and its images may have been rewritten by a webhook.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from tagwake.model.entry import Entry
from tagwake.model.pod import Pod
from tagwake.model.reference import same_content
from tagwake.model.revision import Revision


class Snapshot:
    """A namespace's pods and revisions. `lost_nodes` are those that are NotReady or gone."""

    def __init__(
        self, pods: Iterable[Pod] = (), revisions: Iterable[Revision] = (), lost_nodes: Collection[str] = ()
    ) -> None:
        self.lost_nodes = lost_nodes
        self._pods: dict[str, dict[str, Pod]] = defaultdict(dict)  # by revision and name
        self._revisions: dict[str, dict[str, Revision]] = defaultdict(dict)  # by owner and id
        self.add(pods, revisions)

    def add(self, pods: Iterable[Pod] = (), revisions: Iterable[Revision] = ()) -> None:
        for pod in pods:
            self._pods[pod.revision_id][pod.metadata.name] = pod
        for revision in revisions:
            self._revisions[revision.owner][revision.id] = revision

    def remove(self, pod: Pod) -> None:
        self._pods[pod.revision_id].pop(pod.metadata.name, None)

    def revisions_of(self, owner: str) -> list[Revision]:
        """Return a workload's revisions, the newest first."""
        return sorted(self._revisions.get(owner, {}).values(), key=lambda each: each.number, reverse=True)

    def pods_of(self, owner: str) -> list[Pod]:
        """Return the pods of all a workload's revisions, sorted by name."""
        pods = (pod for revision in self._revisions.get(owner, ()) for pod in self._pods.get(revision, {}).values())
        return sorted(pods, key=lambda pod: pod.metadata.name)


def has_images(revision: Revision, images: Mapping[str, str | None]) -> bool:
    return all(same_content(revision.images.get(label), image) for label, image in images.items())


def release_revision(entry: Entry, revisions: Iterable[Revision]) -> Revision | None:
    """Return the first of these revisions that has the entry's followed images."""
    return next((each for each in revisions if has_images(each, entry.images_by_label)), None)
