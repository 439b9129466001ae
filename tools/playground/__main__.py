"""`make sandbox`: runs a playground until Ctrl-C. Each has its own folder and ports, so several can run at once."""

import argparse
import asyncio
import contextlib
import math
import shlex
import signal

from tools.playground.commands import write_activate
from tools.playground.servers import Playground
from tools.sandbox.process import Sandbox, run_tool

_WELCOME = """\
Ready. In another terminal, run:

    . {activate}

That gives it tagwake, kubectl and push, for this sandbox only. docs/tutorial.md goes on from here.
tagwake's log is {log}
Ctrl-C stops everything and removes its files."""


async def play(options: argparse.Namespace) -> int:
    async with Sandbox() as sandbox:
        print("Starting Kubernetes with a stand-in kubelet, a registry and tagwake on loopback", flush=True)
        playground = await Playground.start(sandbox, with_prometheus=options.prometheus, with_git=options.git)
        activate, tagwake = await write_activate(sandbox, playground), playground.indexer.process
        print(_WELCOME.format(activate=shlex.quote(str(activate)), log=tagwake.log), flush=True)
        # The check is never true, so this lasts until Ctrl-C, unless tagwake or the kubelet fails.
        with contextlib.suppress(asyncio.CancelledError):
            await tagwake.wait_for(playground.kubelet.check, timeout=math.inf)
    return 0


if __name__ == "__main__":
    signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGINT))  # its terminal was closed
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prometheus", action="store_true", help="also run one, with the check error-rate")
    parser.add_argument("--git", action="store_true", help="also make the repository ops, with a clone in $OPS")
    run_tool(play(parser.parse_args()))
