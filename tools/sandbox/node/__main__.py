"""Checks the machine and fetches the programs as the user, and then runs a command as root in the node's namespaces."""

import os
import sys
from pathlib import Path

from tools.sandbox.base_image import as_root
from tools.sandbox.image import fetch_for_build
from tools.sandbox.node.needs import check_machine, fetch_programs
from tools.sandbox.process import run_tool
from tools.sandbox.programs import CACHE

ROOT = Path(__file__).parents[3]


async def main(command: list[str]) -> int:
    if not command:
        sys.exit("usage: python -m tools.sandbox.node COMMAND...")
    check_machine(ROOT)
    await fetch_programs()
    await fetch_for_build(ROOT)
    # sudo changes HOME, and root must leave no files of its own in the checkout.
    env = ("env", f"XDG_CACHE_HOME={CACHE.parent}", "PYTHONDONTWRITEBYTECODE=1")
    words = (*as_root(), *env, sys.executable, "-m", "tools.sandbox.node.supervisor", *command)
    os.execvp(words[0], words)


run_tool(main(sys.argv[1:]))
