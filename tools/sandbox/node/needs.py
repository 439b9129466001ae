"""What the node needs of the machine, and the programs that are fetched for it."""

import shutil
import sys
from pathlib import Path

from tools.sandbox.base_image import as_root
from tools.sandbox.node.cgroups import missing_controllers
from tools.sandbox.programs import CACHE, SandboxError, debian_package, program

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_PACKAGE_OF = {
    **dict.fromkeys(("unshare", "setpriv"), "util-linux"),
    **dict.fromkeys(("mount", "umount"), "mount"),
    "ip": "iproute2",
    "buildah": "buildah",
    "debootstrap": "debootstrap",
}
_HIDDEN = ("/run", "/var/lib", "/var/log")  # the node mounts its own over these


def check_machine(checkout: Path) -> None:
    """Raises an error that lists all that the machine lacks."""
    missing = [
        f"the program {name}: apt-get install --no-install-recommends {package}"
        for name, package in _PACKAGE_OF.items()
        if not shutil.which(name, path=SYSTEM_PATH)
    ]
    try:
        as_root()
    except SandboxError:
        missing.append("root, or a sudo that asks for no password")
    if controllers := missing_controllers():
        missing.append(
            f"cgroup v1 for {', '.join(controllers)}: v2 alone will not do, so boot with"
            " systemd.unified_cgroup_hierarchy=0"
        )
    for folder in (checkout, CACHE, Path(sys.base_prefix)):
        missing += [f"{folder} to be outside {each}" for each in _HIDDEN if folder.resolve().is_relative_to(each)]
    if missing:
        raise SandboxError("the node cannot run here. It needs:" + "".join(f"\n  {each}" for each in missing))


async def fetch_programs() -> None:
    """Fetches them beforehand, since the node has no network."""
    for name in ("kubelet", "crane", "helm"):
        await program(name)
    runtime_path()
    busybox()


def runtime_path() -> str:
    """A PATH with Debian's containerd, its shim and runc. The machine's own may be of any version."""
    return f"{debian_package('containerd') / 'usr/bin'}:{debian_package('runc') / 'usr/sbin'}:{SYSTEM_PATH}"


def busybox() -> Path:
    return next(debian_package("busybox-static").glob("**/bin/busybox"))
