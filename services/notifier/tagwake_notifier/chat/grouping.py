"""Chooses the outcomes that people are sent, and groups those that share a message. Time is an argument."""

from collections.abc import Collection
from dataclasses import dataclass, field

from tagwake.model.entry import WorkloadId
from tagwake.model.outcome import How, Outcome, OutcomeType
from tagwake.rules.gates.table import GateName

RELEASE, APPROVAL, ALL = "release", "approval", "all"
CHAT_TYPES = (RELEASE, APPROVAL, *map(str, OutcomeType), ALL)
USUAL_CHAT_TYPES = (RELEASE, str(OutcomeType.FAILED), str(OutcomeType.ROLLED_BACK), APPROVAL)

QUIET_SECONDS = 10
LONGEST_SECONDS = 300
MAX_GROUPS = 500
MAX_WORKLOADS = 20_000  # in all groups together
NAMED = 5


def is_wanted(outcome: Outcome, chat_types: Collection[str]) -> bool:
    """Whether an outcome is of one of the chosen chat types."""
    is_release = outcome.type is OutcomeType.UPDATED and outcome.how == How.RELEASE
    names = (ALL, outcome.type, RELEASE if is_release else None, APPROVAL if needs_approval(outcome) else None)
    return any(name in chat_types for name in names)


def needs_approval(outcome: Outcome) -> bool:
    return outcome.type is OutcomeType.GATED and outcome.gate == GateName.APPROVAL


@dataclass(eq=False)
class Group:
    """The outcomes that share one message: the same thing, as it happened to one workload or to many."""

    first: Outcome
    named: list[WorkloadId] = field(default_factory=list)
    keys: set[str] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)
    resources: set[str] = field(default_factory=set)
    causes_differ: bool = False

    def add(self, outcome: Outcome) -> None:
        workload = outcome.workload
        if workload.key not in self.keys and len(self.named) < NAMED:
            self.named.append(workload)
        self.keys.add(workload.key)
        self.namespaces.add(workload.namespace)
        self.resources.add(workload.kind.resource)
        self.causes_differ |= outcome.cause != self.first.cause


@dataclass
class _Open:
    group: Group
    opened: float
    grown: float

    @property
    def due(self) -> float:
        return min(self.grown + QUIET_SECONDS, self.opened + LONGEST_SECONDS)


class Groups:
    """The groups that may still grow. Each has its own quiet period, so a busy image holds up no other."""

    def __init__(self) -> None:
        self._open: dict[tuple[object, ...], _Open] = {}  # the oldest first

    def add(self, outcome: Outcome, now: float) -> Group:
        key = _key(outcome)
        if key not in self._open:
            self._open[key] = _Open(Group(outcome), now, now)
        each = self._open[key]
        each.grown = now
        each.group.add(outcome)
        return each.group

    def next_due(self) -> float | None:
        return min((each.due for each in self._open.values()), default=None)

    def take(self, now: float) -> Group | None:
        """Remove and return the oldest group that is due. Past the limits, the oldest of all is due."""
        workloads = sum(len(each.group.keys) for each in self._open.values())
        is_full = len(self._open) > MAX_GROUPS or workloads > MAX_WORKLOADS
        key = next((key for key, each in self._open.items() if is_full or each.due <= now), None)
        return self._open.pop(key).group if key else None


def _key(outcome: Outcome) -> tuple[object, ...]:
    if outcome.group:  # an undo of one member and the way back of the others are one thing too
        how = outcome.how if outcome.type is OutcomeType.UPDATED else None
        return (
            outcome.cluster,
            outcome.type,
            outcome.workload.namespace,
            outcome.group,
            outcome.group_digest,
            how,
            outcome.gate,
        )
    return outcome.cluster, outcome.type, outcome.image or outcome.fingerprint, outcome.how, outcome.gate
