"""What stands in for the Dockerfile's base image and for the package index, so that a build needs no network."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools.sandbox.process import execute
from tools.sandbox.programs import CACHE, SandboxError, one_at_a_time

_PACKAGES = ("ca-certificates", "python3", "python3-venv", "python-is-python3", "git", "openssh-client")
_LEFT_OUT = ("./dev/*", "./usr/share/doc/*", "./usr/share/locale/*", "./var/cache/apt/*", "./var/lib/apt/lists/*")


def as_root() -> tuple[str, ...]:
    """The words to put before a command that needs root."""
    if os.geteuid() == 0:
        return ()
    sudo = ("sudo", "--non-interactive", "--preserve-env=http_proxy,https_proxy")
    if not shutil.which("sudo") or subprocess.run([*sudo, "true"], capture_output=True, check=False).returncode:
        raise SandboxError("building the image needs root; run this as root, or where sudo asks for no password")
    return sudo


def installed(name: str) -> str:
    """Unpacking buildah would not do: it starts itself again with an empty environment, and needs its libraries."""
    if found := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
        return found
    raise SandboxError(f"building the image needs {name}: apt-get install --no-install-recommends buildah debootstrap")


def mirror_of(address: str) -> str:
    """apt may name a file that lists mirrors, the best first, which debootstrap cannot read."""
    if not address.startswith("mirror+file:"):
        return address
    lines = Path(address.removeprefix("mirror+file:")).read_text().splitlines()
    return next(line.split()[0] for line in lines if line.strip() and not line.startswith("#"))


async def _apt_source(release: str) -> tuple[str, str]:
    """This machine's mirror of its own release, and the components that it takes from there."""
    origin = platform.freedesktop_os_release()["ID"].capitalize()  # other vendors' sources name the release too
    query = (f"Origin: {origin}", f"Release: {release}", "Identifier: Packages")
    listed = await execute("apt-get", "indextargets", "--format", "$(REPO_URI) $(COMPONENT)", *query)
    sources = [line.split() for line in listed.out.splitlines()]
    if not sources:
        raise SandboxError(f"apt knows no mirror of {origin} {release}; on Debian or Ubuntu, run apt-get update")
    address = sources[0][0]
    return mirror_of(address), ",".join(dict.fromkeys(part for each, part in sources if each == address))


async def base_tree() -> Path:
    """A tar file of the least of this machine's release that has Python, git and ssh."""
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    archive = CACHE / f"base-{release}-{_key(*_PACKAGES, *_LEFT_OUT)}.tar"
    async with one_at_a_time(archive):
        if not archive.exists():
            root, debootstrap = as_root(), installed("debootstrap")
            mirror, components = await _apt_source(release)
            print(f"Fetching a base system of {release} with debootstrap", file=sys.stderr, flush=True)
            options = ("--variant=minbase", f"--components={components}", f"--include={','.join(_PACKAGES)}")
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                tree, partial = Path(scratch, "tree"), Path(scratch, "tree.tar")
                try:
                    # With mounts of its own, it leaves none behind if it is cut short.
                    await execute(*root, "unshare", "--mount", debootstrap, *options, release, tree, mirror)
                    left_out = (f"--exclude={each}" for each in _LEFT_OUT)
                    await execute(*root, "tar", "--create", "--file", partial, "--directory", tree, *left_out, ".")
                    partial.rename(archive)
                finally:
                    await execute(*root, "rm", "-rf", "--one-file-system", tree)
    return archive


async def locked_wheels(locks: Sequence[Path]) -> Path:
    """A folder of wheels for the base tree's Python, which is also this machine's own."""
    python = "/usr/bin/python3"
    folder = CACHE / "wheels"
    done = folder / f".complete-{_key(os.path.realpath(python), *(lock.read_text() for lock in locks))}"
    async with one_at_a_time(folder):
        if not done.exists():
            print("Fetching the image's wheels with pip", file=sys.stderr, flush=True)
            options = (
                "--only-binary=:all:",
                "--no-deps",
                "--require-hashes",
                *(f"--requirement={lock}" for lock in locks),
            )
            await execute(sys.executable, "-m", "pip", "--python", python, "download", "--dest", folder, *options)
            done.touch()
    return folder


def _key(*contents: str) -> str:
    return hashlib.sha256("\n".join(contents).encode()).hexdigest()[:12]
