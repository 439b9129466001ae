"""Reads all that a status is built from, for a process that has no topics: the cluster, registries or an indexer.

Nothing here prints. What is left out of an answer is reported to an `OnWarning`.
"""

from collections.abc import Callable

OnWarning = Callable[[str], None]
