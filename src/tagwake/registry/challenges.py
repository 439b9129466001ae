"""Reads WWW-Authenticate (RFC 9110, section 11.6.1), and chooses the scopes to ask for."""

import re
from urllib.request import parse_http_list

from yarl import URL

from tagwake.model.base import Value

# ACR's scope maps want metadata_read for a tag list.
_READING = ("pull", "metadata_read")
_ITEM = re.compile(r"(?:(?P<scheme>[^\s=]++)(?:\s++(?!=)|$))?(?:(?P<name>[^\s=]++)\s*+=\s*+(?P<value>.*))?")


class Challenge(Value):
    """How a registry wants to be logged in to."""

    realm: URL | None  # None for Basic
    service: str = ""
    scope: str = ""


def parse_challenge(header: str) -> Challenge | None:
    """The best that tagwake can answer, of several headers joined by commas. Bearer also works without a login."""
    offers: list[tuple[str, dict[str, str]]] = []
    for item in filter(None, map(_ITEM.match, parse_http_list(header))):
        if item["scheme"]:
            offers.append((item["scheme"].lower(), {}))
        if item["name"] and offers:
            offers[-1][1][item["name"].lower()] = item["value"].removeprefix('"').removesuffix('"')
    for scheme, fields in offers:
        if scheme == "bearer" and (realm := _realm(fields.get("realm", ""))):
            return Challenge(realm, fields.get("service", ""), fields.get("scope", ""))
    return Challenge(None) if any(scheme == "basic" for scheme, _ in offers) else None


def reading_scopes(wanted: str, path: str, *, redirected: bool = False) -> tuple[str, ...]:
    """Of the scopes that a challenge wants, only the right to read this repository."""
    scopes = []
    for scope in wanted.split():
        kind, _, rest = scope.partition(":")
        name, _, actions = rest.rpartition(":")
        # A proxy may add a prefix to the name or drop one, and a redirect may lead to any name.
        is_ours = redirected or f"/{name}".endswith(f"/{path}") or f"/{path}".endswith(f"/{name}")
        reading = [action for action in actions.split(",") if action in _READING]
        if kind == "repository" and is_ours and reading:
            scopes.append(f"repository:{name}:{','.join(reading)}")
    return tuple(scopes) or (f"repository:{path}:pull",)


def _realm(text: str) -> URL | None:
    try:
        realm = URL(text)
        return realm if realm.host and realm.scheme in ("http", "https") else None
    except (ValueError, IndexError):
        return None
