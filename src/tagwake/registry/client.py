"""Fetches digests, tag lists and documents. Each registry has its own queue and pace, so a slow one delays no other."""

import contextlib
import copy
import hashlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple, Self

from yarl import URL

from tagwake.model.config import matches_host
from tagwake.model.reference import DIGEST, DOCKER_HUB, split_repository
from tagwake.model.release import LOOKUP_ORIGIN, ImageEvent
from tagwake.model.source import REGISTRY, SourceKey
from tagwake.model.workload import PullAccess
from tagwake.registry.auth import Request
from tagwake.registry.clouds.logins import CloudLogins
from tagwake.registry.credentials import Credentials, ReadObject
from tagwake.registry.errors import RegistryError
from tagwake.registry.host import Host, Patience, StillWaiting
from tagwake.registry.keyring import Login
from tagwake.registry.mirrors import at_mirror
from tagwake.registry.paging import pages
from tagwake.registry.scheduler import Priority
from tagwake.registry.settings import RegistrySettings
from tagwake.registry.transport import Reply, Transport
from tagwake.registry.ttl_cache import TtlCache
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.runtime.metrics import REGISTRY_REQUESTS

MAX_TAGS = 200_000
MAX_PAGES = 4_000
MAX_LOGINS = 8
PATIENCE_SECONDS = 15
MISSING_SECONDS = 300
_NO_HEAD_SECONDS = 3600
_HUB_HOSTS = ("registry-1.docker.io", "registry.hub.docker.com")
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

_Ask = Callable[[str], Awaitable[tuple[Reply, datetime]]]  # by the method


class _Place(NamedTuple):
    """Where a repository is asked about: at its own registry, or at a mirror. Only that place's logins go there."""

    host: Host
    path: str
    repository: str
    origin: str | None  # the host that a mirror stands for

    def with_origin(self, url: URL) -> URL:
        """Name the origin as containerd does, for a mirror of several registries (its docs/hosts.md)."""
        return url.extend_query(ns=self.origin) if self.origin and "ns" not in url.query else url


