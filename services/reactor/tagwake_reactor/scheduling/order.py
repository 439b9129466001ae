"""The order in which waiting patches go: releases first, then namespaces in turn, and within each its sources."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence

from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.model.reference import is_pinned
from tagwake.model.release import Change
from tagwake.rules.releases.container import releases_of

RELEASES_IN_A_ROW = 8  # then one other patch goes, so that none waits for ever
_RETRIES, _WAYS_BACK, _NOTES = "retries", "ways back", "notes"

_Flows = OrderedDict[Hashable, OrderedDict[str, None]]


class Flow(Value):
    """The patches that share a position in the rotation: those of one namespace with one source, or one purpose."""

    namespace: str
    name: Hashable
    is_release: bool


def flow_of(entry: Entry, changes: Sequence[Change], *, is_retry: bool) -> Flow:
    """Return the flow that a patch waits in.

    It counts as a release if it moves a container on from an image that was chosen. A first pin or a set-back brings
    nothing new.
    """
    namespace = entry.workload.namespace
    if is_retry:
        return Flow(namespace, _RETRIES, is_release=False)
    for change in changes:
        if change.release is None:  # it takes a bad image away, which is at least as urgent
            return Flow(namespace, _WAYS_BACK, is_release=True)
        releases = releases_of(entry, change.container)
        if not change.set_back and (releases.applied or is_pinned(releases.running)):
            return Flow(namespace, change.release.source, is_release=True)
    first = changes[0].release if changes else None
    return Flow(namespace, first.source if first else _NOTES, is_release=False)


class PatchQueue:
    """The keys that wait to patch, by flow."""

    def __init__(self) -> None:
        self.flows: dict[str, Flow] = {}
        self._releases: OrderedDict[str, _Flows] = OrderedDict()
        self._others: OrderedDict[str, _Flows] = OrderedDict()
        self._releases_in_a_row = 0

    def __len__(self) -> int:
        return len(self.flows)

    def add(self, key: str, flow: Flow) -> None:
        """Queue a key. One that is already in the same flow keeps its position."""
        if self.flows.get(key) != flow:
            self.remove(key)
            self.flows[key] = flow
            by_name = self._queue_for(flow).setdefault(flow.namespace, OrderedDict())
            by_name.setdefault(flow.name, OrderedDict())[key] = None

    def remove(self, key: str) -> None:
        if flow := self.flows.pop(key, None):
            queue = self._queue_for(flow)
            by_name = queue[flow.namespace]
            del by_name[flow.name][key]
            if not by_name[flow.name]:
                del by_name[flow.name]
            if not by_name:
                del queue[flow.namespace]

    def pop(self, may_start: Callable[[str], bool]) -> tuple[str, Flow] | None:
        """Remove and return the next key of a namespace that may start. The other namespaces keep their position."""
        others_are_due = self._releases_in_a_row >= RELEASES_IN_A_ROW
        for queue in (self._others, self._releases) if others_are_due else (self._releases, self._others):
            namespace = next(filter(may_start, queue), None)
            if namespace is None:
                continue
            name, keys = next(iter(queue[namespace].items()))
            key = next(iter(keys))
            flow = self.flows[key]
            queue.move_to_end(namespace)
            queue[namespace].move_to_end(name)
            self.remove(key)
            self._releases_in_a_row = self._releases_in_a_row + 1 if flow.is_release and self._others else 0
            return key, flow
        return None

    def _queue_for(self, flow: Flow) -> OrderedDict[str, _Flows]:
        return self._releases if flow.is_release else self._others
