"""Calls to a forge's API."""

from collections.abc import Mapping
from typing import Any, TypeVar

import aiohttp
from pydantic import TypeAdapter, ValidationError
from yarl import URL

from tagwake import __version__
from tagwake.errors import Unavailable, causes, quoted
from tagwake.runtime import tls
from tagwake.runtime.proxies import proxy_unless_loopback
from tagwake_committer.config import Repository, parse_url

T = TypeVar("T")
_API_PATHS = {"github": "/api/v3", "gitlab": "/api/v4", "gitea": "/api/v1"}


def api_of(repository: Repository) -> URL:
    if repository.api:
        return URL(repository.api.rstrip("/"))
    url = parse_url(repository.url)
    if url.host == "github.com":
        return URL("https://api.github.com")
    origin = URL.build(scheme="https", host=url.host or "") if url.scheme == "ssh" else url.origin()
    return origin.with_path(_API_PATHS[repository.forge or "github"])


class ForgeApi:
    """One forge's API. It follows no redirect, which would take the token elsewhere."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._session: aiohttp.ClientSession | None = None

    async def call(
        self, method: str, path: str, headers: Mapping[str, str], model: type[T], *, body: Any = None, **query: object
    ) -> T:
        """Send a request to an encoded path, and read its answer. Raises Unavailable for any failure."""
        base = api_of(self._repository)
        url = URL(f"{base}{path}", encoded=True).with_query({name: str(value) for name, value in query.items()})
        try:
            async with self._opened().request(
                method, url, json=body, headers=headers, proxy=proxy_unless_loopback(url), allow_redirects=False
            ) as response:
                answer = await response.read()
        except (aiohttp.ClientError, TimeoutError, OSError) as error:  # its own text may have a proxy's password
            raise Unavailable(f"cannot reach {base} ({type(error).__name__})") from None
        if response.status >= 300:
            words = " ".join(answer[:300].decode(errors="replace").split())
            for secret in headers.values():
                words = words.replace(secret.rpartition(" ")[2], "...")
            raise Unavailable(f"{base} answered {response.status} to {method} {path}: {quoted(words, 300)}")
        try:
            return TypeAdapter(model).validate_json(answer)
        except ValidationError as error:
            raise Unavailable(f"cannot read the answer of {base} to {method} {path}: {causes(error)}") from None

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    def _opened(self) -> aiohttp.ClientSession:
        if self._session is None:
            ca = self._repository.ca
            trust = tls.client_context(ca.read_bytes() if ca else None, also_system=True)
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=trust),
                timeout=aiohttp.ClientTimeout(20),
                headers={"User-Agent": f"tagwake/{__version__}"},
            )
        return self._session
