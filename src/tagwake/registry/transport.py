"""HTTP for registries: proxies, private CAs, size limits, and redirects that never carry credentials."""

import socket
from collections.abc import Mapping
from functools import partial
from typing import Any

import aiohttp
from yarl import URL

from tagwake import __version__
from tagwake.errors import BadInput, TagwakeError, quoted
from tagwake.model.base import Value
from tagwake.registry.addresses import is_link_local, is_loopback, is_named, same_origin
from tagwake.registry.errors import RegistryError
from tagwake.registry.settings import RegistrySettings
from tagwake.runtime import tls
from tagwake.runtime.backoff import retry_after
from tagwake.runtime.clock import Clock
from tagwake.runtime.proxies import proxy_for

TIMEOUT_SECONDS = 10
MAX_BODY_BYTES = 16 * 2**20
_MAX_REDIRECTS = 5
_LINK_LOCAL = "is a link-local address, which tagwake never contacts"


class Reply(Value):
    """A registry's whole answer, after any redirects."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    next_page: URL | None
    url: URL  # where it came from
    cross_origin: bool  # a redirect led to another origin, so it was asked without credentials
    challenges: str

    @property
    def retry_after(self) -> float | None:
        return retry_after(self.headers.get("Retry-After"))

    @property
    def is_throttled(self) -> bool:
        return self.status == 429 or (self.status == 503 and bool(self.retry_after))


class _Loopback(OSError):
    """A name has resolved to a loopback address."""


class Transport:
    """Sends one request. Every failure is a RegistryError that holds no secret."""

    def __init__(self, settings: RegistrySettings, clock: Clock) -> None:
        self._clock = clock
        try:
            context = tls.client_context(settings.ca.read_bytes() if settings.ca else None, also_system=True)
        except OSError as error:
            raise TagwakeError(f"cannot load --registry-ca as PEM: {error}") from None
        self._patterns = (*settings.allowed, *settings.insecure)
        # By whether they may reach loopback. A socket knows only its address, and not the name that led to it.
        self._sessions = {
            loopback: aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    ssl=context, limit=0, socket_factory=partial(_checked_socket, loopback=loopback)
                ),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": f"tagwake/{__version__}"},
            )
            for loopback in (False, True)
        }

    async def aclose(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def send(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        form: Mapping[str, str] | None = None,
        limit: int = MAX_BODY_BYTES,
    ) -> Reply:
        host = url.host_port_subcomponent
        try:
            return await self._follow(method, url, dict(headers), form, limit)
        except TimeoutError:
            raise RegistryError("timeout", f"{host} did not answer within {TIMEOUT_SECONDS} s") from None
        except aiohttp.ClientConnectorCertificateError as error:
            cause = tls.reason(error.certificate_error)
            raise RegistryError(
                "error", f"the certificate of {host} is not trusted ({cause}); see --registry-ca"
            ) from None
        except aiohttp.ClientSSLError:
            raise RegistryError("error", f"{host} does not speak TLS; for plain HTTP see --insecure-registry") from None
        except aiohttp.ClientConnectorError as error:
            raise RegistryError("error", f"cannot connect to {host}: {error.strerror}") from None
        except BadInput as error:  # the proxy settings
            raise RegistryError("error", str(error)) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # These messages can quote a URL or a header, and so a secret.
            raise RegistryError("error", f"the request to {host} failed ({type(error).__name__})") from None

    async def _follow(
        self, method: str, url: URL, headers: dict[str, str], form: Mapping[str, str] | None, limit: int
    ) -> Reply:
        cross_origin = False
        for _ in range(_MAX_REDIRECTS + 1):
            async with self._clock.timeout(TIMEOUT_SECONDS), await self._open(method, url, headers, form) as response:
                if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
                    next_page = URL(response.links["next"]["url"]) if "next" in response.links else None
                    challenges = ", ".join(response.headers.getall("WWW-Authenticate", ()))
                    body = await _read(response, limit)
                    return Reply(response.status, response.headers, body, next_page, url, cross_origin, challenges)
                target = url.join(URL(response.headers["Location"]))
            if url.scheme == "https" and target.scheme != "https":
                raise RegistryError("refused", f"{url.host} redirects from HTTPS to {quoted(target.scheme)}")
            if not same_origin(target, url):
                cross_origin = True
                headers, form = {name: text for name, text in headers.items() if name != "Authorization"}, None
            url = target
        raise RegistryError("error", f"{url.host} redirects more than {_MAX_REDIRECTS} times")

    async def _open(
        self, method: str, url: URL, headers: Mapping[str, str], form: Mapping[str, str] | None
    ) -> aiohttp.ClientResponse:
        """Send one request, unless its host is one that a trigger must not reach."""
        named = is_named(url, self._patterns)
        if is_link_local(url.host or ""):
            raise RegistryError("refused", f"{url.host} {_LINK_LOCAL}")
        if not named and is_loopback(url.host or ""):
            raise _loopback_refusal(url)
        proxy = proxy_for(url)  # it is the operator's own, and may well be on loopback
        try:
            session = self._sessions[named or proxy is not None]
            return await session.request(method, url, headers=headers, data=form, allow_redirects=False, proxy=proxy)
        except aiohttp.ClientConnectorError as error:
            if isinstance(error.os_error, _Loopback):
                raise _loopback_refusal(url) from None
            raise


def _loopback_refusal(url: URL) -> RegistryError:
    host = url.host_port_subcomponent
    return RegistryError(
        "refused", f"{host} is on loopback, so a flag must name it: --insecure-registry, or --allow-registry '*,{host}'"
    )


async def _read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > limit:
            raise RegistryError("refused", f"{response.url.host} sent more than {limit} bytes in one answer")
    return bytes(body)


def _checked_socket(address: Any, *, loopback: bool) -> socket.socket:
    family, kind, protocol, _, (host, *_) = address
    if is_link_local(host):
        raise OSError(0, f"{host} {_LINK_LOCAL}")
    if not loopback and is_loopback(host):
        raise _Loopback(0, "it is on loopback")  # the same for each address, or aiohttp would merge the errors
    return socket.socket(family, kind, protocol)
