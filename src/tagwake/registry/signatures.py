"""Looks for the cosign signatures of one digest."""

import contextlib
import hashlib
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from tagwake.errors import quoted
from tagwake.model.facts import Signature
from tagwake.model.reference import DIGEST
from tagwake.model.workload import PullAccess
from tagwake.registry.client import Registries
from tagwake.registry.errors import RegistryError
from tagwake.registry.mirrors import mapping_for
from tagwake.registry.transport import Reply
from tagwake.rules.signing.cosign import MAX_DOCUMENT_BYTES, layers_in, referrers_in, signers
from tagwake.rules.signing.keys import Keys, fingerprints

MAX_REFERRERS = 32
MAX_REFERRER_PAGES = 4
MAX_LAYERS = 32  # of the manifest at the .sig tag; a referrer has one
_NO_REFERRERS_API = (400, 405, 406, 501)  # as well as 404

T = TypeVar("T")


class SignatureSearch:
    """The search for one digest's signatures: where --signature-repository says, and then beside the image."""

    def __init__(
        self, registries: Registries, repository: str, digest: str, keys: Keys, signed: Iterable[str] = ()
    ) -> None:
        """`signed` names the keys that are already known to have signed it."""
        elsewhere = mapping_for(repository, registries.settings.signature_repositories)
        places = dict.fromkeys([elsewhere.target, repository] if elsewhere else [repository])
        self._keys, self._signed = keys, set(signed)
        self._searches = [_RepositorySearch(registries, each, digest, keys, self._signed) for each in places]

    async def ask(self, access: Iterable[PullAccess], wanted: Collection[str]) -> Signature:
        """Search until the `wanted` keys have signed, and return the signers. A registry's failure is its `problem`."""
        access, names = list(access), self._keys.keys() & wanted
        faults = [fault for search in self._searches for fault in await search.ask(access, names)]
        problem = None if names <= self._signed else next(iter(faults), None)
        return Signature(tuple(sorted(self._signed)), fingerprints(self._keys), problem)


class _RepositorySearch:
    """The search in one repository, which adds each signer that it finds to `signed`.

    It may be repeated, and then downloads only what is new: Docker Hub counts each manifest as a pull.
    """

    def __init__(self, registries: Registries, repository: str, digest: str, keys: Keys, signed: set[str]) -> None:
        self._registries, self._repository, self._digest, self._keys = registries, repository, digest, keys
        self._signed = signed
        self._read_tags: dict[str, str] = {}  # what each pointed at, when all of that was read
        self._read_referrers: set[str] = set()
        self._access: list[PullAccess] = []
        self._wanted: set[str] = set()
        self._faults: list[str] = []

    async def ask(self, access: list[PullAccess], wanted: set[str]) -> list[str]:
        """Search until the `wanted` keys have signed, and return what could not be read."""
        self._access, self._wanted, self._faults = access, wanted, []
        tag = self._digest.replace(":", "-")
        try:
            if not DIGEST.fullmatch(self._digest):
                raise RegistryError("refused", f"{quoted(self._digest)} is not a digest")
            if not self._is_done:
                await self._read_tag(f"{tag}.sig", self._read_signatures)
            if not self._is_done and not await self._read_referrers_api():
                await self._read_tag(tag, lambda index: self._read_each(referrers_in(index) or ()))
        except RegistryError as error:
            self._faults.append(str(error))
        return self._faults

    @property
    def _is_done(self) -> bool:
        return self._wanted <= self._signed

    async def _read_tag(self, tag: str, read: Callable[[bytes], Awaitable[None]]) -> None:
        faults = len(self._faults)
        with self._noting_faults():
            if tag in self._read_tags and await self._is_unchanged(tag):
                return
            self._read_tags.pop(tag, None)
            if reply := await self._fetch(f"manifests/{tag}"):
                await read(reply.body)
                if len(self._faults) == faults and not self._is_done:
                    self._read_tags[tag] = _digest_of(reply.body, "sha256")

    async def _is_unchanged(self, tag: str) -> bool:
        try:
            reply = await self._fetch(f"manifests/{tag}", method="HEAD")
        except RegistryError:
            return False  # not every registry has HEAD
        return reply is not None and reply.headers.get("Docker-Content-Digest") == self._read_tags[tag]

    async def _read_referrers_api(self) -> bool:
        """Read the signatures that the referrers API lists, and return whether the registry has one that answers."""
        referrers, query = list[str](), ""
        with self._noting_faults(unless=_NO_REFERRERS_API):
            for _ in range(MAX_REFERRER_PAGES):
                reply = await self._fetch(f"referrers/{self._digest}", query=query)
                if reply is None or (page := referrers_in(reply.body)) is None:
                    break
                referrers += page
                if reply.next_page is None:
                    await self._read_each(referrers)
                    return True
                query = reply.next_page.raw_query_string  # only that: a link must not lead credentials elsewhere
        if query:
            self._faults.append(f"its referrers do not end within {MAX_REFERRER_PAGES} readable pages")
            await self._read_each(referrers)
        return False

    async def _read_each(self, referrers: Sequence[str]) -> None:
        self._read_referrers.intersection_update(referrers)
        for referrer in self._some(referrers, MAX_REFERRERS, "referrers"):
            faults = len(self._faults)
            if referrer not in self._read_referrers:
                with self._noting_faults():
                    await self._read_signatures(await self._content("manifests", referrer), limit=1)
            if len(self._faults) == faults:
                self._read_referrers.add(referrer)

    async def _read_signatures(self, manifest: bytes, limit: int = MAX_LAYERS) -> None:
        for layer in self._some(layers_in(manifest), limit, "signatures in one manifest"):
            with self._noting_faults():
                self._signed |= signers(layer, await self._content("blobs", layer.digest), self._digest, self._keys)

    def _some(self, items: Sequence[T], limit: int, what: str) -> Iterator[T]:
        """Yield the items up to the limit, and for as long as a wanted key is missing."""
        if len(items) > limit:
            self._faults.append(f"it has {len(items)} {what}, of which tagwake reads {limit}")
        return (item for item in items[:limit] if not self._is_done)

    async def _content(self, kind: str, digest: str) -> bytes:
        reply = await self._fetch(f"{kind}/{digest}")
        if reply is None:
            raise RegistryError("missing", f"{self._repository} lists {digest} among its signatures, and lacks it")
        if _digest_of(reply.body, digest.partition(":")[0]) != digest:
            raise RegistryError("error", f"what the registry sent for {self._repository}@{digest} has another digest")
        return reply.body

    async def _fetch(self, path: str, method: str = "GET", query: str = "") -> Reply | None:
        return await self._registries.fetch(method, self._repository, path, query, self._access, MAX_DOCUMENT_BYTES)

    @contextlib.contextmanager
    def _noting_faults(self, unless: Collection[int] = ()) -> Iterator[None]:
        """Record a RegistryError and go on, so that one unreadable thing hides no good signature.

        A slow registry ends the search, though.
        """
        try:
            yield
        except RegistryError as error:
            if error.cause in ("timeout", "throttled"):
                raise
            if error.status not in unless:
                self._faults.append(str(error))


def _digest_of(content: bytes, algorithm: str) -> str:
    return f"{algorithm}:{hashlib.new(algorithm, content).hexdigest()}"
