"""Calls to the API server, with a timeout on each and an error that says what to fix."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Self
from urllib.parse import urlencode

import aiohttp
import msgspec
from pydantic import BaseModel, ValidationError
from yarl import URL

from tagwake import __version__
from tagwake.errors import BadInput, TagwakeError, Unavailable
from tagwake.kube.kubeconfig import Target, find_target
from tagwake.kube.route import Route
from tagwake.model.names import REACTOR_MANAGER
from tagwake.model.workload import Json
from tagwake.runtime import tls
from tagwake.runtime.backoff import retry_after
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock

if TYPE_CHECKING:
    from tagwake.kube.credentials import Credential

DRY_RUN = {"dryRun": "All"}  # the server checks the write, with its webhooks, and stores nothing
CALL_TIMEOUT = aiohttp.ClientTimeout(total=15)
_HEADERS = {"User-Agent": f"tagwake/{__version__}", "Content-Type": "application/json"}
_BRIEF_ANSWER = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"}
_PATCH_HEADERS = {"Content-Type": "application/json-patch+json", **_BRIEF_ANSWER}
_GO_ESCAPES = [(each.encode(), f"\\u{ord(each):04x}".encode()) for each in "<>&\u2028\u2029"]
_NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError, OSError)
_ADVICE = {401: "; renew the credentials in the kubeconfig", 403: "; if that is RBAC, grant it (see docs/install.md)"}


class _Status(BaseModel):
    message: str = ""


class ApiError(TagwakeError):
    """The API server answered with an error. `wait` is its Retry-After, in seconds.

    `is_from_webhook` says that an admission webhook refused or failed. `is_server_limit` says that it is a 429 from the
    API server's own limits, which are not one namespace's.
    """

    def __init__(
        self,
        status: int,
        message: str,
        wait: float | None = None,
        *,
        is_from_webhook: bool = False,
        is_server_limit: bool = False,
    ) -> None:
        super().__init__(f"the API server answered {status}: {message}{_ADVICE.get(status, '')}")
        self.status = status
        self.wait = wait
        self.is_from_webhook = is_from_webhook
        self.is_server_limit = is_server_limit


def status_of(error: Exception) -> int | None:
    """Return the status that the API server answered with, or None for a failure that had no answer."""
    return error.status if isinstance(error, ApiError) else None


def wait_of(error: Exception) -> float | None:
    """Return the API server's Retry-After in seconds, or None if it sent none."""
    return error.wait if isinstance(error, ApiError) else None


