"""`tagwake record`."""

import asyncio
import contextlib
import signal
from typing import IO, Annotated

import click
from pydantic import SkipValidation

from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake_cli.command import argument, command
from tagwake_cli.replay.recorder import Recorder, RecorderFlags


class RecordFlags(RecorderFlags):
    """The flags of `tagwake record`."""

    file: Annotated[SkipValidation[IO[str]], argument(type=click.File("w", encoding="utf-8"), default="-")]


@command(RecordFlags)
async def record(flags: RecordFlags) -> int:
    """Write a cluster's watch and image events for replay, until interrupted.

    It keeps only what tagwake reads, with each rollout's status and pods: no env values, commands, messages or other
    annotations.

    \b
    Examples:
      tagwake record -A --server http://127.0.0.1:8080 incident.jsonl
    """
    task = asyncio.current_task()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, lambda: task and task.cancel())
    with contextlib.suppress(asyncio.CancelledError):
        async with flags.connect() as cluster:
            await Recorder(flags.file, cluster, SYSTEM_CLOCK).run(flags)
    return 0
