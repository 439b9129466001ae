"""How a command that prints for ever comes to an end: by Ctrl-C, or by losing its reader, as under `| head`."""

import asyncio
import os
import signal
import stat
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from tagwake.runtime.service import until_first


async def while_wanted(printing: Coroutine[Any, Any, None]) -> None:
    """Either end is a quiet one. Nothing can be printed afterwards."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, ended.set)
    # Linux calls a pipe readable once its reader has gone. A write would show that only at the next change.
    if sys.platform == "linux" and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode):
        loop.add_reader(sys.stdout.fileno(), ended.set)
    with suppress(BrokenPipeError):
        await until_first(ended.wait(), printing)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush would fail aloud
