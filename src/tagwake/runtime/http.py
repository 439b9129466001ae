"""The listener: metrics and health for every service, and the limits on what a client may send."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Callable, Iterable

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.aiohttp import make_aiohttp_handler

from tagwake.errors import BadInput, TagwakeError, Unavailable

CLIENT_SECONDS = 10
MAX_ARRIVING_BODIES = 128
MAX_HANDLED_BODIES = 128

log = structlog.get_logger()


class Refusal(TagwakeError):
    """An error that a request is answered with, under this status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class _Posts:
    """Limits the POSTs under way. Nobody can be trusted before their body has come, so arriving ones count apart."""

    def __init__(self) -> None:
        self.arriving: dict[asyncio.Timeout, None] = {}  # oldest first
        self.handled: set[asyncio.Task[object] | None] = set()

    @contextlib.asynccontextmanager
    async def arrival(self) -> AsyncIterator[None]:
        """Limit the time that a body takes to arrive, and the number that arrive at once.

        At the limit the slowest client is dropped, so slow ones cannot keep out one that sends its body at once.
        """
        if len(self.arriving) >= MAX_ARRIVING_BODIES:
            del self.arriving[oldest := next(iter(self.arriving))]
            if not oldest.expired():
                oldest.reschedule(0)
        async with asyncio.timeout(CLIENT_SECONDS) as deadline:
            self.arriving[deadline] = None
            try:
                yield
            finally:
                self.arriving.pop(deadline, None)
        if len(self.handled) >= MAX_HANDLED_BODIES:
            raise Unavailable("too many requests are under way; send it again")
        self.handled.add(asyncio.current_task())


_POSTS = web.AppKey("posts", _Posts)


async def read_body(request: web.Request, limit: int) -> bytes:
    """Return a request's body, or raise if it is larger than `limit`, too slow or broken."""
    too_large = Refusal(413, f"the body is larger than {limit} bytes")
    if (request.content_length or 0) > limit:
        raise too_large
    try:
        async with request.app[_POSTS].arrival():
            return await request.clone(client_max_size=limit + 1).read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except TimeoutError:
        raise Refusal(408, f"the body did not arrive within {CLIENT_SECONDS} s, or before many later ones") from None
    except (web.RequestPayloadError, ConnectionError):
        raise BadInput("the body was cut short, or its encoding is broken") from None


@contextlib.asynccontextmanager
async def listening(
    address: tuple[str, int],
    routes: Iterable[web.RouteDef],
    ready: Callable[[], bool],
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[None]:
    """Serve these routes, with `/metrics`, `/healthz` and `/readyz`, for as long as the block lasts."""
    posts = _Posts()

    @web.middleware
    async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
        path = request.path.removesuffix(request.match_info.get("secret", ""))[:100]  # the webhook's ends with one
        try:
            return await handler(request)
        except TagwakeError as error:
            status = error.status if isinstance(error, Refusal) else 400 if isinstance(error, BadInput) else 503
            log.warning("request refused", path=path, status=status, cause=str(error))
            return web.json_response({"error": str(error)}, status=status)
        except web.HTTPException:
            raise
        except Exception:
            log.exception("request failed", path=path)
            return web.json_response({"error": "internal error; see the log"}, status=500)
        finally:
            posts.handled.discard(asyncio.current_task())

    # A task that dies ends the process, so an answer from the event loop is all that health needs.
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if ready() else web.Response(text="not ready\n", status=503)

    app = web.Application(middlewares=[errors_as_json])
    app[_POSTS] = posts
    app.add_routes(
        [web.get("/metrics", make_aiohttp_handler()), web.get("/healthz", healthz), web.get("/readyz", readyz), *routes]
    )
    # No access log: a hook's URL may hold its secret. The keep-alive timeout also ends headers that never finish.
    runner = web.AppRunner(app, access_log=None, keepalive_timeout=CLIENT_SECONDS, lingering_time=2, shutdown_timeout=3)
    await runner.setup()
    try:
        try:
            # Without a host, asyncio listens on each of IPv4 and IPv6 that the machine has.
            await web.TCPSite(runner, address[0] or None, address[1], ssl_context=tls).start()
        except OSError as error:
            raise TagwakeError(f"cannot listen on {host_and_port(*address)}: {error.strerror}; set --listen") from None
        yield
    finally:
        await runner.cleanup()
