"""What every part is given, and how it records a case that took too long."""

import asyncio
import contextlib
import secrets
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

from tools.bench.contenders import EMBEDDED, KAFKA, Contender
from tools.sandbox.cluster import Cluster
from tools.sandbox.service import TAGWAKE

Samples = defaultdict[tuple[str, object], list[float]]
QUIET, LOADED = "quiet", "loaded"


class Over(float):
    """In place of a sample: the seconds after which its case was given up."""


@dataclass
class Rig:
    """The servers that all parts share, the programs to measure, and the samples so far."""

    cluster: Cluster
    brokers: str
    tagwake: Path = TAGWAKE
    released: Path | None = None
    scale: float = 1
    samples: Samples = field(default_factory=lambda: Samples(list))
    tables: dict[str, str] = field(default_factory=dict)  # of the parts that write their own

    def scaled(self, size: int) -> int:
        return max(2, round(size * self.scale))

    async def namespace(self) -> str:
        return await self.cluster.create_namespace(_new_namespace())

    def contenders(self, *others: str) -> list[Contender]:
        """Those others, and both programs in both modes. Each still needs its namespace to be created."""
        assert self.released
        found = [Contender(name, self.cluster, _new_namespace()) for name in others]
        for mode in (EMBEDDED, KAFKA):
            found.append(Contender(mode, self.cluster, _new_namespace(), self.released, is_released=True))
            found.append(Contender(mode, self.cluster, _new_namespace(), self.tagwake))
        return found

    @contextlib.asynccontextmanager
    async def within(self, seconds: float, case: str, *works: str) -> AsyncIterator[None]:
        """Ends the block after that long, or when one of its own waits gives up, and records so for each work."""
        started = time.monotonic()
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            for work in works:
                self.samples[work, case].append(Over(min(seconds, time.monotonic() - started)))


def _new_namespace() -> str:
    return f"load-{secrets.token_hex(4)}"
