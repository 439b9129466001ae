"""A shell on a pseudo-terminal, so that commands print what they would for a person."""

import asyncio
import os
import re
import termios
from pathlib import Path
from shlex import quote
from typing import Self

from tools.sandbox.process import Result, Sandbox
from tools.sandbox.programs import SandboxError

COLUMNS = 120
COLOUR = re.compile(r"\x1b\[(\d+)m")
_END = b"\0"


class Terminal:
    def __init__(self, keyboard: asyncio.StreamWriter, screen: asyncio.StreamReader) -> None:
        self._keyboard, self._screen = keyboard, screen

    @classmethod
    async def open(cls, sandbox: Sandbox, activate: Path) -> Self:
        """With the playground's file sourced."""
        ours, theirs = os.openpty()
        sandbox.callback(os.close, theirs)
        termios.tcsetwinsize(theirs, (50, COLUMNS))
        screen = asyncio.StreamReader()
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(screen), os.fdopen(ours, "rb")
        )
        sandbox.callback(transport.close)
        env = os.environ | {"TERM": "xterm", "NO_COLOR": "", "COLUMNS": str(COLUMNS)}
        shell = await asyncio.create_subprocess_exec(
            "bash", stdin=asyncio.subprocess.PIPE, stdout=theirs, stderr=theirs, env=env
        )
        sandbox.push_async_callback(shell.wait)
        sandbox.callback(shell.kill)
        assert shell.stdin
        self = cls(shell.stdin, screen)
        # Going on without it would run the user's own kubectl.
        if (sourced := await self.run(f". {quote(str(activate))}")).code:
            raise SandboxError(f"cannot source {activate}: {sourced.out}")
        return self

    async def run(self, command: str) -> Result:
        """`out` is what stays on the screen, with its colours. Standard error is part of that."""
        self._keyboard.write(f"{{ {command}\n}} </dev/null; printf '\\0%s\\0' $?\n".encode())
        printed, code = [(await self._screen.readuntil(_END)).removesuffix(_END).decode() for _ in range(2)]
        # A line of progress goes back to its start, and is erased.
        lines = [line.rpartition("\r")[2].replace("\x1b[K", "") for line in printed.split("\r\n")]
        return Result(int(code), "\n".join(lines), "")
