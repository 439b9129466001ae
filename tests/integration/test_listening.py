"""The listener and --server, on IPv4 and IPv6."""

import errno
import re
import socket

import pytest
from aiohttp import web

from tagwake.errors import BadInput, TagwakeError
from tagwake.runtime.http import listening
from tagwake_cli.flags import ServerFlags, address
from tools.sandbox.process import answers, free_port


def listen(text, *routes):
    parsed = address(text)
    return listening((parsed.host, parsed.port), routes, lambda: True)


async def answering(port):
    return [host for host in ("127.0.0.1", "[::1]") if await answers(f"http://{host}:{port}/healthz")]


@pytest.mark.parametrize(
    ("host", "expected"), [("", ["127.0.0.1", "[::1]"]), ("[::1]", ["[::1]"]), ("127.0.0.1", ["127.0.0.1"])]
)
async def test_no_host_means_both_families(host, expected):
    port = free_port()
    async with listen(f"{host}:{port}"):
        assert await answering(port) == expected


@pytest.mark.parametrize(("missing", "left"), [(socket.AF_INET6, "127.0.0.1"), (socket.AF_INET, "[::1]")])
async def test_a_machine_with_one_family_serves_that_one(sandbox, monkeypatch, missing, left):
    class OneFamily(socket.socket):
        def __init__(self, family=-1, *rest, **options):
            if family == missing:
                raise OSError(errno.EAFNOSUPPORT, "Address family not supported by protocol")
            super().__init__(family, *rest, **options)

    port = free_port()
    with monkeypatch.context() as patched:
        patched.setattr(socket, "socket", OneFamily)
        await sandbox.enter_async_context(listen(f":{port}"))
    assert await answering(port) == [left]


@pytest.mark.parametrize("host", ["", "[::1]"])
async def test_a_port_that_is_taken_on_one_family_is_an_error(host):
    port = free_port()
    async with listen(f"[::1]:{port}"):
        with pytest.raises(TagwakeError, match=re.escape(f"cannot listen on {host}:{port}: ")):
            async with listen(f"{host}:{port}"):
                pass


@pytest.mark.parametrize("scheme", ["", "http://"])
async def test_the_server_may_be_an_ipv6_address_in_brackets(monkeypatch, scheme):
    async def images(_):
        return web.json_response({"images": []})

    monkeypatch.setenv("TAGWAKE_TOKEN", "token")
    port = free_port()
    async with listen(f"[::1]:{port}", web.get("/v1/images", images)):
        assert (await ServerFlags(server=f"{scheme}[::1]:{port}").indexer.known_tags()).images == []
        with pytest.raises(BadInput, match="needs brackets"):
            await ServerFlags(server=f"{scheme}::1:{port}").indexer.known_tags()
