"""Sends a message through Apprise. It is an extra, so this module is only imported when a target needs it.

Apprise blocks, so each attempt has a thread. That is a daemon and in no pool, so one that hangs keeps neither another
target waiting nor the process alive. A target never has two: the next attempt waits for the same thread.
"""

import asyncio
import contextlib
import html
import logging
import re
import warnings
from typing import Any

import apprise
import apprise.plugins

from tagwake.errors import BadInput
from tagwake.model.workload import Json
from tagwake.runtime.clock import Clock
from tagwake.runtime.loop import in_thread
from tagwake_notifier.chat.requests_hook import capturing_failures
from tagwake_notifier.chat.wording import Message
from tagwake_notifier.delivery import NotDelivered
from tagwake_notifier.targets import Target

TIMEOUT_SECONDS = 30

# They read plain text as Markdown. In a code block an image's name is neither emphasis nor a link.
_FENCED = {"discord", "guilded", "fluxer", "fluxers", "mmost", "mmosts", "revolt", "stoat", "ryver", "zulip"}
_TEXT = apprise.NotifyFormat.TEXT
_FORMS = "such as slack://T000/B000/XXXX, discord://ID/TOKEN or workflows://HOST/WORKFLOW/SIGNATURE"
# Discord's test clients and its versioned API hand out these, by its docs, "Execute Webhook" and "API Versioning".
_DISCORD = re.compile(
    r"https://(?:[\w-]+\.)?discord(?:app)?\.com(?::443)?/api(?:/v[0-9]+)?/webhooks/([0-9]+/[\w-]+)[^?]*", re.IGNORECASE
)
# By Microsoft's notice, "Retirement of Office 365 connectors within Microsoft Teams". Apprise has no plugin for them.
_CONNECTOR = re.compile(r"https://([\w.-]+\.webhook|outlook)\.office(365)?\.(com|us)[:/]", re.IGNORECASE)

# These libraries quote URLs at every level.
for _name in ("apprise", "requests", "requests_oauthlib", "oauthlib", "urllib3"):
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)
warnings.filterwarnings("ignore", module=r"(apprise|requests|urllib3)\b")


class Sender:
    """Sends through the Apprise plugin for one URL. Raises BadInput if no plugin takes it."""

    def __init__(self, target: Target, clock: Clock) -> None:
        self._clock = clock
        self._attempt: asyncio.Future[NotDelivered | None] | None = None
        if _CONNECTOR.match(target.url):
            raise BadInput(
                f"{target.place} is an Office 365 connector, which Microsoft has retired; "
                "make a webhook in Teams' Workflows app, and use its URL"
            )
        plugin = None
        with contextlib.suppress(Exception):  # its message may quote the URL
            settings = apprise.plugins.url_to_dict(_as_apprise_reads_it(target.url))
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
        with capturing_failures() as captured:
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


def _as_apprise_reads_it(url: str) -> str:
    if found := _DISCORD.match(url):
        return f"discord://{found[1]}/" + re.sub(r"(?<=[?&])thread_id=", "thread=", url[found.end() :])
    return url


def _with_preview(payload: Json) -> Json:
    """Give a Slack message the `text` that a phone shows, by Slack's docs for chat.postMessage.

    Beside top-level blocks that is only a preview, so the header moves there from the attachment.
    """
    blocks = payload["attachments"][0].get("blocks") if payload.get("attachments") else None
    if not blocks or blocks[0].get("type") != "header":
        return payload
    header, attachment = blocks[0], payload["attachments"][0] | {"blocks": blocks[1:]}
    preview = html.escape(header["text"]["text"], quote=False)
    return payload | {"text": preview, "mrkdwn": False, "blocks": [header], "attachments": [attachment]}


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
    plugin: Any = apprise.Apprise.instantiate(settings, asset=asset)
    if settings["schema"] == "slack":
        send = plugin._send
        plugin._send = lambda url, payload, **options: send(url, _with_preview(payload), **options)
    return plugin
