"""Asks Prometheus for instant queries, at a bounded rate. Its errors show in statuses, so none names its address."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import aiohttp
from pydantic import BaseModel, SecretStr, ValidationError
from yarl import URL

from tagwake.errors import BadInput, Unavailable, quoted
from tagwake.model.base import Value
from tagwake.model.checks import PromQuery, Sample
from tagwake.runtime import tls
from tagwake.runtime.metrics import PROMETHEUS_QUERIES
from tagwake.runtime.proxies import proxy_unless_loopback

QUERIES_PER_SECOND = 20
_AT_ONCE = 8
_TIMEOUT_SECONDS = 10
_MAX_BYTES = 2**22


class PrometheusSettings(Value):
    """Where Prometheus is, and how to log in."""

    url: URL
    ca: bytes | None = None
    token_file: Path | None = None  # it is read for each query, since a ServiceAccount's token is renewed
    token: SecretStr | None = None
    username: str | None = None
    password: SecretStr | None = None


class _Series(BaseModel):
    metric: dict[str, str] = {}
    value: tuple[float, float]


class _Data(BaseModel):
    result: list[_Series] | tuple[float, float]


class _Answer(BaseModel):
    status: Literal["success", "error"]
    data: _Data | None = None
    error: str = ""


class Prometheus:
    """One server. Those who wait to ask the same thing share one query."""

    def __init__(self, settings: PrometheusSettings) -> None:
        self._settings = settings
        self._url = settings.url / "api/v1/query"
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls.client_context(settings.ca, also_system=True)),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS),
            proxy=proxy_unless_loopback(settings.url),
        )
        self._turn, self._slots = asyncio.Lock(), asyncio.Semaphore(_AT_ONCE)
        self._next_turn = 0.0
        self._asked: dict[PromQuery, asyncio.Task[Sequence[Sample] | Unavailable]] = {}

    async def aclose(self) -> None:
        for task in self._asked.values():
            task.cancel()
        await asyncio.gather(*self._asked.values(), return_exceptions=True)
        await self._session.close()

    async def ask(self, query: PromQuery) -> Sequence[Sample]:
        """Return a query's series, or raise Unavailable."""
        if query not in self._asked:
            self._asked[query] = asyncio.create_task(self._in_turn(query))
        if isinstance(answer := await asyncio.shield(self._asked[query]), Unavailable):
            raise Unavailable(str(answer))
        return answer

    async def _in_turn(self, query: PromQuery) -> Sequence[Sample] | Unavailable:
        loop = asyncio.get_running_loop()
        try:
            async with self._slots:
                async with self._turn:
                    await asyncio.sleep(self._next_turn - loop.time())
                    self._next_turn = loop.time() + 1 / QUERIES_PER_SECOND
                samples = await self._send(query)
        except Unavailable as error:
            PROMETHEUS_QUERIES.labels("failed").inc()
            return error
        finally:
            del self._asked[query]
        PROMETHEUS_QUERIES.labels("answered").inc()
        return samples

    async def _send(self, query: PromQuery) -> Sequence[Sample]:
        form = {"query": query.text, "timeout": f"{_TIMEOUT_SECONDS}s"}
        form |= {"time": f"{query.time.timestamp():.3f}"} if query.time else {}
        try:
            async with self._session.post(self._url, data=form, headers=self._login(), allow_redirects=False) as reply:
                body = bytearray()
                async for chunk in reply.content.iter_any():
                    body += chunk
                    if len(body) > _MAX_BYTES:
                        raise Unavailable("Prometheus gives too many series; aggregate them in the query")
        except aiohttp.ClientConnectorCertificateError as error:
            reason = tls.reason(error.certificate_error)
            raise Unavailable(f"Prometheus's certificate is not trusted ({reason}); check --prometheus-ca") from None
        except (aiohttp.ClientError, TimeoutError, OSError):
            raise Unavailable("Prometheus does not answer") from None
        return _samples(reply.status, body)

    def _login(self) -> dict[str, str]:
        settings = self._settings
        if settings.username:
            password = settings.password.get_secret_value() if settings.password else ""
            return {"Authorization": aiohttp.encode_basic_auth(settings.username, password)}
        try:
            token = read_token(settings.token_file) if settings.token_file else settings.token
        except BadInput:
            raise Unavailable("the indexer cannot read its --prometheus-token-file") from None
        return {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}


def read_token(file: Path) -> SecretStr:
    try:
        return checked_token(file.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise BadInput(f"cannot read {file} as text ({type(error).__name__})") from None


def checked_token(text: str) -> SecretStr:
    if not (text.strip() and text.strip().isprintable()):
        raise BadInput("the token for Prometheus must be one line")
    return SecretStr(text.strip())


def _samples(status: int, body: bytearray) -> list[Sample]:
    try:
        answer = _Answer.model_validate_json(body)
    except ValidationError:
        advice = {200: "with no instant vector or scalar", 401: "401; check its login", 403: "403; check its login"}
        raise Unavailable(f"Prometheus answers {advice.get(status, status)}") from None
    if answer.data is None or answer.status == "error":
        raise Unavailable(f"Prometheus refuses the query: {quoted(answer.error, 200)}")
    result = answer.data.result
    return [Sample({}, result[1])] if isinstance(result, tuple) else [Sample(s.metric, s.value[1]) for s in result]
