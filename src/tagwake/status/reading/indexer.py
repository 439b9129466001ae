"""A client for an indexer's routes."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

import aiohttp
from pydantic import BaseModel, Field, SecretStr, ValidationError
from yarl import URL

from tagwake.errors import BadInput, TagwakeError, Unavailable, quoted
from tagwake.model.arrivals import Arrivals
from tagwake.model.base import Value
from tagwake.model.facts import Facts
from tagwake.model.release import ImageEvent, RegistryProblem
from tagwake.model.source import SourceKey
from tagwake.runtime.proxies import proxy_unless_loopback
from tagwake.wire import v1
from tagwake.wire.answers import Announced, Followers, HealthList, Waiting, WaitingTrigger, WorkloadHealth
from tagwake.wire.arrivals import StoredArrivals, load_arrivals
from tagwake.wire.facts import FactList, load_facts
from tagwake.wire.history import History, HistoryQuery
from tagwake.wire.images import image_document, load_event, load_problem

_SECONDS = 15
_SCAN_SECONDS = 600

M = TypeVar("M", bound=BaseModel)


class KnownTags(Value):
    """What an indexer's copy of the images topic says, and how that indexer maps streams."""

    images: list[ImageEvent]
    problems: list[RegistryProblem]
    stream_map: tuple[str, ...]
    arrivals: list[Arrivals]


class _Listed(BaseModel):
    images: list[v1.ImageEvent]
    problems: list[v1.RegistryProblem] = []
    arrivals: list[StoredArrivals] = []
    stream_map: tuple[str, ...] = Field(default=(), alias="streamMap")


class _Error(BaseModel):
    error: str


class IndexerClient:
    """Calls one indexer. Its address and token are checked by the first call."""

    def __init__(self, address: str, token: SecretStr | None, read_token: SecretStr | None = None) -> None:
        self._address, self._token, self._read_token = address, token, read_token

    async def known_tags(self) -> KnownTags:
        listed = await self._get("v1/images", _Listed)
        images, problems = list(map(load_event, listed.images)), list(map(load_problem, listed.problems))
        return KnownTags(images, problems, listed.stream_map, list(map(load_arrivals, listed.arrivals)))

    async def waiting_triggers(self) -> list[WaitingTrigger]:
        """Return the triggers that wait for a fresh answer from their registry."""
        return (await self._get("v1/waiting", Waiting)).triggers

    async def health(self, namespace: str) -> dict[str, WorkloadHealth]:
        """Return the health of each workload that the indexer has judged, by its key."""
        listed = await self._get("v1/health", HealthList, {"namespace": namespace})
        return {each.key: each for each in listed.workloads}

    async def facts(self) -> Facts:
        return load_facts(await self._get("v1/facts", FactList))

    async def followers(self, tag: SourceKey) -> Followers:
        return await self._get(f"v1/followers/{tag.name}", Followers)

    async def history(self, query: HistoryQuery) -> History:
        asked = {name: str(value) for name, value in query.model_dump(mode="json", exclude_defaults=True).items()}
        return await self._get("v1/history", History, asked, _SCAN_SECONDS)

    async def announce(self, event: ImageEvent) -> Announced:
        return _parsed(Announced, await self._call("POST", "v1/images", image_document(event)))

    async def _get(
        self, route: str, model: type[M], query: Mapping[str, str] | None = None, seconds: float = _SECONDS
    ) -> M:
        return _parsed(model, await self._call("GET", route, query=query, seconds=seconds))

    async def _call(
        self,
        method: str,
        route: str,
        body: object = None,
        query: Mapping[str, str] | None = None,
        seconds: float = _SECONDS,
    ) -> bytes:
        token = (self._read_token or self._token) if method == "GET" else self._token
        if token is None:
            or_else = ", or its TAGWAKE_READ_TOKEN" if method == "GET" else "; TAGWAKE_READ_TOKEN only reads"
            raise BadInput(f"--server needs the indexer's token in TAGWAKE_TOKEN{or_else}")
        base = _base_url(self._address)
        headers, proxy = {"Authorization": f"Bearer {token.get_secret_value()}"}, proxy_unless_loopback(base)
        try:
            url = base / route
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(seconds, connect=_SECONDS), proxy=proxy) as session,
                session.request(method, url, params=query, json=body, headers=headers, allow_redirects=False) as reply,
            ):
                answer = await reply.read()
        except ValueError:
            raise BadInput("--server is not a plain URL, or the token is not one line") from None
        except aiohttp.ClientHttpProxyError as error:  # its text has the proxy's password
            raise Unavailable(
                f"cannot reach the indexer at {base.origin()}: the proxy answered {error.status}"
            ) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "no answer in time"
            raise Unavailable(f"cannot reach the indexer at {base.origin()}: {cause}") from None
        if reply.status == 200:
            return answer
        if reply.status == 404:
            raise TagwakeError(f"--server has no /{route}; check that it is a tagwake indexer of this version")
        try:
            cause = _Error.model_validate_json(answer).error
        except ValidationError:
            cause = quoted(reply.reason)
        kind = Unavailable if reply.status >= 500 else TagwakeError
        raise kind(f"the indexer answered {reply.status}: {cause}")


def _parsed(model: type[M], answer: bytes) -> M:
    try:
        return model.model_validate_json(answer)
    except ValidationError:
        raise TagwakeError("--server does not answer as a tagwake indexer does; check its host and port") from None


def _base_url(server: str) -> URL:
    """Parse an indexer's address. An error never shows the text, which may hold a password."""
    if re.match(r"(\w+://)?[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*(/|$)", server):
        raise BadInput("--server needs brackets around an IPv6 address, as in http://[::1]:8080")
    with suppress(ValueError):
        url = URL(server if "://" in server else f"http://{server}")
        if url.scheme in ("http", "https") and url.host:
            return url
    raise BadInput("--server is not an http or https URL, such as http://127.0.0.1:8080")
