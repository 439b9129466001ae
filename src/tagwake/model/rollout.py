"""Rollout rules: what a workload, or its Namespace, asks for in `tagwake.dev/rollout`."""

from datetime import datetime, timedelta
from typing import NamedTuple

from tagwake.model.base import Value
from tagwake.model.windows import Window

DEFAULT_SOAK = timedelta(seconds=30)


class Upstream(NamedTuple):
    """A workload that `after` names. An empty part is the same as that of the workload which names it."""

    peer: str = ""  # another cluster
    namespace: str = ""
    resource: str = ""
    name: str = ""


class RolloutRules(Value):
    """Which releases may go, how their rollouts are judged, and what follows from that."""

    rolls_back: bool = False
    deadline: timedelta | None = None  # None: the workload's own
    soak: timedelta = DEFAULT_SOAK
    min_age: timedelta = timedelta()
    windows: tuple[Window, ...] = ()
    after: tuple[Upstream, ...] = ()
    needs_approval: bool = False
    signed_by: str | None = None  # a key's name
    notify: str | None = None  # the name of more targets for its outcomes
    problem: str | None = None  # the rules cannot be read, so releases wait

    @property
    def has_gates(self) -> bool:
        return bool(self.min_age or self.windows or self.after or self.needs_approval or self.signed_by)

    @property
    def promotes(self) -> bool:
        """A digest may pass after its tag has moved on."""
        return bool(self.after) or self.needs_approval


class Freeze(Value):
    """No release goes in a Namespace."""

    until: datetime | None = None
    reason: str | None = None

    def holds_at(self, now: datetime) -> bool:
        return self.until is None or now < self.until


class NamespaceRules(Value):
    """A Namespace's two annotations as they are written, or why they must be known and are not."""

    rollout: str | None = None
    freeze: str | None = None
    problem: str | None = None


DEFAULT_RULES = RolloutRules()
NO_NAMESPACE_RULES = NamespaceRules()
