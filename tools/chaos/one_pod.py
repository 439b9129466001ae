"""`tagwake run --data-dir` as one process, and its faults."""

import contextlib
import shutil
import sqlite3
from pathlib import Path
from typing import ClassVar

from tools.chaos.checker.record import Loss
from tools.chaos.faults import Faults
from tools.chaos.stage import Stage, Stored
from tools.sandbox.service import Service


class OnePod(Stage):
    data_dir: Path
    pod: Service

    async def read(self, topic: str) -> list[Stored]:
        with contextlib.closing(sqlite3.connect(f"file:{self.data_dir / 'tagwake.db'}?mode=ro", uri=True)) as db:
            rows = db.execute(f"SELECT key, value FROM {topic} ORDER BY offset")
            return [Stored(key, value or b"") for key, value in rows]

    async def reactors_have_read(self) -> bool:
        return True  # the reactor is handed each record as it is stored

    async def _start_log(self) -> None:
        self.data_dir = self.sandbox.subfolder("data")

    async def _start_services(self) -> None:
        self.pod = self.notifier = await self._start_service("run", "--data-dir", self.data_dir)
        self.indexers = self.reactors = [self.pod]


class OnePodFaults(Faults[OnePod]):
    LOSSES: ClassVar = {"lose_everything": Loss.TOPIC}

    async def kill_pod(self) -> None:
        async with self.stage.locks["indexers"]:
            await self.stage.all_ready()
            self.stage.pod.process.kill()

    async def terminate_pod(self) -> None:
        async with self.stage.locks["indexers"]:
            await self.stage.all_ready()
            self.stage.pod.process.child.terminate()

    async def freeze_pod(self) -> None:
        async with self.stage.locks["indexers"]:
            await self.stage.all_ready()
            await self._freeze(self.stage.pod)

    async def lose_everything(self) -> None:
        """Only what is on the workloads survives."""
        async with self.stage.locks["broker"], self.stage.locks["indexers"]:
            await self.stage.all_ready()
            async with self._losing_everything():
                shutil.rmtree(self.stage.data_dir)
                self.stage.data_dir.mkdir()
