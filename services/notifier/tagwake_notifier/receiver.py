"""An http or https target, which gets each CloudEvent as it is stored.

A batch is split by workload. A few workloads are sent at once, each one's events in order, and the batch is committed
when all have been delivered.
"""

import base64
import contextlib
import os
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial

import aiohttp
from yarl import URL

from tagwake import __version__
from tagwake.errors import BadInput
from tagwake.model.outcome import Outcome
from tagwake.runtime import tls
from tagwake.runtime.clock import Clock
from tagwake.runtime.proxies import proxy_unless_loopback
from tagwake.runtime.service import together
from tagwake.wire.outcomes import CONTENT_TYPE, encode_outcome
from tagwake_notifier.delivery import Deliverer, NotDelivered, error_for_status
from tagwake_notifier.feed import Feed
from tagwake_notifier.targets import Target

AT_ONCE = 16
TIMEOUT_SECONDS = 10

_Events = Sequence[tuple[str, bytes]]  # one workload's, each with its id


class Receiver:
    """Posts to one URL. Raises BadInput for one that cannot work."""

    def __init__(self, target: Target, clock: Clock) -> None:
        self.target, self._clock = target, clock
        self._headers = {"Content-Type": f"{CONTENT_TYPE}; charset=utf-8", "User-Agent": f"tagwake/{__version__}"}
        url = _parsed(target)
        if url.user or url.password:
            login = f"{url.user or ''}:{url.password or ''}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        self._url = url.with_user(None)
        self._proxy = proxy_unless_loopback(url)

    async def relay(self, feed: Feed, deliverer: Deliverer) -> None:
        async with self._session() as session:

            async def work(waiting: Iterator[_Events]) -> None:
                for events in waiting:
                    for name, body in events:
                        await deliverer.deliver(partial(self._post, session, body), name)

            while feed.is_open:
                records = await feed.fetch()
                by_workload: dict[str, list[tuple[str, bytes]]] = {}
                for record in records:
                    if record.value and (outcome := feed.outcome(record)):
                        by_workload.setdefault(record.key, []).append((f"{record.key} {outcome.id}", record.value))
                shared = iter(by_workload.values())
                await together(*(work(shared) for _ in range(min(AT_ONCE, len(by_workload)))))
                await feed.commit(records)

    async def send_sample(self, sample: Outcome) -> None:
        async with self._session() as session:
            await self._post(session, encode_outcome(sample, sample.cluster))

    @contextlib.asynccontextmanager
    async def _session(self) -> AsyncIterator[aiohttp.ClientSession]:
        connector = aiohttp.TCPConnector(ssl=tls.client_context())
        async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
            yield session

    async def _post(self, session: aiohttp.ClientSession, body: bytes) -> None:
        try:
            async with (
                self._clock.timeout(TIMEOUT_SECONDS),
                session.post(
                    self._url, data=body, headers=self._headers, allow_redirects=False, proxy=self._proxy
                ) as response,
            ):
                status, retry_header = response.status, response.headers.get("Retry-After")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise NotDelivered(_cause(error)) from None
        if not 200 <= status < 300:
            raise error_for_status(status, retry_header)


def _parsed(target: Target) -> URL:
    with contextlib.suppress(ValueError):
        url = URL(target.url)
        if url.host and url.port:
            # A signed query must arrive as it was written.
            return URL(target.url, encoded=True) if target.url.isascii() else url
    raise BadInput(f"{target.place} has no valid host and port; in a password, write / as %2F, # as %23 and ? as %3F")


def _cause(error: Exception) -> str:
    """Return why a request failed, in our own words. The errors' own can quote the URL, or its host."""
    match error:
        case TimeoutError():
            return f"it did not answer within {TIMEOUT_SECONDS} s"
        case aiohttp.ClientConnectorCertificateError():
            reason = tls.reason(error.certificate_error).partition(",")[0]
            return f"its certificate is not trusted ({reason}); SSL_CERT_FILE names the CAs"
        case aiohttp.ClientSSLError():
            return "it does not speak TLS"
        case aiohttp.ClientConnectorError():
            whom = "the proxy" if isinstance(error, aiohttp.ClientProxyConnectionError) else "it"
            is_unknown = isinstance(error.os_error, socket.gaierror)
            reason = "its name is unknown" if is_unknown else os.strerror(error.errno) if error.errno else "no route"
            return f"cannot connect to {whom}: {reason}"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status}"
    return f"the request failed ({type(error).__name__})"
