"""Safeguards that can be removed, to show that the checker can fail."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from unittest import mock

from tagwake.rules.gates import table
from tagwake.rules.gates.table import GATES, GateName


@contextmanager
def _without(*names: GateName) -> Iterator[None]:
    table.gates_of.cache_clear()
    try:
        with mock.patch.object(table, "GATES", tuple(gate for gate in GATES if gate.name not in names)):
            yield
    finally:
        table.gates_of.cache_clear()


MUTANTS: dict[str, Callable[[], AbstractContextManager[object]]] = {
    "stamp": lambda: mock.patch("tagwake.rules.deciding.decide.goes_backwards", return_value=None),
    "guards": lambda: mock.patch("tagwake.delivery.patch.guards", return_value=()),
    "gate": lambda: _without(GateName.APPROVAL),
    "window": lambda: _without(GateName.WINDOW),
    "freeze": lambda: _without(GateName.FROZEN),
    "every-gate": lambda: _without(*GateName),
    "rejection": lambda: mock.patch("tagwake.model.entry.Entry.is_rejected", return_value=False),
}
