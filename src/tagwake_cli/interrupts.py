"""Ends a command that prints for ever."""

import asyncio
import os
import signal
import stat
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from tagwake.runtime.service import until_first


async def until_interrupted(printing: Coroutine[Any, Any, None]) -> None:
    """Run a job that prints for ever, until Ctrl-C or until its reader goes, as under `| head`.

    Either end is a quiet one. Nothing can be printed afterwards.
    """
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, ended.set)
    # Linux calls a pipe readable once its reader has gone. A write would show that only at the next change.
    if sys.platform == "linux" and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode):
        loop.add_reader(sys.stdout.fileno(), ended.set)
    with suppress(BrokenPipeError):
        await until_first(ended.wait(), printing)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush would fail aloud
