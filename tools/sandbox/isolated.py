"""Runs a command as an ordinary user, in a network that has only loopback. It needs no root.

Argo CD's controller listens on every address and has no flag for that, and Gitea refuses to run as root.
"""

import asyncio
import fcntl
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Sequence

from tools.sandbox.programs import SandboxError, java, kafka_classpath, program

_PROGRAMS = ("etcd", "crane", "argocd", "kustomize", "helm", "flux", "sshd")
_NEW_NETWORK = ("unshare", "--map-root-user", "--net")
_SET_FLAGS, _UP = 0x8914, 0x1
_INSIDE = "--inside"
_MARK = "SANDBOX_IS_ISOLATED"


def check_isolated() -> None:
    if not os.environ.get(_MARK):
        raise SandboxError("Argo CD and Gitea need a network of their own; use make test-gitops")


async def isolated(command: Sequence[object]) -> list[str]:
    """Fetches all that is needed in there, and returns the words that run the command."""
    for name in _PROGRAMS:
        await program(name)
    await java()
    await kafka_classpath()
    if subprocess.run([*_NEW_NETWORK, "true"], capture_output=True, check=False).returncode:
        raise SandboxError(
            "this user may not make namespaces; on Ubuntu, run: "
            "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
        )
    return [*_NEW_NETWORK, sys.executable, "-m", "tools.sandbox.isolated", _INSIDE, *map(str, command)]


def _main(words: list[str]) -> None:
    if words[0] == _INSIDE:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH14x", b"lo", _UP))
        os.environ[_MARK] = "1"
        command = ["unshare", "--map-user=65534", "--map-group=65534", *words[1:]]
    else:
        try:
            command = asyncio.run(isolated(words))
        except SandboxError as error:
            sys.exit(f"error: {error}")
    os.execvp(command[0], command)


if __name__ == "__main__":
    _main(sys.argv[1:])
