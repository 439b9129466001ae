"""What the checker found, and how often each judgement had something to judge."""

from collections import Counter
from dataclasses import dataclass, field

from tools.chaos.checker.states import State


@dataclass
class Findings:
    violations: list[tuple[str, str]] = field(default_factory=list)  # the kind, and the details
    counts: Counter[str] = field(default_factory=Counter)

    def violation(self, kind: str, state: State, detail: str) -> None:
        self.violations.append((kind, f"{state.key} at version {state.version}: {detail}"))
