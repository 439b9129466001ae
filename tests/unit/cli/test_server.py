"""The client for an indexer's routes."""

from functools import partial

import pytest
from aiohttp import test_utils
from aiohttp.web import Application

from tagwake.errors import TagwakeError
from tagwake.status.reading.indexer import IndexerClient
from tagwake_cli.flags import ServerFlags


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
