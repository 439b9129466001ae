"""The client for an indexer's routes."""

from functools import partial

import pytest
from aiohttp import test_utils, web
from aiohttp.web import Application

from tagwake.errors import TagwakeError
from tagwake.runtime import proxies
from tagwake.status.reading.indexer import IndexerClient
from tagwake_cli.flags import ServerFlags
from tools.sandbox.proxy import Proxy


@pytest.mark.parametrize(
    ("ask", "route"),
    [
        (IndexerClient.waiting_triggers, "waiting"),
        (partial(IndexerClient.health, namespace="shop"), "health"),
        (IndexerClient.facts, "facts"),
    ],
)
async def test_a_missing_route_is_an_error_that_names_it(monkeypatch, ask, route):
    monkeypatch.setenv("TAGWAKE_TOKEN", "token")
    async with test_utils.TestServer(Application(), host="127.0.0.1") as server:
        with pytest.raises(TagwakeError, match=f"--server has no /v1/{route}; check that it is a tagwake indexer"):
            await ask(ServerFlags(server=str(server.make_url("/"))).indexer)


@pytest.mark.parametrize(("scheme", "method"), [("http", "GET"), ("https", "CONNECT")])
async def test_it_goes_through_the_environments_proxy_and_shows_no_password(sandbox, monkeypatch, scheme, method):
    async def refuse(_):
        return web.Response(status=407)

    proxy = await Proxy.start(sandbox, upstream="")
    proxy.intercept = refuse
    monkeypatch.setattr(proxies, "is_loopback", lambda _: False)
    monkeypatch.setenv(f"{scheme.upper()}_PROXY", f"http://me:hunter2@{proxy.host}")
    monkeypatch.setenv("TAGWAKE_TOKEN", "token")
    with pytest.raises(TagwakeError, match="answered 407") as caught:
        await ServerFlags(server=f"{scheme}://127.0.0.1:1").indexer.facts()
    assert (proxy.count(method), "hunter2" in str(caught.value)) == (1, False)
