"""Sends a message through Apprise. It is an extra, so this module is only imported when a target needs it.

Apprise blocks, so each attempt has a thread. That is a daemon and in no pool, so one that hangs keeps neither another
target waiting nor the process alive. A target never has two: the next attempt waits for the same thread.

Apprise says only whether it worked. Its plugins call `requests` directly, so this wraps the one method that all those
calls pass through, to learn why one failed. Within `_capturing_failures`, a thread's requests also follow tagwake's
rules for proxies and CAs. Other threads' are left alone.
"""

import asyncio
import contextlib
import logging
import os
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import apprise
import apprise.plugins
import requests
from requests.adapters import HTTPAdapter
from yarl import URL

from tagwake.errors import BadInput
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_thread
from tagwake.runtime.proxies import proxy_unless_loopback
from tagwake_notifier.chat.wording import Message
from tagwake_notifier.delivery import NotDelivered, error_for_status
from tagwake_notifier.targets import Target

TIMEOUT_SECONDS = 30

# They read plain text as Markdown. In a code block an image's name is neither emphasis nor a link.
_FENCED = {"discord", "guilded", "fluxer", "fluxers", "mmost", "mmosts", "revolt", "stoat", "ryver", "zulip"}
_TEXT = apprise.NotifyFormat.TEXT
_FORMS = "such as slack://T000/B000/XXXX, discord://ID/TOKEN or workflows://HOST/WORKFLOW/SIGNATURE"

# These libraries quote URLs at every level.
for _name in ("apprise", "requests", "requests_oauthlib", "oauthlib", "urllib3"):
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)
warnings.filterwarnings("ignore", module=r"(apprise|requests|urllib3)\b")

_CAUSES = {
    requests.exceptions.SSLError: "TLS failed; SSL_CERT_FILE names the CAs",
    requests.exceptions.ProxyError: "cannot connect through the proxy",
    requests.Timeout: "it did not answer in time",
    requests.ConnectionError: "cannot connect to it",
}


class Sender:
    """Sends through the Apprise plugin for one URL. Raises BadInput if no plugin takes it."""

    def __init__(self, target: Target, clock: Clock) -> None:
        self._clock = clock
        self._attempt: asyncio.Future[NotDelivered | None] | None = None
        plugin = None
        with contextlib.suppress(Exception):  # its message may quote the URL
            settings = apprise.plugins.url_to_dict(target.url)
            self._is_fenced = settings["schema"] in _FENCED
            plugin = _plugin(settings)
        if plugin is None:
            raise BadInput(f"{target.place} is not a URL that Apprise can use, {_FORMS}")
        self._plugin = plugin

    async def send(self, message: Message) -> None:
        """Send a message, or raise NotDelivered.

        After a failure, call it with the same message: an attempt that was given up on may yet deliver that.
        """
        if self._attempt is None:
            self._attempt = in_thread(lambda: self._notify(message))
        try:
            async with self._clock.timeout(TIMEOUT_SECONDS):
                failure = await asyncio.shield(self._attempt)
        except TimeoutError:
            raise NotDelivered(f"it did not answer within {TIMEOUT_SECONDS} s") from None
        self._attempt = None
        if failure:
            raise failure

    def _notify(self, message: Message) -> NotDelivered | None:
        with _capturing_failures() as captured:
            try:
                body = self._body(message)
                if self._plugin.notify(body=body, title=message.title, notify_type=message.tone, body_format=_TEXT):
                    return None
            except Exception as error:
                return NotDelivered(f"Apprise failed ({type(error).__name__})")
        return captured.failure or NotDelivered("Apprise could not send it; check the URL's host, login and recipients")

    def _body(self, message: Message) -> str:
        """Return a message's body as text, which Apprise escapes for a service that takes Markdown or HTML."""
        if self._is_fenced:
            return "\n".join(("```", *message.lines, "```"))
        is_markdown = self._plugin.resolve_format(_TEXT) == apprise.NotifyFormat.MARKDOWN
        return ("\n\n" if is_markdown else "\n").join(message.lines)


def _plugin(settings: dict[str, Any]) -> Any:
    # The format is not the URL's to choose, since the escaping depends on it.
    settings.pop("format", None)
    if settings["schema"] == "slack":
        settings["use_blocks"] = True  # Slack links whatever looks like a host, except in a block of plain text
    asset = apprise.AppriseAsset(
        app_id="tagwake",
        app_desc="tagwake",
        app_url="",
        image_url_mask="",
        image_url_logo="",
        image_path_mask=False,
        http_redirects=False,
        interpret_emojis=False,
    )
    return apprise.Apprise.instantiate(settings, asset=asset)


@dataclass
class _Captured:
    """Holds the failure of a thread's last request that failed."""

    failure: NotDelivered | None = None


_captured: ContextVar[_Captured | None] = ContextVar("captured", default=None)
_plain_send = HTTPAdapter.send


@contextlib.contextmanager
def _capturing_failures() -> Iterator[_Captured]:
    token = _captured.set(captured := _Captured())
    try:
        yield captured
    finally:
        _captured.reset(token)


def _send_and_capture(adapter: HTTPAdapter, request: requests.PreparedRequest, **options: Any) -> requests.Response:
    if (captured := _captured.get()) is None:
        return _plain_send(adapter, request, **options)
    try:
        response = _plain_send(adapter, request, **(options | _route(URL(request.url or ""), options.get("verify"))))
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


def _route(url: URL, verify: object) -> dict[str, Any]:
    """Return the proxy and CA options for a request."""
    proxy = proxy_unless_loopback(url)
    trusted = os.environ.get("SSL_CERT_FILE") if verify else None
    return {"proxies": {url.scheme: proxy} if proxy else {}, "verify": trusted or verify}


HTTPAdapter.send = _send_and_capture  # type: ignore[method-assign, assignment]
