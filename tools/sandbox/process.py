"""Child processes that never outlive their parent, and waiting on conditions."""

import asyncio
import contextlib
import ctypes
import inspect
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp

from tools.sandbox.programs import SandboxError

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else lambda *_: None
_BLOCK = 200


def free_port() -> int:
    """A port below the ephemeral range, so that no outgoing connection takes it while its server restarts."""
    for port in _own_ports:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise SandboxError("no free port on loopback")


def _claim_ports() -> Iterator[int]:
    """Block by block. Holding a block's first port keeps other sandboxes out of it, even while a server is down."""
    with contextlib.ExitStack() as claims:
        for first in range(10_000, 30_000, _BLOCK):
            claim = claims.enter_context(socket.socket())
            try:
                claim.bind(("127.0.0.1", first))
            except OSError:
                continue
            yield from range(first + 1, first + _BLOCK)


_own_ports = _claim_ports()


async def until(condition: Callable[[], Any], what: str, timeout: float = 30, every: float = 0.02) -> Any:
    """Returns the condition's first true result. The condition may be async."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if result := (await result if inspect.isawaitable(result) else result):
            return result
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up after {timeout:g} s waiting for {what}")
        await asyncio.sleep(every)


async def answers(url: str, **options: Any) -> bool:
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(5)) as session,
            session.get(url, **options) as response,
        ):
            return response.status == 200
    except (aiohttp.ClientError, TimeoutError):
        return False


class Process:
    def __init__(self, command: Sequence[object], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.command = [str(word) for word in command]
        self.log = log
        self._env = {**os.environ, **(env or {})}
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._env,
                start_new_session=True,
                preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    async def wait_for(self, condition: Callable[[], Any], timeout: float = 120) -> None:
        """Like `until`, but fails at once, with the end of the log, if the process ends."""

        def check() -> Any:
            if self.child.poll() is not None:
                raise SandboxError(f"{self.log.stem} exited with {self.child.returncode}:\n{self.output()[-3000:]}")
            return condition()

        try:
            await until(check, self.log.stem, timeout, every=0.05)
        except TimeoutError as error:
            raise SandboxError(f"{error}:\n{self.output()[-3000:]}") from None

    async def terminate(self) -> int:
        self.child.terminate()
        await until(lambda: self.child.poll() is not None, f"{self.log.stem} to stop")
        return self.child.returncode

    def suspend(self) -> None:
        """Returns once every thread has stopped. Until then one may still answer a request."""
        self.child.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self) -> None:
        self.child.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()


class Sandbox(contextlib.AsyncExitStack):
    """A scratch folder and everything that was started in it."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tagwake-")))

    def subfolder(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.folder))

    def spawn(self, name: str, *command: object, env: Mapping[str, str] | None = None) -> Process:
        process = Process(command, self.subfolder(name) / f"{name}.log", env)
        self.callback(process.kill)
        return process


@dataclass
class Result:
    code: int
    out: str
    err: str


async def execute(
    *command: object, stdin: str = "", env: Mapping[str, str] | None = None, check: bool = True, cwd: Path | None = None
) -> Result:
    pipe = subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        *map(str, command), stdin=pipe, stdout=pipe, stderr=pipe, env={**os.environ, **(env or {})}, cwd=cwd
    )
    try:
        out, err = await child.communicate(stdin.encode())
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.kill()
    result = Result(await child.wait(), out.decode(), err.decode())
    if check and result.code:
        raise SandboxError(f"{command[0]} exited with {result.code}:\n{result.out[-3000:]}{result.err[-3000:]}")
    return result


def run_tool(main: Coroutine[Any, Any, int]) -> None:
    """Runs a tool's coroutine so that Ctrl-C and SIGTERM both clean up."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        sys.exit(asyncio.run(main))
    except SandboxError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
