"""Runs kustomize and Helm among a copy of just the files that they need, and remembers what they gave."""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tagwake.errors import BadInput, Unavailable, quoted
from tagwake.model.base import Value
from tagwake_committer.places import Files, Objects
from tagwake_committer.places.archives import as_bytes, as_text, is_safe_path
from tagwake_committer.places.inputs import Inputs
from tagwake_committer.places.rendering import render
from tagwake_committer.programs import installed, run_program

SECONDS = 30
_LIMITS = 'ulimit -d 1048576 2>/dev/null; exec "$@"'  # KiB of memory


class Capabilities(Value):
    """What a chart may ask of the cluster."""

    version: str = ""
    api_versions: tuple[str, ...] = ()


class Renderer:
    """It is made on the event loop, and called from threads."""

    def __init__(self, scratch: Path, capabilities: Capabilities) -> None:
        self._scratch, self._loop = scratch, asyncio.get_running_loop()
        version = [f"--kube-version={capabilities.version}"] if capabilities.version else []
        self._for_helm = [*version, *(f"--api-versions={each}" for each in capabilities.api_versions)]
        self._recent: dict[object, Objects | str] = {}
        self._older: dict[object, Objects | str] = {}

    def __call__(self, inputs: Inputs, files: Files, attempt: int) -> Objects:
        key = inputs.source, hash(frozenset(files.items())), hash(frozenset(inputs.fetched.items())), attempt
        if (found := self._recent.get(key, self._older.get(key))) is None:
            try:
                found = render(inputs, files, self._run)
            except BadInput as error:
                found = str(error)
        self._recent[key] = found
        if isinstance(found, str):
            raise BadInput(found)
        return found

    def age(self) -> None:
        """Forget the renders that have not been asked for since the last call."""
        self._older, self._recent = self._recent, {}

    def _run(self, command: Sequence[str], files: Files) -> str:
        name, verb, *arguments = command
        with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
            root = Path(scratch, "files")
            _write(root, files)
            # With no PATH and no plugins, neither program can start another.
            env = {"HOME": scratch, "TMPDIR": scratch, "PATH": os.devnull, "KUBECONFIG": os.devnull}
            options = self._for_helm if name == "helm" else []
            whole = ["/bin/sh", "-c", _LIMITS, name, installed(name), verb, *options, *arguments]
            running = asyncio.run_coroutine_threadsafe(run_program(name, whole, root, env, SECONDS), self._loop)
            try:
                done = running.result(SECONDS + 5)
            except (Unavailable, TimeoutError) as error:
                raise BadInput(str(error) or f"{name} did not finish") from None
            if done.code:
                words = " ".join(done.err.replace(f"{root}/", "").rpartition("Error: ")[2].split())
                raise BadInput(f"{name} says {quoted(words, 400)}")
        return as_text(done.out)


def _write(root: Path, files: Files) -> None:
    try:
        for path in filter(is_safe_path, files):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(as_bytes(files[path]))
    except OSError as error:
        raise BadInput(f"its files cannot be written for a render: {error.strerror}") from None
