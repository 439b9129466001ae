"""Namespaces' rules and freezes, for `record`. `run` watches them until it is cancelled."""

import asyncio
from collections.abc import Callable, Sequence

from tagwake.errors import TagwakeError
from tagwake.indexing.namespaces import namespace_rules
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.namespaces import NAMESPACES
from tagwake.kube.watch import Scope, Watch
from tagwake.model.kinds import Kind, Resource
from tagwake.model.names import FREEZE, ROLLOUT
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.model.workload import Json, Object
from tagwake.runtime.clock import Clock
from tagwake_cli.output.terminal import warn


class RecordedNamespaces:
    """Calls `write` with a watch event whenever the two annotations change. A Namespace without them has no line."""

    def __init__(self, cluster: Cluster, clock: Clock, write: Callable[[Json], None]) -> None:
        self._cluster, self._clock, self._write = cluster, clock, write
        self._rules: dict[str, NamespaceRules] = {}
        self.settled = asyncio.Event()  # they are listed, or may not be

    def rules(self, name: str) -> NamespaceRules:
        return self._rules.get(name, NO_NAMESPACE_RULES)

    async def run(self, name: str) -> None:
        """An empty name is all of them."""
        await Watch(self._cluster, Scope(Resource(NAMESPACES.resource), name=name), Object, self, self._clock).run()

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Object]], *, relist: bool) -> None:
        for exists, thing in present:
            self._put(thing.metadata.name, namespace_rules(thing.metadata) if exists else NO_NAMESPACE_RULES)

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        for name in [name for name in self._rules if NAMESPACES.key("", name) not in keys]:
            self._put(name, NO_NAMESPACE_RULES)
        self.settled.set()

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        warn(f"warning: cannot watch {scope}, so any rules or freeze there are left out: {error}")
        if isinstance(error, ApiError) and error.status in (403, 404):
            self.settled.set()

    def _put(self, name: str, rules: NamespaceRules) -> None:
        if rules != self.rules(name):
            texts = {key: text for key, text in ((ROLLOUT, rules.rollout), (FREEZE, rules.freeze)) if text is not None}
            document = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": texts}}
            self._write({"type": "MODIFIED" if name in self._rules else "ADDED", "object": document})
            self._rules[name] = rules
