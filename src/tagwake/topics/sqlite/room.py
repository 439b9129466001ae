"""Keeps room in the file for what rollouts need, by dropping the oldest history.

The file stops growing at its limit, or at four fifths of its volume. If the disk fills all the same, a spare file is
given up, since SQLite needs room even to delete. Without a spare, the file grows into half of what is free.

These methods block, so they are called in the writer's thread.
"""

import random
import shutil
from pathlib import Path
from sqlite3 import Connection

import structlog

from tagwake.runtime.clock import Clock
from tagwake.topics.sqlite import tables

SPARE_FILE = "tagwake.spare"
_SPARE_MEBIBYTES = 16  # for a WAL, and for moving that into the file
_GROWTH_INTO_SPARE = 2**21  # so that a disk which is full for a moment costs no history
_LEAST_LEFT = 2 * _SPARE_MEBIBYTES * 2**20  # of a small volume
_HEADROOM = 2**18
_SPARE_AGAIN_SECONDS = 60

log = structlog.get_logger()


class Room:
    """How large the file may grow, and how much history has given way."""

    def __init__(self, folder: Path, max_bytes: int, clock: Clock) -> None:
        self._folder, self._max_bytes, self._clock = folder, max_bytes, clock
        self._spare = folder / SPARE_FILE
        self._ceiling: int | None = None  # while there is no spare
        self._next_try = 0.0
        self._has_warned = False
        self.dropped_until: int | None = None  # the time of the last outcome that gave way, in milliseconds

    def open(self, db: Connection) -> None:
        self.dropped_until = tables.dropped_until(db)
        self._set_spare_aside(db)

    def make(self, db: Connection, size: int) -> None:
        """Drop the oldest outcomes until records of this size fit, or there are none left."""
        if self._ceiling is not None and self._clock.monotonic() >= self._next_try:
            self._set_spare_aside(db)
        limit = min(self._max_bytes, self._share_of_volume(), self._ceiling or self._max_bytes)
        while tables.room_within(db, limit) < _HEADROOM + 2 * size and tables.drop_oldest(db):
            self.dropped_until = tables.dropped_until(db)
            if not self._has_warned:
                self._has_warned = True
                log.warning("the oldest history gives way; enlarge the volume or --max-data-size", limit_bytes=limit)

    def use_spare(self, db: Connection) -> bool:
        """Stop the file's growth once the disk is full, and return whether there was a spare to give up."""
        had_spare = self._ceiling is None
        self._ceiling = tables.size(db) + (_GROWTH_INTO_SPARE if had_spare else 0)
        self._next_try = self._clock.monotonic() + _SPARE_AGAIN_SECONDS
        self._spare.unlink(missing_ok=True)
        if had_spare:
            tables.checkpoint(db)
        return had_spare

    def _share_of_volume(self) -> int:
        volume = shutil.disk_usage(self._folder).total  # some network and FUSE file systems say 0
        return max(volume - max(volume // 5, _LEAST_LEFT), volume // 2) or self._max_bytes

    def _set_spare_aside(self, db: Connection) -> None:
        size, self._next_try = _SPARE_MEBIBYTES * 2**20, self._clock.monotonic() + _SPARE_AGAIN_SECONDS
        disk = shutil.disk_usage(self._folder)
        self._ceiling = max(self._ceiling or 0, tables.size(db) + disk.free // 2)
        if not (self._spare.is_file() and self._spare.stat().st_size == size):
            if disk.total and disk.free < 2 * size:
                return
            try:
                self._spare.touch(mode=0o600)
                # Zeros would take no room on a disk that compresses.
                self._spare.write_bytes(random.randbytes(2**20) * _SPARE_MEBIBYTES)
            except OSError:
                self._spare.unlink(missing_ok=True)
                return
        self._ceiling = None
