"""Rollout rules: what a workload, or its Namespace, asks for in `tagwake.dev/rollout`."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from tagwake.model.base import Value
from tagwake.model.git import GitHint, WriteTo

NO_HINT = GitHint()
DEFAULT_SOAK = timedelta(seconds=30)
MEASURED_SOAK = timedelta(minutes=5)  # the default where Prometheus is asked, whose rates and alerts take minutes


class RolloutRules(Value, dict=True):
    """Which releases may go, how their rollouts are judged, and what follows from that."""

    rolls_back: bool = False
    deadline: timedelta | None = None  # None: the workload's own
    soak: timedelta = DEFAULT_SOAK
    gates: tuple[tuple[str, Any], ...] = ()  # the gates' keys that are set, with their values. `Key.of` reads one
    write: WriteTo = WriteTo.CLUSTER
    git: GitHint = NO_HINT
    notify: str | None = None  # the name of more targets for its outcomes
    problem: str | None = None  # the rules cannot be read, so releases wait
    last_known: "RolloutRules | None" = None  # what they were, while its Namespace cannot be read

    @property
    def has_gates(self) -> bool:
        """Whether a release needs facts. Writing to Git does, since the committer reports by one."""
        return bool(self.gates) or self.write is not WriteTo.CLUSTER

    @cached_property
    def group(self) -> str:
        return str(dict(self.gates).get("group", ""))

    @cached_property
    def before(self) -> str:
        """The name of a CronJob, or nothing."""
        return str(dict(self.gates).get("before", ""))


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
    misspelt: str | None = None  # a name under tagwake.dev/ that is not known
    last_order: str | None = None  # for history alone


DEFAULT_RULES = RolloutRules()
NO_NAMESPACE_RULES = NamespaceRules()
