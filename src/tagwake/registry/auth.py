"""Answers a registry's challenge: Basic, or a bearer token from the token service that it names."""

import base64
import re
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.request import parse_http_list

from pydantic import BaseModel, Field, ValidationError
from yarl import URL

from tagwake.model.base import Value, replace
from tagwake.registry.addresses import same_origin
from tagwake.registry.errors import RegistryError
from tagwake.registry.keyring import CloudLogin, Login
from tagwake.registry.logins import SUSPEND_SECONDS, LoginSuspended, LoginTracker
from tagwake.registry.transport import MAX_BODY_BYTES, Reply, Transport
from tagwake.registry.ttl_cache import ONE_DAY, TtlCache
from tagwake.runtime.clock import Clock

# ACR's scope maps want metadata_read for a tag list.
_READING = ("pull", "metadata_read")
_ITEM = re.compile(r"(?:(?P<scheme>[^\s=]++)(?:\s++(?!=)|$))?(?:(?P<name>[^\s=]++)\s*+=\s*+(?P<value>.*))?")


class Challenge(Value):
    """A registry's WWW-Authenticate header (RFC 9110, section 11.6.1), which says how to log in."""

    realm: URL | None  # None for Basic
    service: str = ""
    scope: str = ""


def parse_challenge(header: str) -> Challenge | None:
    """Return the best challenge that tagwake can answer, of several headers joined by commas.

    Bearer is preferred, since it also works without a login.
    """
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
    """Return the scopes to ask for: of those that a challenge wants, only the right to read this repository."""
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


class ForeignRealm(Exception):
    """The registry's token service is at another origin, where a cloud's token may not go."""


class Request(Value):
    """One request to a registry."""

    method: str
    url: URL
    accept: str
    path: str  # the repository, without its host
    resource: str  # its tag list or its manifests, which may need different rights
    limit: int = MAX_BODY_BYTES  # of the answer


class _Token(BaseModel):
    token: str | None = Field(default=None, pattern=r"^[!-~]*$")
    access_token: str | None = Field(default=None, pattern=r"^[!-~]*$")
    expires_in: float | None = Field(default=None, lt=2**32)


