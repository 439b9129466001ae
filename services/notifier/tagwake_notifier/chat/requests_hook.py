"""Learns why Apprise's requests fail, and holds them to tagwake's rules.

Apprise says only whether it worked. Its plugins call `requests` directly, so this wraps the one method that all those
calls pass through. Within `capturing_failures`, a thread's requests follow tagwake's rules for proxies and CAs, and
read only the start of an answer. Other threads' are left alone.
"""

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from yarl import URL

from tagwake.errors import BadInput
from tagwake.runtime.proxies import proxy_unless_loopback
from tagwake_notifier.delivery import NotDelivered, error_for_status

MAX_ANSWER_BYTES = 2**20

_CAUSES = {
    requests.exceptions.SSLError: "TLS failed; SSL_CERT_FILE names the CAs",
    requests.exceptions.ProxyError: "cannot connect through the proxy",
    requests.Timeout: "it did not answer in time",
    requests.ConnectionError: "cannot connect to it",
}


@dataclass
class Captured:
    """Holds the failure of a thread's last request that failed."""

    failure: NotDelivered | None = None


_captured: ContextVar[Captured | None] = ContextVar("captured", default=None)
_plain_send = HTTPAdapter.send


@contextlib.contextmanager
def capturing_failures() -> Iterator[Captured]:
    token = _captured.set(captured := Captured())
    try:
        yield captured
    finally:
        _captured.reset(token)


def _send_and_capture(adapter: HTTPAdapter, request: requests.PreparedRequest, **options: Any) -> requests.Response:
    if (captured := _captured.get()) is None:
        return _plain_send(adapter, request, **options)
    try:
        response = _plain_send(adapter, request, **(options | _route(URL(request.url or ""), options.get("verify"))))
        _read_the_start(response)
    except BadInput as error:  # the proxy settings
        captured.failure = NotDelivered(str(error))
        raise requests.ConnectionError from None
    except requests.RequestException as error:
        cause = next((words for kind, words in _CAUSES.items() if isinstance(error, kind)), "the request failed")
        captured.failure = NotDelivered(cause)
        raise
    if response.status_code >= 300:
        captured.failure = error_for_status(response.status_code, response.headers.get("Retry-After"))
    return response


def _read_the_start(response: requests.Response) -> None:
    """Read an answer up to the limit, and make that its whole content. `requests` would read it all."""
    content = bytearray()
    with response:
        for chunk in response.iter_content(2**16):
            content += chunk
            if len(content) >= MAX_ANSWER_BYTES:
                break
    response._content = bytes(content)


def _route(url: URL, verify: object) -> dict[str, Any]:
    """Return the proxy and CA options for a request."""
    proxy = proxy_unless_loopback(url)
    trusted = os.environ.get("SSL_CERT_FILE") if verify else None
    return {"proxies": {url.scheme: proxy} if proxy else {}, "verify": trusted or verify}


HTTPAdapter.send = _send_and_capture  # type: ignore[method-assign, assignment]
