"""Digests and tag lists. Each registry has its own limit and its own back-off, so a slow one delays no other."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, ValidationError
from yarl import URL

from tagwake.model.access import PullAccess
from tagwake.model.reference import DIGEST, DOCKER_HUB
from tagwake.model.release import ImageEvent
from tagwake.model.site import matches_host
from tagwake.model.source import REGISTRY, SourceKey
from tagwake.registry.auth import Authoriser, TokenRefused
from tagwake.registry.credentials import Credentials, ReadObject
from tagwake.registry.errors import RegistryError
from tagwake.registry.keyring import Login
from tagwake.registry.settings import RegistrySettings
from tagwake.registry.transport import Reply, Transport
from tagwake.runtime.backoff import retry_after
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.runtime.metrics import REGISTRY_REQUESTS

CONCURRENCY = 4
MAX_TAGS = 200_000
MAX_PAGES = 4_000
MAX_LOGINS = 8
_THROTTLE_SECONDS = 60
# Without the index types a registry answers 404, or with the digest of one platform's image.
_MANIFESTS = ", ".join(
    f"application/vnd.{name}+json"
    for name in (
        "oci.image.index.v1",
        "oci.image.manifest.v1",
        "docker.distribution.manifest.list.v2",
        "docker.distribution.manifest.v2",
    )
)


class _TagPage(BaseModel, cache_strings=False):
    tags: list[str] | None


@dataclass
class _Host:
    name: str
    root: URL
    authoriser: Authoriser
    slots: asyncio.Semaphore
    quiet_until: float = 0


class Registries:
    """The client for all registries. Questions name the pull secrets that they may use, which `read` fetches."""

    def __init__(self, settings: RegistrySettings, read: ReadObject | None = None, clock: Clock = SYSTEM_CLOCK) -> None:
        self._settings, self._clock = settings, clock
        self._transport = Transport(settings, clock)
        self._credentials = Credentials(settings, read, clock)
        self._hosts: dict[str, _Host] = {}

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def resolve(self, repository: str, tag: str, access: Iterable[PullAccess], origin: str) -> ImageEvent:
        """Dated from when the question was sent, so that a slow answer cannot undo a later push."""
        name = f"{repository}:{tag}"
        url = self._host(repository).root / repository.partition("/")[2] / "manifests" / tag
        reply, asked = await self._ask("HEAD", url, repository, name, access, _MANIFESTS)
        digest = reply.headers.get("Docker-Content-Digest", "")
        if not DIGEST.fullmatch(digest):
            reply, asked = await self._ask("GET", url, repository, name, access, _MANIFESTS)
            # A login page or a proxy's notice must never be hashed into a digest.
            if b'"schemaVersion"' not in reply.body:
                raise RegistryError("error", f"the answer for {name} is not a manifest")
            digest = f"sha256:{hashlib.sha256(reply.body).hexdigest()}"
        return ImageEvent(SourceKey(REGISTRY, repository, tag), f"{repository}@{digest}", asked, origin)

    async def tag_pages(self, repository: str, access: Iterable[PullAccess]) -> AsyncIterator[list[str]]:
        """A page at a time, so that memory does not grow with the list. Raises if the list is not whole."""
        root = self._host(repository).root
        url, count = (root / repository.partition("/")[2] / "tags/list").with_query(n=1000), 0
        for _ in range(MAX_PAGES):
            reply, _ = await self._ask("GET", url, repository, repository, access, "application/json")
            try:
                tags = _TagPage.model_validate_json(reply.body).tags or []
            except ValidationError:
                raise RegistryError("error", f"the tag list of {repository} is unreadable") from None
            if (count := count + len(tags)) > MAX_TAGS:
                break
            yield tags
            if reply.next_page is None:
                return
            # Only the path and query: a link must not send the credentials elsewhere, and proxies often get it wrong.
            url = root.with_path(reply.next_page.raw_path, encoded=True).with_query(reply.next_page.query)
        raise RegistryError("refused", f"{repository} has more than {MAX_TAGS} tags or {MAX_PAGES} pages of them")

    def _host(self, repository: str) -> _Host:
        name = repository.partition("/")[0]
        if name not in self._hosts:
            if not matches_host(name, self._settings.allowed):
                raise RegistryError("refused", f"{name} is not among the registries of --allow-registry")
            insecure = matches_host(name, self._settings.insecure)
            try:
                address = "registry-1.docker.io" if name == DOCKER_HUB else name
                root = URL(f"{'http' if insecure else 'https'}://{address}/v2")
            except ValueError:
                raise RegistryError("refused", f"{name} is not a valid host and port") from None
            authoriser = Authoriser(name, self._transport, insecure, self._clock)
            self._hosts[name] = _Host(name, root, authoriser, asyncio.Semaphore(CONCURRENCY))
        return self._hosts[name]

    async def _ask(
        self, method: str, url: URL, repository: str, what: str, access: Iterable[PullAccess], accept: str
    ) -> tuple[Reply, datetime]:
        host, faults = self._host(repository), list[str]()
        try:
            async for login in self._logins(repository, access, faults):
                async with host.slots:
                    if self._clock.monotonic() < host.quiet_until:
                        raise _throttled(host)
                    asked = self._clock.now()
                    reply = await self._send(host, method, url, repository.partition("/")[2], login, accept)
                if reply.status not in (401, 403):
                    break
            _check(reply, host, what, faults, self._clock.monotonic())
        except RegistryError as error:
            REGISTRY_REQUESTS.labels(error.cause).inc()
            raise
        REGISTRY_REQUESTS.labels("ok").inc()
        return reply, asked

    async def _logins(
        self, repository: str, access: Iterable[PullAccess], faults: list[str]
    ) -> AsyncIterator[Login | None]:
        tried: set[Login] = set()
        async for login in self._credentials.logins(repository, access, faults):
            if login not in tried and len(tried) < MAX_LOGINS:
                tried.add(login)
                yield login
        yield None

    async def _send(self, host: _Host, method: str, url: URL, path: str, login: Login | None, accept: str) -> Reply:
        try:
            for _ in range(2):
                headers = await host.authoriser.headers(path, login)
                reply = await self._transport.send(method, url, headers | {"Accept": accept})
                # A challenge from wherever a redirect led is not the registry's, and gets no credentials.
                if reply.status != 401 or reply.redirected:
                    break
                host.authoriser.rejected(path, login, reply.headers.get("WWW-Authenticate", ""))
        except TokenRefused as refusal:
            status = refusal.status if refusal.status == 429 or refusal.status >= 500 else 401
            return Reply(status, {"Retry-After": refusal.retry_after or ""}, b"", None, redirected=False)
        return reply


def _check(reply: Reply, host: _Host, what: str, faults: list[str], now: float) -> None:
    wait = retry_after(reply.headers.get("Retry-After"))
    if reply.status == 429 or (reply.status == 503 and wait):
        host.quiet_until = now + (_THROTTLE_SECONDS if wait is None else wait)
        raise _throttled(host)
    if reply.status in (401, 403):
        advice = faults[0] if faults else "give tagwake a login with --docker-config or --pull-secrets"
        raise RegistryError("unauthorized", f"{host.name} answered {reply.status} for {what}; {advice}")
    if reply.status == 404:
        raise RegistryError("missing", f"{host.name} answered 404: it has no {what}")
    if reply.status != 200:
        raise RegistryError("error", f"{host.name} answered {reply.status} for {what}")


def _throttled(host: _Host) -> RegistryError:
    return RegistryError("throttled", f"{host.name} is throttling (429 or Retry-After); tagwake waits as it asks")
