"""Safeguards that can be removed, to show that the checker can fail."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from unittest import mock

from tagwake.rules.deciding import gating
from tagwake.rules.gates import ReleaseGate
from tagwake.rules.gates.approval import approval
from tagwake.rules.gates.frozen import frozen
from tagwake.rules.gates.window import window


def _without(*gates: ReleaseGate) -> AbstractContextManager[object]:
    return mock.patch.object(gating, "RELEASE_GATES", tuple(each for each in gating.RELEASE_GATES if each not in gates))


MUTANTS: dict[str, Callable[[], AbstractContextManager[object]]] = {
    "stamp": lambda: mock.patch("tagwake.rules.deciding.decide.goes_backwards", return_value=None),
    "guards": lambda: mock.patch("tagwake.rules.patching.patch.guards", return_value=()),
    "gate": lambda: _without(approval),
    "window": lambda: _without(window),
    "freeze": lambda: _without(frozen),
    "every-gate": lambda: _without(*gating.RELEASE_GATES),
    "rejection": lambda: mock.patch("tagwake.model.entry.Entry.is_rejected", return_value=False),
}
