import signal
import sys

import pytest

TOOL = """
import asyncio
from tools.sandbox.process import run_tool

async def main():
    print("started", flush=True)
    await asyncio.Future()

run_tool(main())
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_tool_stops_even_as_a_background_job_which_ignores_sigint(sandbox, number):
    tool = sandbox.spawn("tool", "sh", "-c", 'trap "" INT; exec "$@"', "sh", sys.executable, "-c", TOOL)
    await tool.wait_for(tool.output)
    tool.child.send_signal(number)
    assert tool.child.wait(30) == 130
