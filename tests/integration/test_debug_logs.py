"""What aiokafka really prints at the debug level while it logs in."""

import json
import sys

import pytest

from tools.sandbox.broker import USER
from tools.sandbox.process import execute

SCRIPT = """
import asyncio, contextlib, sys
from tagwake.errors import Unavailable
from tagwake.runtime.logs import configure_logs
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.kafka.topics import ensure_topics

configure_logs("debug")
for line in sys.stdin:
    with contextlib.suppress(Unavailable):
        asyncio.run(ensure_topics(KafkaSettings.model_validate_json(line)))
        print("logged in")
"""


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
async def test_a_failed_login_shows_its_cause_and_no_login_shows_its_password(broker, name, mechanism):
    settings = {"brokers": [broker.sasl_address], "cluster": name, "ca": str(broker.certificates.ca)}
    login, passwords = {"username": USER, "mechanism": mechanism}, (broker.password, "hunter2")
    attempts = "\n".join(json.dumps(settings | login | {"password": password}) for password in passwords)
    result = await execute(sys.executable, "-c", SCRIPT, stdin=attempts)
    assert result.out == "logged in\n"
    assert any("Authentication failed" in json.loads(line)["event"] for line in result.err.splitlines())
    assert not any(password in result.err for password in passwords)
