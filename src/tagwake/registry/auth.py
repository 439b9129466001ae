"""Answers a registry's challenge: Basic, or a bearer token from the token service that it names."""

import base64
from dataclasses import dataclass
from urllib.request import parse_http_list, parse_keqv_list

from pydantic import AliasChoices, BaseModel, Field, ValidationError
from yarl import URL

from tagwake.registry.errors import RegistryError
from tagwake.registry.keyring import Login
from tagwake.registry.transport import Transport
from tagwake.runtime.clock import Clock


@dataclass(frozen=True, slots=True)
class Challenge:
    """How a registry wants to be logged in to."""

    realm: URL | None  # None for Basic
    service: str = ""


class _Token(BaseModel):
    token: str = Field(validation_alias=AliasChoices("token", "access_token"), pattern=r"^[!-~]+$")
    expires_in: int = Field(default=60, lt=2**32)


def parse_challenge(header: str) -> Challenge | None:
    scheme, _, rest = header.partition(" ")
    if scheme.lower() != "bearer":
        return Challenge(None) if scheme.lower() == "basic" else None
    try:
        fields = {name.lower(): text for name, text in parse_keqv_list(parse_http_list(rest)).items()}
        realm = URL(fields["realm"])
    except (ValueError, KeyError, IndexError):
        return None
    return Challenge(realm, fields.get("service", "")) if realm.host and realm.scheme in ("http", "https") else None


class Authoriser:
    """One registry's challenge and tokens, kept so that a poll is usually one request."""

    def __init__(self, host: str, transport: Transport, insecure: bool, clock: Clock) -> None:
        self._clock = clock
        self._host, self._transport, self._insecure = host, transport, insecure
        self._challenge: Challenge | None = None
        self._tokens: dict[tuple[str, Login | None], tuple[str, float]] = {}

    def rejected(self, path: str, login: Login | None, header: str) -> None:
        self._challenge = parse_challenge(header)
        self._tokens.pop((path, login), None)

    async def headers(self, path: str, login: Login | None) -> dict[str, str]:
        if self._challenge is None:
            return {}
        if self._challenge.realm is None:
            return _basic(login)
        token, expiry = self._tokens.get((path, login), ("", 0))
        if expiry <= (now := self._clock.monotonic()):
            issued = await self._fetch(self._challenge.realm, self._challenge.service, path, login)
            self._tokens = {key: kept for key, kept in self._tokens.items() if kept[1] > now}
            token, _ = self._tokens[path, login] = issued.token, now + issued.expires_in * 0.9
        return {"Authorization": f"Bearer {token}"}

    async def _fetch(self, realm: URL, service: str, path: str, login: Login | None) -> _Token:
        if realm.scheme != "https" and not self._insecure:
            raise RegistryError("refused", f"the token service of {self._host} does not use HTTPS")
        wanted = {"service": service, "scope": f"repository:{path}:pull"}
        if login and login.is_refresh_token:
            form = wanted | {"grant_type": "refresh_token", "refresh_token": login.password, "client_id": "tagwake"}
            reply = await self._transport.send("POST", realm, {}, form)
        else:
            reply = await self._transport.send("GET", realm.update_query(wanted), _basic(login))
        if reply.status != 200:
            raise TokenRefused(reply.status, reply.headers.get("Retry-After"))
        try:
            return _Token.model_validate_json(reply.body)
        except ValidationError:
            raise RegistryError("error", f"the token service of {self._host} sent no token") from None


class TokenRefused(Exception):
    """The token service answered with this status instead of a token."""

    def __init__(self, status: int, retry_after: str | None) -> None:
        self.status, self.retry_after = status, retry_after


def _basic(login: Login | None) -> dict[str, str]:
    if login is None:
        return {}
    return {"Authorization": "Basic " + base64.b64encode(f"{login.username}:{login.password}".encode()).decode()}
