"""The node's cgroup: a child of the caller's in each hierarchy, so that the caller's limits still hold."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from tools.sandbox.programs import SandboxError

_MEMBERSHIPS = Path("/proc/self/cgroup")
_MOUNTS = Path("/sys/fs/cgroup")
_NEEDED = ("cpu", "cpuacct", "cpuset", "devices", "freezer", "memory", "pids")


def _own_cgroups() -> dict[str, Path]:
    """This process's folder in each mounted hierarchy, by that hierarchy's controllers."""
    lines = (line.split(":", 2) for line in _MEMBERSHIPS.read_text().splitlines())
    folders = {names: _MOUNTS / (names.removeprefix("name=") or "unified") / path[1:] for _, names, path in lines}
    return {names: folder for names, folder in folders.items() if folder.is_dir()}


def missing_controllers() -> list[str]:
    """Those that the kubelet needs, and that cgroup v1 does not have here."""
    present = ",".join(_own_cgroups()).split(",")
    return [each for each in _NEEDED if each not in present]


@contextlib.contextmanager
def child_cgroups(name: str) -> Iterator[list[Path]]:
    """Gives the new folders. Leaving waits until their processes have ended, and removes them."""
    folders = [parent / name for parent in _own_cgroups().values()]
    try:
        for folder in folders:
            folder.mkdir()
            for setting in ("cpuset.cpus", "cpuset.mems"):  # they start empty, and then no process can join
                if (folder / setting).exists():
                    (folder / setting).write_text((folder.parent / setting).read_text())
        yield folders
    finally:
        deadline = time.monotonic() + 60
        while left := [each for each in folders if not _remove(each)]:
            if time.monotonic() > deadline:
                raise SandboxError(f"processes of the node are still in {left[0]}")
            time.sleep(0.1)


def _remove(cgroup: Path) -> bool:
    """Removes a cgroup with all below it, and says whether it is gone."""
    for freezer in cgroup.glob("**/freezer.state"):  # runc freezes a container at times, and then it cannot die
        freezer.write_text("THAWED")
    for folder in sorted(cgroup.glob("**/"), reverse=True):
        with contextlib.suppress(OSError):
            folder.rmdir()
    return not cgroup.exists()