class Cluster:
    """A connection to one API server, as one user. In a pod with no kubeconfig, `context` is None."""

    def __init__(self, target: Target, clock: Clock) -> None:
        # Only now, since kubernetes-asyncio takes 0.2 s to load and many commands need no cluster.
        from tagwake.kube.credentials import Credentials, impersonation

        self.context, self.namespace = target.context, target.namespace
        self.route = Route.to(target.server)
        self._server_name = (self.route.secure and target.server.tls_server_name) or None
        self._impersonation = impersonation(target.user)
        self._credentials = Credentials(target.user, self.route, clock)

    @classmethod
    @contextlib.asynccontextmanager
    async def connect(
        cls, kubeconfig: str | None = None, context: str | None = None, clock: Clock = SYSTEM_CLOCK
    ) -> AsyncIterator[Self]:
        """Log in as kubectl would, and check that the API server answers."""
        target = find_target(kubeconfig, context)
        async with contextlib.AsyncExitStack() as stack:
            try:
                cluster = cls(target, clock)
                stack.push_async_callback(cluster._credentials.close)
                await cluster._credentials.start()
            except (BadInput, Unavailable) as error:
                raise TagwakeError(f"cannot use {target}: {error}") from None
            await cluster.call("GET", "/api")
            yield cluster

    @contextlib.asynccontextmanager
    async def stream(
        self, method: str, path: str, query: Mapping[str, str], timeout: aiohttp.ClientTimeout
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with await self._answer(method, path, query, None, None, timeout) as response:
                yield response
        except _NETWORK_ERRORS as error:
            raise self._unreachable(error) from None

    async def call(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        timeout: aiohttp.ClientTimeout = CALL_TIMEOUT,
    ) -> bytes:
        """Send a request, and return the answer's body. Raises ApiError, or Unavailable if there is no answer."""
        try:
            response = await self._answer(method, path, query, body, headers, timeout)
            return await response.read()  # which also gives the connection back
        except _NETWORK_ERRORS as error:
            raise self._unreachable(error) from None

    async def find(self, path: str, timeout: aiohttp.ClientTimeout = CALL_TIMEOUT) -> bytes | None:
        """Return the body of a GET, or None after a 404."""
        try:
            return await self.call("GET", path, timeout=timeout)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def create(self, path: str, thing: Json, *, dry_run: bool = False) -> bytes:
        """Create an object, and return its metadata."""
        query = {"fieldValidation": "Ignore"}
        return await self.call("POST", path, query | DRY_RUN if dry_run else query, thing, _BRIEF_ANSWER)

    async def merge(self, path: str, changes: Json) -> None:
        await self.call("PATCH", path, None, changes, {"Content-Type": "application/merge-patch+json", **_BRIEF_ANSWER})

    async def patch(
        self, path: str, operations: list[Json], manager: str = REACTOR_MANAGER, *, dry_run: bool = False
    ) -> bytes:
        """Send a JSON patch, and return the object's metadata."""
        # The paths come from the object itself, so the server's second, strict decoding would find nothing.
        query = {"fieldManager": manager, "fieldValidation": "Ignore"}
        return await self.call("PATCH", path, query | DRY_RUN if dry_run else query, operations, _PATCH_HEADERS)

    async def _answer(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        body: object,
        headers: Mapping[str, str] | None,
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        """Send a request, and return a successful response with its body unread. A 401 renews the credential once."""
        url = URL(f"{self.route.base}{path}?{_encoded(*query.items()) if query else ''}", encoded=True)
        data = None if body is None else aiohttp.BytesPayload(as_go_writes_it(body))
        sent = [*{**_HEADERS, **(headers or {})}.items(), *self._impersonation]

        def send(credential: "Credential") -> Awaitable[aiohttp.ClientResponse]:
            return credential.session.request(
                method,
                url,
                data=data,
                headers=[*sent, ("Authorization", credential.authorization)] if credential.authorization else sent,
                timeout=timeout,
                proxy=self.route.proxy,
                server_hostname=self._server_name,
                allow_redirects=False,
            )

        credential = await self._credentials.current()
        response = await send(credential)
        if response.status == 401:  # nothing was done, so even a write can be sent again
            refusal = _failure(response, await response.read())
            if (renewed := await self._credentials.replace(credential)) == credential:
                raise refusal
            response = await send(renewed)
        if response.status >= 300:
            raise _failure(response, await response.read())
        return response

    def _unreachable(self, error: Exception) -> Unavailable:
        proxy = self.route.proxy
        through = f" through the proxy {proxy.host_port_subcomponent}" if proxy else ""
        return Unavailable(f"cannot reach the API server at {self.route.base}{through}: {_cause(error)}")


@lru_cache(maxsize=16)  # every patch has the same
def _encoded(*query: tuple[str, str]) -> str:
    return urlencode(query)


def as_go_writes_it(body: object) -> bytes:
    """Return JSON with Go's escaping.

    The API server's `test` compares strings as encoded bytes, so `>=1.4` only equals itself in that form.
    """
    encoded = msgspec.json.encode(body)
    for plain, escaped in _GO_ESCAPES:
        encoded = encoded.replace(plain, escaped)
    return encoded


def _failure(response: aiohttp.ClientResponse, body: bytes) -> ApiError:
    try:
        message = _Status.model_validate_json(body).message
    except ValidationError:
        message = response.reason or ""
    message = " ".join(message.split())[:500]
    return ApiError(
        response.status,
        message,
        retry_after(response.headers.get("Retry-After")),
        # The API server passes on a webhook's status and Retry-After, and puts its own words before the message.
        is_from_webhook='admission webhook "' in message or 'failed calling webhook "' in message,
        # Priority and fairness, and max-in-flight, answer in plain text, for which the status's name stands in.
        is_server_limit=response.status == 429 and message.lower().startswith("too many requests"),
    )


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = tls.reason(error.certificate_error)
        return f"its certificate is not trusted ({reason}); check certificate-authority and tls-server-name"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"  # its own text has the proxy's address, password and all
    return " ".join(str(error).split()) or "it did not answer in time"
