"""What tells one cluster from another. Kubernetes has no id for that, and names repeat."""

from tagwake.model.base import Value


class ClusterId(Value):
    """The uid of the Namespace kube-system where that may be read, and hashes of the API server's CAs.

    The CAs take no right to learn, so they serve a reactor, and an indexer that has only Roles.
    """

    uid: str = ""
    authorities: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.uid or self.authorities[0]

    def is_same(self, other: "ClusterId") -> bool:
        """Whether both are one cluster: by uid where both have one, and otherwise by a CA that they share."""
        if self.uid and other.uid:
            return self.uid == other.uid
        return not set(self.authorities).isdisjoint(other.authorities)

    def merged(self, other: "ClusterId") -> "ClusterId":
        """Return all that two sightings of one cluster know."""
        return ClusterId(self.uid or other.uid, tuple(dict.fromkeys((*self.authorities, *other.authorities))))


REPLAY = ClusterId("replay")  # owns the topics that a recording was published to
