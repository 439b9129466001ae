"""Each case runs in a process of its own, since logging is configured for a whole process."""

import json
import subprocess
import sys

import pytest

SCRIPT = """
import asyncio, logging, sys
import structlog
from aiokafka.errors import KafkaConnectionError
from tagwake.runtime.logs import configure_logs

async def abandon(error):
    asyncio.get_running_loop().create_future().set_exception(error)

for level in sys.argv[1:]:
    configure_logs(level)
structlog.get_logger().debug("our detail")
structlog.get_logger().error("our error")
logging.getLogger("aiokafka.cluster").warning("a retry")
logging.getLogger("aiokafka").error("no connection")
asyncio.run(abandon(KafkaConnectionError("a late answer")))
asyncio.run(abandon(ValueError("a bug")))

for library in ("aiokafka", "aiokafka.conn", "aiohttp.client", "aiohttp.access", "asyncio"):
    logging.getLogger(library).debug("hunter2")
    logging.getLogger(library).info("hunter2")
logging.getLogger("aiohttp.server").error("a malformed request with hunter2")
"""


def logged(*levels):
    """What each line says: the last line of its traceback, or else its event."""
    result = subprocess.run([sys.executable, "-c", SCRIPT, *levels], capture_output=True, text=True, check=True)
    lines = [json.loads(line) for line in result.stderr.splitlines()]
    assert all({"level", "time"} <= line.keys() for line in lines)
    return {line.get("exception", line["event"]).splitlines()[-1].rpartition(": ")[2]: line for line in lines}


@pytest.mark.parametrize("levels", [["debug"], ["warning", "debug"]], ids=" then ".join)
def test_debug_adds_aiokafkas_warnings_and_errors_but_nothing_that_may_hold_a_secret(levels):
    lines = logged(*levels)
    assert list(lines) == ["our detail", "our error", "a retry", "no connection", "a late answer", "a bug"]
    assert (lines["a retry"]["logger"], lines["a retry"]["level"]) == ("aiokafka.cluster", "warning")


@pytest.mark.parametrize("levels", [["info"], ["warning"], ["error"], ["debug", "info"]], ids=" then ".join)
def test_other_levels_keep_aiokafka_quiet(levels):
    assert list(logged(*levels)) == ["our error", "a bug"]
