"""Rollout rules: what a workload asks for in `tagwake.dev/rollout`."""

from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True, slots=True)
class RolloutRules:
    """How a rollout is judged, and what follows from that."""

    rolls_back: bool = False
    deadline: timedelta | None = None  # None: the workload's own
    soak: timedelta = timedelta()
    problem: str | None = None  # the annotation cannot be read, so releases wait


DEFAULT_RULES = RolloutRules()