class Registries:
    """The client for all registries. Each call names the pull secrets that it may use, which `read` fetches."""

    def __init__(self, settings: RegistrySettings, read: ReadObject | None = None, clock: Clock = SYSTEM_CLOCK) -> None:
        self.settings, self._clock = settings, clock
        self._transport = Transport(settings, clock)
        self._credentials = Credentials(settings, read, clock)
        self._clouds = CloudLogins(settings, self._transport, clock)
        self._patience = Patience(PATIENCE_SECONDS)
        self._hosts: dict[str, Host] = {}
        self._no_head = TtlCache[bool](_NO_HEAD_SECONDS, clock)  # repositories where only GET finds a tag
        self._missing = TtlCache[bool](MISSING_SECONDS, clock)  # tags that GET did not find either

    def with_patience(
        self, seconds: float, still_waiting: StillWaiting | None = None, priority: Priority | None = None
    ) -> Self:
        """Return a view of this client, with the same queues, whose requests may be throttled for that many seconds.

        After that a request raises or, if `still_waiting` is given, calls it and waits on.
        """
        view = copy.copy(self)
        view._patience = Patience(seconds, still_waiting, priority)
        return view

    async def aclose(self) -> None:
        for host in self._hosts.values():
            host.scheduler.close()
        self._clouds.close()
        await self._transport.aclose()

    async def resolve(self, repository: str, tag: str, access: Iterable[PullAccess], origin: str) -> ImageEvent:
        """Return an event with a tag's digest.

        It is dated from when the request was sent, so that a slow answer cannot undo a later push.
        """
        place = self._locate(repository)
        host, path, name = place.host, place.path, f"{place.repository}:{tag}"
        logins, position = partial(self._logins, place.repository, list(access)), host.position(place.repository, name)

        async def ask(method: str) -> tuple[Reply, datetime]:
            request = Request(
                method, place.with_origin(host.root / path / "manifests" / tag), _MANIFESTS, path, f"{path}/manifests"
            )
            return await host.ask(request, name, logins, position, self._patience)

        with _counted(place, name):
            digest, asked = await self._head(host, place.repository, name, ask) or await self._get(name, ask)
        return ImageEvent(SourceKey(REGISTRY, repository, tag), f"{repository}@{digest}", asked, origin)

    async def tag_pages(self, repository: str, access: Iterable[PullAccess]) -> AsyncGenerator[list[str], None]:
        """Yield a repository's tags a page at a time, so that memory does not grow with the list.

        Raises if the list is not whole.
        """
        place = self._locate(repository)
        host, path, repository = place.host, place.path, place.repository
        logins, position = partial(self._logins, repository, list(access)), host.position(repository, repository)

        async def get(url: URL) -> Reply:
            request = Request("GET", place.with_origin(url), "application/json", path, f"{path}/tags")
            return (await host.ask(request, repository, logins, position, self._patience))[0]

        page_count = tag_count = 0
        with _counted(place, repository):
            async for tags in pages(repository, host.root / path / "tags/list", get):
                page_count, tag_count = page_count + 1, tag_count + len(tags)
                if tag_count > MAX_TAGS or page_count > MAX_PAGES:
                    too_many = f"more than {MAX_TAGS} tags or {MAX_PAGES} pages of them"
                    raise RegistryError("refused", f"{repository} has {too_many}")
                yield tags

    async def pull_logins(self, repository: str, access: PullAccess, faults: list[str]) -> frozenset[Login]:
        """Return the logins that one pod's pull secrets hold for a repository. No registry is asked."""
        asked = at_mirror(repository, self.settings.mirrors)
        return frozenset([login async for login in self._credentials.pull_logins(asked, [access], faults)])

    async def check_access(self, source: SourceKey, access: Iterable[PullAccess]) -> None:
        """Raise unless a tag, or a repository's tag list, can be read with this access."""
        if source.tag:
            await self.resolve(source.repository, source.tag, access, LOOKUP_ORIGIN)
        else:
            async with contextlib.aclosing(self.tag_pages(source.repository, access)) as listed:
                await anext(listed, None)

    async def fetch(
        self,
        method: str,
        repository: str,
        document: str,
        query: str,
        access: Iterable[PullAccess],
        limit: int,
        purpose: str = "signatures",
    ) -> Reply | None:
        """Return a document about signatures or builds, such as blobs/DIGEST, or None if it is missing.

        It may have at most `limit` bytes.
        """
        place = self._locate(repository)
        host, path, what = place.host, place.path, f"{purpose} of {place.repository}"
        url = place.with_origin(URL(f"{host.root / path / document}?{query}", encoded=True))
        # Kept apart from the repository's tags, so that a refusal or a hang here costs its polls nothing.
        resource, position = f"{path}/{purpose}/{document.partition('/')[0]}", host.position(what, what)
        request = Request(method, url, _MANIFESTS, path, resource, limit)
        logins = partial(self._logins, place.repository, list(access))
        with _counted(place, what):
            try:
                return (await host.ask(request, what, logins, position, self._patience))[0]
            except RegistryError as error:
                if error.cause != "missing":
                    raise
        return None

    async def _head(self, host: Host, repository: str, name: str, ask: _Ask) -> tuple[str, datetime] | None:
        """Return a tag's digest and when it was asked for, or None if finding it takes a GET."""
        if self._no_head.get(repository, False):
            return None
        try:
            reply, asked = await ask("HEAD")
        except RegistryError as error:
            # Nexus can answer 404 to HEAD alone. Docker Hub does not, and counts each GET as a pull.
            believed = host.root.host in _HUB_HOSTS or self._missing.get(name, False)
            if error.status not in (404, 405, 501) or (error.status == 404 and believed):
                raise
            found = await self._get(name, ask)
            self._no_head.put(repository, True)
            return found
        digest = reply.headers.get("Docker-Content-Digest", "")
        return (digest, asked) if DIGEST.fullmatch(digest) else None

    async def _get(self, name: str, ask: _Ask) -> tuple[str, datetime]:
        try:
            reply, asked = await ask("GET")
        except RegistryError as error:
            if error.cause == "missing":
                self._missing.put(name, True)
            raise
        # A login page or a proxy's notice must never be hashed into a digest.
        if b'"schemaVersion"' not in reply.body:
            raise RegistryError("error", f"the answer for {name} is not a manifest")
        return f"sha256:{hashlib.sha256(reply.body).hexdigest()}", asked

    def _locate(self, repository: str) -> _Place:
        """Return where to ask about a repository. Raises if the registry that it names may not be followed."""
        origin, asked = split_repository(repository)[0], at_mirror(repository, self.settings.mirrors)
        if not matches_host(origin, self.settings.allowed):
            raise RegistryError("refused", f"{origin} is not among the registries of --allow-registry")
        name, path = split_repository(asked)
        if name not in self._hosts:
            insecure = matches_host(name, self.settings.insecure)
            try:
                address = "registry-1.docker.io" if name == DOCKER_HUB else name
                root = URL(f"{'http' if insecure else 'https'}://{address}/v2")
            except ValueError:
                raise RegistryError("refused", f"{name} is not a valid host and port") from None
            self._hosts[name] = Host(name, root, self._transport, self._clock)
        return _Place(self._hosts[name], path, asked, None if name == origin else origin)

    async def _logins(
        self, repository: str, access: Iterable[PullAccess], faults: list[str]
    ) -> AsyncIterator[Login | None]:
        """Yield the logins to try for a repository, and last None for an anonymous request."""
        tried: set[Login] = set()
        async for login in self._credentials.logins(repository, access, faults):
            if login not in tried and len(tried) < MAX_LOGINS:
                tried.add(login)
                yield login
        # Last, so that an identity service that hangs delays no login that works.
        async for login in self._clouds.logins(split_repository(repository)[0], faults):
            yield login
        yield None


@contextlib.contextmanager
def _counted(place: _Place, what: str) -> Iterator[None]:
    """Count a call in the metric, and note when it was answered, for its position in the queue."""
    try:
        yield
    except RegistryError as error:
        REGISTRY_REQUESTS.labels(error.cause).inc()
        # A failure has had its turn too, or tags that hang would always go first.
        if error.cause != "throttled":
            place.host.answered(what)
        if place.origin:
            raise RegistryError(error.cause, f"at the mirror of {place.origin}: {error}", error.status) from None
        raise
    REGISTRY_REQUESTS.labels("ok").inc()
    place.host.answered(what)
