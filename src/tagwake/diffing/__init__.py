"""Compares a manifest with the live object, as far as the difference means anything."""

from tagwake.diffing.compare import differences, dig, equivalent
from tagwake.diffing.manifest import drift

__all__ = ["differences", "dig", "drift", "equivalent"]