class Authoriser:
    """Authorises the requests to one origin.

    It keeps the challenge and tokens, so that a poll is usually one request.
    """

    def __init__(self, root: URL, transport: Transport, logins: LoginTracker, clock: Clock) -> None:
        self._root, self._transport, self._logins, self._clock = root, transport, logins, clock
        self.challenge: Challenge | None = None
        self._ping_at = clock.monotonic()
        self._scopes = TtlCache[tuple[str, ...]](ONE_DAY, clock)
        self._tokens: dict[tuple[tuple[str, ...], Login | None], tuple[str, float]] = {}

    async def send(self, request: Request, login: Login | None, *, redirected: bool = False) -> Reply:
        """Send a request with a login, and again only if the challenge or the token will be another.

        Raises LoginSuspended for a login that fails.
        """
        for _ in range(3):
            challenge, scopes = self.challenge, self._scopes.get(request.resource, reading_scopes("", request.path))
            was_kept = self._token(scopes, login) is not None
            reply = await self._send_once(request, scopes, login)
            if reply.cross_origin or reply.status not in (401, 403, 404):
                break
            if offered := parse_challenge(reply.challenges) if reply.status != 404 else None:
                moved = redirected or reply.url.path != request.url.path
                wanted = reading_scopes(offered.scope, request.path, redirected=moved)
                self.challenge = replace(offered, scope="")
                self._scopes.put(request.resource, wanted)
                if self.challenge != challenge or (offered.realm and wanted != scopes):
                    continue
            if reply.status == 401:
                self._tokens.pop((scopes, login), None)
                if was_kept:
                    continue
            if not (login and challenge is None and await self._ping()):
                break
        return reply

    async def _ping(self) -> bool:
        """Return whether the registry takes logins.

        One that hides what needs a login behind a 404 challenges only at its root.
        """
        if self.challenge is None and self._ping_at <= self._clock.monotonic():
            reply = await self._transport.send("GET", self._root / "", {})
            self._ping_at = self._clock.monotonic() + SUSPEND_SECONDS
            if reply.status == 401 and not reply.cross_origin and (offered := parse_challenge(reply.challenges)):
                self.challenge = replace(offered, scope="")
        return self.challenge is not None

    async def _send_once(self, request: Request, scopes: tuple[str, ...], login: Login | None) -> Reply:
        send = partial(self._transport.send, request.method, request.url, limit=request.limit)
        headers = {"Accept": request.accept}
        if (challenge := self.challenge) is None:
            return await send(headers)
        if challenge.realm is None:
            ask = partial(send, headers | _basic(login))
            check = partial(self._transport.send, "GET", self._root / "", _basic(login))
            return await self._log_in(login, request, ask, check, for_token=False)
        if isinstance(login, CloudLogin) and not same_origin(challenge.realm, self._root):
            raise ForeignRealm
        if (token := self._token(scopes, login)) is None:
            fetch, now = partial(self._fetch, challenge.realm, challenge.service, login), self._clock.monotonic()
            reply = await self._log_in(login, request, partial(fetch, scopes), partial(fetch, ()), for_token=True)
            if reply.status != 200:
                # The token service's 404 is not the tag's, and its challenge is not the registry's.
                status = reply.status if reply.status == 429 or reply.status >= 500 else 401
                return replace(reply, status=status, challenges="", cross_origin=False)
            token, lifetime = self._read_token(reply)
            self._tokens = {key: kept for key, kept in self._tokens.items() if kept[1] > now}
            self._tokens[scopes, login] = token, now + lifetime * 0.9
        return await send(headers | {"Authorization": f"Bearer {token}"})

    async def _log_in(
        self,
        login: Login | None,
        request: Request,
        ask: Callable[[], Awaitable[Reply]],
        check: Callable[[], Awaitable[Reply]],
        *,
        for_token: bool,
    ) -> Reply:
        """Send the password with `ask`, and record whether it was accepted.

        `check` sends it for no repository, as `docker login` does.
        """
        if login is None:
            return await ask()
        logins = self._logins
        async with logins.trying(login, request.resource):
            reply = await ask()
            offered = parse_challenge(reply.challenges)
            if reply.status >= 500 or (not for_token and offered and offered.realm and not reply.cross_origin):
                return reply
            is_refused = (reply.status != 200) if for_token else (reply.status in (401, 403) and not reply.cross_origin)
            if reply.status == 429 and (for_token or not logins.is_accepted(login)):
                # A locked account gets this too, and must not silence the other logins.
                logins.throttled(login, reply.retry_after)
            elif is_refused:
                # A wrong password and a missing right can look the same.
                if await self._is_wrong(login, reply, check, (401, 403) if for_token else (401,)):
                    logins.wrong(login)
                else:
                    logins.set_aside(login, request.resource, "refused")
            else:
                logins.accepted(login)
                return reply
            logins.check(login, request.resource)  # raises with the time left, if it was throttled
            raise LoginSuspended

    async def _is_wrong(
        self, login: Login, refusal: Reply, check: Callable[[], Awaitable[Reply]], statuses: tuple[int, ...]
    ) -> bool:
        """Whether a refused login has the wrong password, as opposed to a missing right."""
        if self._logins.is_wrong(login) and refusal.status == 401:
            return True
        try:
            return (await check()).status in statuses
        except RegistryError:
            return False  # it is still suspended for this repository

    def _token(self, scopes: tuple[str, ...], login: Login | None) -> str | None:
        token, expiry = self._tokens.get((scopes, login), (None, 0))
        return token if expiry > self._clock.monotonic() else None

    async def _fetch(self, realm: URL, service: str, login: Login | None, scopes: tuple[str, ...]) -> Reply:
        if realm.scheme != "https" and self._root.scheme == "https":
            raise RegistryError("refused", f"the token service of {self._root.host} does not use HTTPS")
        named = {"service": service} if service else {}
        if login and login.is_refresh_token:
            form = named | {"grant_type": "refresh_token", "refresh_token": login.password, "client_id": "tagwake"}
            reply = await self._transport.send(
                "POST", realm, {}, form | ({"scope": " ".join(scopes)} if scopes else {})
            )
            if reply.status not in (404, 405):  # not every token service speaks OAuth
                return reply
        url = realm.update_query(named).extend_query([("scope", scope) for scope in scopes])
        return await self._transport.send("GET", url, _basic(login))

    def _read_token(self, reply: Reply) -> tuple[str, float]:
        try:
            issued = _Token.model_validate_json(reply.body)
        except ValidationError:
            issued = _Token()
        if not (token := issued.token or issued.access_token):
            raise RegistryError("error", f"the token service of {self._root.host_port_subcomponent} sent no token")
        return token, issued.expires_in or 60


def _basic(login: Login | None) -> dict[str, str]:
    if login is None:
        return {}
    return {"Authorization": "Basic " + base64.b64encode(f"{login.username}:{login.password}".encode()).decode()}
