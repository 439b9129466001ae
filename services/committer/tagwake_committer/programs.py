"""Runs git, kustomize and Helm: each with a deadline, a limit on its output, and none of this process's variables."""

import asyncio
import contextlib
import fcntl
import os
import shutil
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tagwake.errors import BadInput, Unavailable

MAX_OUTPUT = 128 * 2**20
_NETWORK = ("http_proxy", "https_proxy", "no_proxy", "ssl_cert_file", "ssl_cert_dir")
_PREFIX = "tagwake-git-"


class Finished(NamedTuple):
    """What a program left."""

    code: int
    out: bytes
    err: str


def network_settings() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.lower() in _NETWORK}


def installed(name: str) -> str:
    if (found := shutil.which(name)) is None:
        raise BadInput(f"the program {name} is not installed where tagwake runs")
    return found


async def run_program(
    name: str, command: Sequence[str], folder: Path, env: Mapping[str, str], seconds: float, given: bytes = b""
) -> Finished:
    """Run a command to its end. Raises Unavailable, with `name`, if it takes too long or says too much."""
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder, env=env, start_new_session=True, limit=2**20
    )

    async def read(stream: asyncio.StreamReader | None) -> bytes:
        assert stream
        try:
            await stream.readexactly(MAX_OUTPUT)
        except asyncio.IncompleteReadError as end:
            return end.partial
        raise Unavailable(f"{name} wrote more than {MAX_OUTPUT // 2**20} MiB")

    assert child.stdin
    child.stdin.write(given)
    child.stdin.close()
    reads = [asyncio.create_task(read(each)) for each in (child.stdout, child.stderr)]
    try:
        async with asyncio.timeout(seconds):
            out, err = await asyncio.gather(*reads)
            return Finished(await child.wait(), out, err[-4000:].decode(errors="replace"))
    except TimeoutError:
        raise Unavailable(f"{name} did not finish in {seconds:g} s") from None
    finally:
        if child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
        for each in reads:
            each.cancel()
        await asyncio.wait(reads)
        await child.communicate()


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a private folder for clones and renders. Those that a killed process has left are removed first."""
    for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/lock"):
        with contextlib.suppress(OSError), lock.open() as held:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name,
        Path(name, "new").open("w") as held,
    ):
        fcntl.flock(held, fcntl.LOCK_EX)
        Path(name, "new").rename(Path(name, "lock"))
        yield Path(name)
