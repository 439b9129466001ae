"""Runs a tagwake command in a fork of a process that has loaded its modules, which saves most of its time."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from tagwake_cli.main import COMMANDS, main
from tools.sandbox.process import Result, until

_FORKS = multiprocessing.get_context("forkserver")
_COMMANDS = {f"tagwake_cli.commands.{module}" for module, _ in COMMANDS.values()}
_FORKS.set_forkserver_preload([__name__, "tagwake.kube.credentials", *sorted(_COMMANDS)])


def _run(arguments, env, folder):
    os.environ.clear()
    os.environ.update(env)
    for number, (name, mode) in enumerate((("stdin", "r"), ("stdout", "w"), ("stderr", "w"))):
        with (folder / name).open(mode) as file:
            os.dup2(file.fileno(), number)
        setattr(sys, name, os.fdopen(number, mode, closefd=False))
    sys.argv = ["tagwake", *arguments]
    main()


async def run_forked(*arguments, stdin="", env):
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("stdin").write_text(stdin)
        child = _FORKS.Process(target=_run, args=(list(map(str, arguments)), {**os.environ, **env}, folder))
        child.start()
        try:
            await until(lambda: not child.is_alive(), "the command to end", 300, every=0.01)
        finally:
            child.kill()
        return Result(child.exitcode, (folder / "stdout").read_text(), (folder / "stderr").read_text())
