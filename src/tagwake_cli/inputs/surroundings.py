"""What `wait` must know beyond the followers themselves: their Namespaces' rules, and their upstreams' proofs."""

from collections.abc import Collection

from tagwake.errors import TagwakeError
from tagwake.indexing.namespaces import in_namespace
from tagwake.kube.client import Cluster
from tagwake.model.entry import Entry
from tagwake.model.facts import Facts
from tagwake.model.rollout import NamespaceRules
from tagwake.runtime.backoff import retrying
from tagwake.runtime.clock import Clock
from tagwake_cli.inputs.namespaces import rules_by_namespace
from tagwake_cli.inputs.upstreams import Upstreams
from tagwake_cli.output.terminal import warn

_PAUSE_SECONDS = 1
_READS_PER_SECOND = 20


class Surroundings:
    """It asks again and again, and does not watch: that needs only the right to get them."""

    def __init__(self, cluster: Cluster, upstreams: Upstreams, clock: Clock) -> None:
        self._cluster, self._upstreams, self._clock = cluster, upstreams, clock
        self._namespaces: dict[str, NamespaceRules] = {}
        self._last_error = ""

    @property
    def facts(self) -> Facts:
        return Facts(self._upstreams.facts, "only the indexer knows that")

    def placed(self, entry: Entry) -> Entry:
        """For an entry that `read` has been given."""
        return in_namespace(entry, self._namespaces[entry.workload.namespace])

    async def pause(self) -> None:
        await self._clock.sleep(self._pause_seconds())

    async def read(self, entries: Collection[Entry], *, afresh: bool = False) -> None:
        """Reads the entries' Namespaces and upstreams, and tries until it has an answer.

        Without its Namespace's soak, a rollout would be called healthy too soon.
        """
        until_answered = retrying(self._clock.sleep, TagwakeError, lambda _: self._pause_seconds(), self._warn)
        await until_answered(self._read_once, entries, afresh=afresh)

    async def _read_once(self, entries: Collection[Entry], *, afresh: bool) -> None:
        names = {entry.workload.namespace for entry in entries}
        unread = names if afresh else names - self._namespaces.keys()
        self._namespaces |= await rules_by_namespace(self._cluster, unread, quiet=afresh)
        await self._upstreams.read(map(self.placed, entries), afresh=afresh)

    def _pause_seconds(self) -> float:
        reads = len(self._namespaces) + len(self._upstreams.proofs)
        return max(_PAUSE_SECONDS, reads / _READS_PER_SECOND)

    def _warn(self, error: TagwakeError, _attempt: int) -> None:
        if str(error) != self._last_error:
            self._last_error = str(error)
            warn(f"warning: cannot read a Namespace or an upstream, and will try again: {error}")
