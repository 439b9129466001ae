"""Safeguards that can be removed, to show that the checker can fail."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from unittest import mock

from tagwake.rules.deciding import gating
from tagwake.rules.deciding.release_gates.approval import approval

_OTHER_GATES = tuple(gate for gate in gating.RELEASE_GATES if gate is not approval)

MUTANTS: dict[str, Callable[[], AbstractContextManager[object]]] = {
    "stamp": lambda: mock.patch("tagwake.rules.deciding.decide.goes_backwards", return_value=None),
    "guards": lambda: mock.patch("tagwake.rules.patching.patch.guards", return_value=()),
    "gate": lambda: mock.patch.object(gating, "RELEASE_GATES", _OTHER_GATES),
    "every-gate": lambda: mock.patch.object(gating, "RELEASE_GATES", ()),
    "rejection": lambda: mock.patch("tagwake.model.entry.Entry.is_rejected", return_value=False),
}
