"""The project's Dockerfile, built and run by buildah with no daemon, in a storage folder of the sandbox's own."""

import contextlib
import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import psutil

from tools.sandbox.base_image import as_root, base_tree, installed, locked_wheels
from tools.sandbox.cluster import Json
from tools.sandbox.process import Process, Result, Sandbox, execute, until
from tools.sandbox.programs import program, with_renderers

_NAME = "localhost/tagwake"
_BASE_ENV = ("PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels")


async def fetch_for_build(context: Path) -> None:
    """Fetches all that a build needs, for one that will run where there is no network."""
    await base_tree()
    await _wheels(context)
    await with_renderers()


async def _wheels(context: Path) -> Path:
    return await locked_wheels([context / "requirements/build.txt", context / "requirements/runtime.txt"])


async def _renderers(sandbox: Sandbox) -> Path:
    """Stands in for the stage that fetches kustomize and Helm, with the sandbox's own from the same packages."""
    stage = sandbox.subfolder("renderers")
    (folder := stage / "tmp/renderers/bin").mkdir(parents=True)
    for name in ("kustomize", "helm"):
        shutil.copy(await program(name), folder)
    return stage


class Image:
    """The built image, and one container of it, which shares the machine's loopback."""

    config: Json
    _container: str

    def __init__(self, sandbox: Sandbox) -> None:
        self._root, buildah = as_root(), installed("buildah")
        folder = sandbox.subfolder("buildah")
        sandbox.push_async_callback(execute, *self._root, "rm", "-rf", "--one-file-system", folder)
        storage = ("--storage-driver=vfs", f"--root={folder / 'root'}", f"--runroot={folder / 'run'}")
        self._program = ("env", f"TMPDIR={folder}", buildah, *storage)

    @classmethod
    async def build(cls, sandbox: Sandbox, context: Path) -> Self:
        self = cls(sandbox)
        (base,) = set(re.findall(r"^FROM (python:\S+)", (context / "Dockerfile").read_text(), re.MULTILINE))
        await self._stand_in_for(base)
        wheels = await _wheels(context)
        options = ("--isolation=chroot", "--pull-never", f"--volume={wheels}:/wheels:ro", f"--tag={_NAME}")
        await self._buildah("build", *options, f"--build-context=renderers={await _renderers(sandbox)}", context)
        self.config = json.loads(await self._buildah("inspect", "--type=image", _NAME))["OCIv1"]["config"]
        self._container = await self._buildah("from", "--pull-never", _NAME)
        # buildah cannot mount the root read-only, as the manifests do.
        await self.run("chmod", "o-w", "/tmp", "/var/tmp", "/run/lock", user="0")
        return self

    async def _buildah(self, *arguments: object) -> str:
        """With no network at all, so nothing can be pulled or fetched."""
        return (await execute(*self._root, "unshare", "--net", *self._program, *arguments)).out.strip()

    async def _stand_in_for(self, base: str) -> None:
        container = await self._buildah("from", "scratch")
        await self._buildah("add", container, await base_tree(), "/")
        await self._buildah("config", *(f"--env={each}" for each in _BASE_ENV), container)
        await self._buildah("commit", "--rm", container, base)

    async def push(self, name: str) -> None:
        """Pushes the image to one of the sandbox's registries."""
        await execute(*self._root, *self._program, "push", "--tls-verify=false", _NAME, f"docker://{name}")

    def _in_container(self, *options: str) -> tuple[str, ...]:
        return *self._root, *self._program, "run", "--isolation=chroot", *options, self._container, "--"

    async def run(self, *command: str, user: str = "") -> Result:
        return await execute(*self._in_container(*([f"--user={user}"] if user else [])), *command)

    async def give(self, folder: Path) -> None:
        """Lets the image's group write in a folder, as a pod's fsGroup does."""
        await execute(*self._root, "chgrp", self.config["User"].partition(":")[2], folder)
        folder.chmod(0o770)

    def start(self, sandbox: Sandbox, env: Mapping[str, object], volumes: Mapping[str, Path]) -> Process:
        """Runs the entry point with its default arguments."""
        options = (
            *(f"--env={name}={value}" for name, value in env.items()),
            *(f"--volume={outside}:{inside}" for inside, outside in volumes.items()),
        )
        command = (*self.config["Entrypoint"], *self.config["Cmd"])
        process = sandbox.spawn("container", *self._in_container(*options), *command)
        sandbox.push_async_callback(self._kill, process)
        return process

    async def terminate(self, process: Process) -> int:
        """Sends SIGTERM to the container's own process, as a kubelet does, and gives its exit code."""
        await execute(*self._root, "kill", "-TERM", main_process(process).pid)
        await until(lambda: process.child.poll() is not None, "the container to stop")
        return process.child.returncode

    async def _kill(self, process: Process) -> None:
        """Killing sudo or buildah alone would leave what they started."""
        if process.child.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                started = psutil.Process(process.child.pid).children(recursive=True)
                await execute(*self._root, "kill", "-KILL", *(each.pid for each in started), check=False)
                await until(lambda: process.child.poll() is not None, "buildah to stop")


def main_process(container: Process) -> psutil.Process:
    """The last in the chain of buildah's processes."""
    (found,) = (each for each in psutil.Process(container.child.pid).children(recursive=True) if not each.children())
    return found
