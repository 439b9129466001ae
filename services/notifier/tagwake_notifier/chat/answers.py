"""Hears what a service answers, since Apprise says only whether it worked.

Its plugins call `requests` directly, so this wraps the one method that all those calls pass through. Within
`listening`, a thread's requests also follow tagwake's rules for proxies and CAs. Other threads' are left alone.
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
from tagwake.runtime.proxies import is_loopback, proxy_for
from tagwake_notifier.failure import NotDelivered, answered

_CAUSES = {
    requests.exceptions.SSLError: "TLS failed; SSL_CERT_FILE names the CAs",
    requests.exceptions.ProxyError: "cannot connect through the proxy",
    requests.Timeout: "it did not answer in time",
    requests.ConnectionError: "cannot connect to it",
}


@dataclass
class Heard:
    """The last request that failed."""

    failure: NotDelivered | None = None


_heard: ContextVar[Heard | None] = ContextVar("heard", default=None)
_plain_send = HTTPAdapter.send


@contextlib.contextmanager
def listening() -> Iterator[Heard]:
    token = _heard.set(heard := Heard())
    try:
        yield heard
    finally:
        _heard.reset(token)


def _send(adapter: HTTPAdapter, request: requests.PreparedRequest, **options: Any) -> requests.Response:
    if (heard := _heard.get()) is None:
        return _plain_send(adapter, request, **options)
    try:
        response = _plain_send(adapter, request, **(options | _route(URL(request.url or ""), options.get("verify"))))
    except BadInput as error:  # the proxy settings
        heard.failure = NotDelivered(str(error))
        raise requests.ConnectionError from None
    except requests.RequestException as error:
        cause = next((words for kind, words in _CAUSES.items() if isinstance(error, kind)), "the request failed")
        heard.failure = NotDelivered(cause)
        raise
    if response.status_code >= 300:
        heard.failure = answered(response.status_code, response.headers.get("Retry-After"))
    return response


def _route(url: URL, verify: object) -> dict[str, Any]:
    proxy = None if is_loopback(url) else proxy_for(url)
    trusted = os.environ.get("SSL_CERT_FILE") if verify else None
    return {"proxies": {url.scheme: proxy} if proxy else {}, "verify": trusted or verify}


HTTPAdapter.send = _send  # type: ignore[method-assign, assignment]
