"""What an error says of who refused a call."""

import json
from types import SimpleNamespace

import pytest

from tagwake.kube.client import _failure


def status(message):
    return json.dumps({"kind": "Status", "message": message}).encode()


@pytest.mark.parametrize(
    ("code", "body", "is_from_webhook", "is_server_limit"),
    [
        (429, b"Too many requests, please try again later.", False, True),
        (429, status("Too many requests, please try again later."), False, True),
        (429, status('admission webhook "policy" denied the request: Too many requests'), True, False),
        (500, status('Internal error occurred: failed calling webhook "policy": timeout'), True, False),
        (429, status("busy"), False, False),
        (503, status("Too many requests"), False, False),
    ],
)
def test_an_answer_says_who_refused(code, body, is_from_webhook, is_server_limit):
    error = _failure(SimpleNamespace(status=code, reason="Too Many Requests", headers={}), body)
    assert (error.is_from_webhook, error.is_server_limit) == (is_from_webhook, is_server_limit)
