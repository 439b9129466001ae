"""Calls to the API server, with a timeout on each and an error that says what to fix."""

import contextlib
import os
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp
import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from yarl import URL

from tagwake import __version__
from tagwake.errors import BadInput, TagwakeError, Unavailable, quoted
from tagwake.kube.library import client, config
from tagwake.model.workload import Json
from tagwake.runtime.backoff import retry_after
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.runtime.proxies import proxy_for

FIELD_MANAGER = "tagwake"
CALL_TIMEOUT = aiohttp.ClientTimeout(total=15)
_CREDENTIAL_SECONDS = 60
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_HEADERS = {"User-Agent": f"tagwake/{__version__}", "Content-Type": "application/json"}
_PATCH_HEADERS = {
    "Content-Type": "application/json-patch+json",
    "Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
}
_GO_ESCAPES = [(each.encode(), f"\\u{ord(each):04x}".encode()) for each in "<>&\u2028\u2029"]
_ADVICE = {401: "; renew the credentials in the kubeconfig", 403: "; if that is RBAC, grant it (see docs/install.md)"}


class _Status(BaseModel):
    message: str = ""


class ApiError(TagwakeError):
    """The API server answered with an error. `wait` is its Retry-After, in seconds."""

    def __init__(self, status: int, message: str, wait: float | None = None) -> None:
        super().__init__(f"the API server answered {status}: {message}{_ADVICE.get(status, '')}")
        self.status = status
        self.wait = wait


class Cluster:
    """A connection to one API server, as one user. `namespace` is that of its context or its pod."""

    def __init__(self, configuration: Any, namespace: str) -> None:
        self.namespace = namespace
        self._configuration = configuration
        configuration.trust_env = False
        self._proxy = configuration.proxy or proxy_for(URL(configuration.host))
        # The library's session, without its call_api, which cannot send a body that is already encoded.
        self._rest = client.rest.RESTClientObject(configuration)

    @classmethod
    @contextlib.asynccontextmanager
    async def connect(
        cls, kubeconfig: str | None = None, context: str | None = None, clock: Clock = SYSTEM_CLOCK
    ) -> AsyncIterator[Self]:
        async with contextlib.aclosing(await cls._load(kubeconfig, context, clock)) as cluster:
            await cluster.call("GET", "/api")
            yield cluster

    @classmethod
    async def _load(cls, kubeconfig: str | None, context: str | None, clock: Clock) -> Self:
        configuration = client.Configuration()
        configuration.connection_pool_maxsize = 0  # no limit: each watch holds a connection, and none may starve
        files = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        in_file = any(Path(file).expanduser().is_file() for file in files.split(os.pathsep))
        if not in_file and (kubeconfig or "KUBERNETES_SERVICE_HOST" not in os.environ):
            raise BadInput(f"there is no kubeconfig at {quoted(files)}; set --kubeconfig or KUBECONFIG")
        try:
            if not in_file:
                config.load_incluster_config(configuration)
                return cls(configuration, _POD_NAMESPACE.read_text().strip())
            loader = await config.load_kube_config(files, context, configuration, persist_config=False)
            configuration.refresh_api_key_hook = _Renewal(loader, clock)
            return cls(configuration, loader.current_context["context"].get("namespace") or "default")
        except (config.ConfigException, OSError) as error:
            raise TagwakeError(f"cannot use the kubeconfig {quoted(files)}: {error}") from None
        except (yaml.YAMLError, TypeError, KeyError, AttributeError, ValueError):
            # The parser's own message would quote the file, and so its secrets.
            raise TagwakeError(
                f"{quoted(files)} is not a valid kubeconfig; check it with kubectl config view"
            ) from None

    async def aclose(self) -> None:
        await self._rest.close()

    @contextlib.asynccontextmanager
    async def stream(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        timeout: aiohttp.ClientTimeout = CALL_TIMEOUT,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            sent = {**_HEADERS, **(headers or {})}
            if token := await self._configuration.get_api_key_with_prefix("BearerToken"):
                sent["Authorization"] = token.strip()
            async with self._rest.pool_manager.request(
                method,
                URL(f"{self._configuration.host}{path}?{urlencode(query or {})}", encoded=True),
                data=None if body is None else as_go_writes_it(body),
                headers=sent,
                timeout=timeout,
                proxy=self._proxy,
                server_hostname=self._rest.server_hostname,
                allow_redirects=False,
            ) as response:
                if response.status >= 300:
                    raise _failure(response, await response.read())
                yield response
        except (aiohttp.ClientError, TimeoutError, OSError) as error:
            cause = str(error) or "it did not answer in time"
            raise Unavailable(f"cannot reach the API server at {self._configuration.host}: {cause}") from None

    async def call(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        timeout: aiohttp.ClientTimeout = CALL_TIMEOUT,
    ) -> bytes:
        async with self.stream(method, path, query, body, headers, timeout) as response:
            return await response.read()

    async def find(self, path: str, timeout: aiohttp.ClientTimeout = CALL_TIMEOUT) -> bytes | None:
        try:
            return await self.call("GET", path, timeout=timeout)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def patch(self, path: str, operations: list[Json], manager: str = FIELD_MANAGER) -> None:
        # The paths come from the object itself, so the server's second, strict decoding would find nothing.
        await self.call(
            "PATCH", path, {"fieldManager": manager, "fieldValidation": "Ignore"}, operations, _PATCH_HEADERS
        )


def as_go_writes_it(body: object) -> bytes:
    """The API server's `test` compares strings as encoded bytes, so `>=1.4` only equals itself in Go's escaping."""
    encoded = to_json(body)
    for plain, escaped in _GO_ESCAPES:
        encoded = encoded.replace(plain, escaped)
    return encoded


def _failure(response: aiohttp.ClientResponse, body: bytes) -> ApiError:
    try:
        message = _Status.model_validate_json(body).message
    except ValidationError:
        message = response.reason or ""
    return ApiError(response.status, " ".join(message.split())[:500], retry_after(response.headers.get("Retry-After")))


class _Renewal:
    """Reruns an exec plugin, or rereads a token file, on use. The library's own task dies on its first error."""

    def __init__(self, loader: Any, clock: Clock) -> None:
        self._loader, self._clock = loader, clock
        self._due = self._clock.monotonic() + _CREDENTIAL_SECONDS

    async def __call__(self, configuration: Any) -> None:
        if self._clock.monotonic() < self._due:
            return
        self._due = self._clock.monotonic() + _CREDENTIAL_SECONDS
        try:
            async with self._clock.timeout(30):
                await self._loader.load_and_set(configuration)
        except config.ConfigException as error:
            raise Unavailable(f"cannot renew the cluster credentials: {error}") from None
