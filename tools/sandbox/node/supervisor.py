"""Runs a command in the node's namespaces, and afterwards removes the node's processes, cgroups and files.

It runs as root, outside those namespaces.
"""

import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tools.sandbox.node.cgroups import child_cgroups
from tools.sandbox.node.needs import SYSTEM_PATH
from tools.sandbox.programs import SandboxError

_SCRIPT = Path(__file__).with_name("namespaces.sh")
_PASSED_ON = ("COLUMNS", "LANG", "NO_COLOR", "PYTHONDONTWRITEBYTECODE", "TERM", "XDG_CACHE_HOME")
# Each id is itself. With all 2^32 of them, the kubelet and runc would take the namespace for the machine's own.
_ID_MAP = f"0 0 {2**31}"
# Ctrl-C reaches the command too, which may have a report to print.
_SECONDS_TO_STOP = {signal.SIGINT: 10, signal.SIGTERM: 0, signal.SIGHUP: 0, signal.SIGQUIT: 0}


class Interruption:
    """Notes signals instead of raising them, so that none can cut the cleaning up short."""

    def __init__(self) -> None:
        self.number, self._deadline = 0, math.inf
        for each in _SECONDS_TO_STOP:
            signal.signal(each, self._note)

    def _note(self, number: int, _frame: object) -> None:
        self.number = number
        self._deadline = min(self._deadline, time.monotonic() + _SECONDS_TO_STOP[signal.Signals(number)])

    def is_due(self) -> bool:
        return time.monotonic() >= self._deadline


def supervise(command: list[str]) -> int:
    """Returns the command's exit code."""
    interruption = Interruption()
    with tempfile.TemporaryDirectory(prefix="tagwake-node-") as folder, child_cgroups(Path(folder).name) as cgroups:
        child = _start(command, folder, cgroups)
        try:
            _map_ids(child)
            while child.poll() is None and not interruption.is_due():
                time.sleep(0.1)
        finally:
            # That ends the namespaces' first process, and so every other, and with them the mounts and the network.
            child.kill()
            child.wait()
    return 128 + interruption.number if interruption.number else child.returncode


def _start(command: list[str], folder: str, cgroups: list[Path]) -> subprocess.Popen[bytes]:
    def join_cgroups() -> None:
        for each in cgroups:
            (each / "cgroup.procs").write_text(str(os.getpid()))

    env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    env |= {"PATH": SYSTEM_PATH, "HOME": folder, "TMPDIR": folder}
    return subprocess.Popen([str(_SCRIPT), "start", *command], env=env, preexec_fn=join_cgroups)


def _map_ids(child: subprocess.Popen[bytes]) -> None:
    """Maps the ids of the child's user namespace once it has one. Only a process outside it may."""
    process, own = Path(f"/proc/{child.pid}"), Path("/proc/self/ns/user").readlink()
    try:
        while (process / "ns/user").readlink() == own and child.poll() is None:
            time.sleep(0.01)
        for name in ("gid_map", "uid_map"):
            (process / name).write_text(_ID_MAP)
    except OSError as error:
        raise SandboxError(f"the node needs a user namespace, and cannot make one here: {error}") from error


if __name__ == "__main__":
    try:
        sys.exit(supervise(sys.argv[1:]))
    except (SandboxError, OSError) as error:
        sys.exit(f"error: {error}")
