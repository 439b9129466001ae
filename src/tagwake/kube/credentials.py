"""Gives each request to the API server its credential, and renews that.

Nothing runs in the background. The first request that finds the credential expired, or that the server refused, renews
it under a lock, and the others wait for that. A plugin's credential lasts until its expiry; files are read again each
minute. A new certificate gets a new session, and so new connections.
"""

import asyncio
import contextlib
import math
from dataclasses import dataclass, field
from urllib.parse import quote

import aiohttp

from tagwake.errors import BadInput, Unavailable, quoted
from tagwake.kube import login
from tagwake.kube.kubeconfig import User, read_file
from tagwake.kube.oidc import OidcTokens
from tagwake.kube.plugin import is_interactive, run_plugin
from tagwake.kube.route import Route
from tagwake.runtime.clock import Clock

_FILE_SECONDS = 60
_PLUGIN_SECONDS = 30
_DRAIN_SECONDS = 3600  # longer than any watch that a replaced session still carries


@dataclass(frozen=True)
class Credential:
    """A request's Authorization header and session. `expires` is in Unix time, which goes on while a laptop sleeps."""

    authorization: str = field(repr=False)
    session: aiohttp.ClientSession
    expires: float = field(compare=False)


class Credentials:
    """Gives each request its credential. Call `start` first, and `close` last."""

    _current: Credential

    def __init__(self, user: User, route: Route, clock: Clock) -> None:
        _check(user)
        # kubectl sends no credentials over plain HTTP.
        self._user = user if route.secure else User.model_validate({})
        self._route, self._clock = route, clock
        self._lock = asyncio.Lock()
        self._certificate: tuple[bytes, bytes] | None = None
        self._sessions: list[tuple[float, aiohttp.ClientSession]] = []  # with when each was opened; the last is in use
        has_own = user.token or user.token_file or user.username or _has_certificate(user)
        self._plugin = None if has_own else self._user.exec
        provider = None if user.token or user.token_file or user.username else self._user.auth_provider
        self._oidc = OidcTokens(provider.config) if provider else None

    async def start(self) -> None:
        """Get the first credential. There is no time limit, since someone may be logging in with a browser."""
        self._current = await self._issued() or await self._read(self._user)

    async def close(self) -> None:
        for _, session in self._sessions:
            await session.close()

    async def current(self) -> Credential:
        held = self._current
        return held if self._now() < held.expires else await self.replace(held)

    async def replace(self, stale: Credential) -> Credential:
        """Renew a credential, and return the new one. It equals `stale` if there is nothing newer."""
        try:
            # The limit covers the wait for the lock, so that calls do not queue up behind a plugin that hangs.
            prompts = self._plugin and is_interactive(self._plugin)
            async with contextlib.nullcontext() if prompts else self._clock.timeout(_PLUGIN_SECONDS), self._lock:
                if self._current is stale:
                    self._current = await self._issued() or await self._reread()
                return self._current
        except TimeoutError:
            cause = f"the exec plugin did not finish within {_PLUGIN_SECONDS} s"
        except (BadInput, Unavailable) as error:
            cause = str(error)
        raise Unavailable(f"cannot renew the cluster credentials: {cause}")

    async def _issued(self) -> Credential | None:
        """Return a credential from the OIDC issuer or the exec plugin, or None for a user who has neither."""
        if self._oidc:
            token, expires = await self._oidc.current(self._now())
            return await self._read(self._user.model_copy(update={"token": token}), max(expires, self._now() + 1))
        if not self._plugin:
            return None
        issued = await run_plugin(self._plugin, self._route, self._clock)
        fields = {
            "token": issued.token or "",
            "client_certificate_data": (issued.certificate or "").encode(),
            "client_key_data": (issued.key or "").encode(),
        }
        user = User.model_validate({}).model_copy(update=fields)
        return await self._read(user, issued.expires.timestamp() if issued.expires else math.inf)

    async def _reread(self) -> Credential:
        # `token` stands in for an unreadable tokenFile only at the start. Later, that would change the user.
        user = self._user.model_copy(update={"token": ""}) if self._user.token_file else self._user
        try:
            return await self._read(user)
        except BadInput:
            # A file may be missing or half written while it is replaced. The server judges what we still hold.
            return Credential(self._current.authorization, self._current.session, self._now() + _FILE_SECONDS)

    async def _read(self, user: User, expires: float | None = None) -> Credential:
        certificate = _certificate(user)
        authorization = await login.authorization(user)
        if certificate != self._certificate:
            await self._open_session(certificate)
        return Credential(authorization, self._sessions[-1][1], expires or self._now() + _FILE_SECONDS)

    async def _open_session(self, certificate: tuple[bytes, bytes]) -> None:
        """Open a session for a new certificate, and close those that were replaced long enough ago."""
        self._sessions.append((self._now(), await login.open_session(self._route, *certificate)))
        self._certificate = certificate
        while len(self._sessions) > 2 and self._sessions[1][0] + _DRAIN_SECONDS < self._now():
            await self._sessions.pop(0)[1].close()

    def _now(self) -> float:
        return self._clock.now().timestamp()


def impersonation(user: User) -> list[tuple[str, str]]:
    """Return the headers for `as` and its companions. A name may repeat."""
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if not user.as_user:
        if headers:
            raise BadInput("its user has as-uid, as-groups or as-user-extra without as; add the user to act as")
        return []
    headers.append(("Impersonate-User", user.as_user))
    # A server trims a blank name to nothing, and would then act with the user's own rights.
    if not user.as_user.strip() or not all(value.isprintable() for _, value in headers):
        raise BadInput("its user's as is blank, or an as field holds a control character; correct it")
    return headers


def _has_certificate(user: User) -> bool:
    return bool(user.client_certificate or user.client_certificate_data)


def _check(user: User) -> None:
    rivals = {
        "client-certificate and client-certificate-data": (user.client_certificate, user.client_certificate_data),
        "client-key and client-key-data": (user.client_key, user.client_key_data),
        "a token and a username": (user.token or user.token_file, user.username),
        "exec and auth-provider": (user.exec, user.auth_provider),
    }
    for names, values in rivals.items():
        if all(values):
            raise BadInput(f"its user has both {names}; remove one")
    if _has_certificate(user) and not (user.client_key or user.client_key_data):
        raise BadInput("its user has a client certificate without a key; add client-key")
    if user.auth_provider and user.auth_provider.name != "oidc":
        name = quoted(user.auth_provider.name)
        raise BadInput(f"its user has the auth-provider {name}, which tagwake cannot use; change to an exec plugin")


def _certificate(user: User) -> tuple[bytes, bytes]:
    """Return the client certificate and its key as they are now. Both are empty for a user who has none."""
    certificate, key = user.client_certificate_data, user.client_key_data
    if user.client_certificate:
        certificate = read_file(user.client_certificate, "client-certificate")
        if not certificate:
            raise BadInput(f"the client-certificate {quoted(user.client_certificate)} is empty")
    if certificate and user.client_key:
        key = read_file(user.client_key, "client-key")
    return certificate, key
