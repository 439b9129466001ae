"""Keeps the topics to one cluster. Two that shared them would delete each other's entries, and swap patches.

The indexer writes its cluster's id to the images topic, which every service reads and it may write anyway. Topics with
no id, as an earlier release left them, go to the first indexer that opens them. A service checks before it acts, and
again whenever that record changes.
"""

import asyncio

from tagwake.errors import TagwakeError
from tagwake.model.base import Value
from tagwake.model.cluster import REPLAY, ClusterId
from tagwake.topics import Record
from tagwake.topics.views import TagView
from tagwake.wire.owner import OWNER_KEY, encode_owner


def owner_record(owner: ClusterId) -> Record:
    return Record(OWNER_KEY, encode_owner(owner))


class Claim(Value):
    """A service's own cluster, and how its errors name the topics and the flag that chooses others."""

    cluster: ClusterId
    topics: str
    flag: str
    adopt_from: str | None = None  # the id of a cluster that this one has replaced

    def check(self, owner: ClusterId | None) -> None:
        """Raise if the topics are another cluster's."""
        if owner is None or owner.is_same(self.cluster):
            return
        if owner == REPLAY:
            raise TagwakeError(f"{self.topics} hold a replayed recording; delete them, or choose another {self.flag}")
        message = (
            f"{self.topics} belong to the cluster {owner}, and this is {self.cluster}; give this one its own "
            f"{self.flag}, or if it replaces that cluster, start the indexer once with --adopt-from {owner}"
        )
        if not self.cluster.uid:
            message += "; if only the API server's CA differs, let this service get the Namespace kube-system"
        raise TagwakeError(message)

    def taken_from(self, owner: ClusterId | None) -> ClusterId:
        """Return what the topics should say once an indexer has opened them. Raises if they are another's."""
        if owner and owner.is_same(self.cluster):
            return owner.merged(self.cluster)
        if owner and (owner == REPLAY or self.adopt_from != str(owner)):
            self.check(owner)
        return self.cluster


async def next_owner(tags: TagView, caught_up: asyncio.Event) -> ClusterId | None:
    """Wait until the owner may have changed, and return it. A topic that is half read may show an earlier one."""
    await tags.owner_changed.wait()
    while not caught_up.is_set():
        await caught_up.wait()
    tags.owner_changed.clear()
    return tags.owner
