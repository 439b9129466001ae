"""The registry client, against the real registry behind a front that plays what other registries do."""

import asyncio
import contextlib
import json
import os
import socket
import tracemalloc

import pytest
from aiohttp import ThreadedResolver, web

from tagwake.registry import client, credentials, scheduler
from tagwake.registry.client import Registries
from tagwake.registry.errors import RegistryError
from tagwake.registry.picks import find_picks
from tagwake.registry.settings import RegistrySettings
from tagwake.rules.policies import make_policy
from tools.sandbox.cluster import Certificates, in_parallel
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy

BASIC = "Basic dTpw"  # u:p


@pytest.fixture
async def front(sandbox, registry):
    return await Proxy.start(sandbox, registry.url)


@pytest.fixture
async def other(sandbox, registry):
    return await Proxy.start(sandbox, registry.url)


@pytest.fixture
def connect(sandbox, clock):
    def connect(**settings):
        loopback = {"allowed": ("127.0.0.1:*",), "insecure": ("127.0.0.1:*",)}
        made = Registries(RegistrySettings(**loopback | settings), clock=clock)
        sandbox.push_async_callback(made.aclose)
        return made

    return connect


@pytest.fixture
async def pushed(registry, name):
    return await registry.push(name, "prod")


@pytest.fixture
def resolve(front, name):
    async def resolve(registries, host=front.host):
        return (await registries.resolve(f"{host}/{name}", "prod", [], "poll")).image.partition("@")[2]

    return resolve


def demand(front, header, challenge='Basic realm="r"'):
    async def intercept(request):
        return (
            None
            if request.headers.get("Authorization") == header
            else web.Response(status=401, headers={"WWW-Authenticate": challenge})
        )

    front.intercept = intercept


def log_in(folder, host, **auth):
    (folder / "config.json").write_text(json.dumps({"auths": {host: auth or {"auth": "dTpw"}}}), encoding="utf-8-sig")


@pytest.mark.parametrize("login", [{}, {"identitytoken": "refresh"}])
async def test_a_bearer_token_is_fetched_with_the_login_and_kept(
    front, other, connect, resolve, pushed, name, tmp_path, login
):
    async def issue(request):
        asked = dict(request.query) | dict(await request.post())
        assert (asked["service"], asked["scope"]) == ("a,b", f"repository:{name}:pull")
        assert asked.get("refresh_token") == "refresh" if login else request.headers["Authorization"] == BASIC
        return web.json_response({"access_token": "t0ken", "expires_in": 300})

    other.intercept = issue
    demand(front, "Bearer t0ken", f'Bearer realm="{other.url}/token",service="a,b",scope="repository:x:pull,push"')
    log_in(tmp_path, front.host, **login)
    registries = connect()
    assert [await resolve(registries) for _ in range(3)] == [pushed] * 3
    assert (len(other.requests), len(front.requests)) == (1, 4)


async def test_the_docker_config_is_read_again_when_it_changes(front, connect, resolve, pushed, tmp_path):
    demand(front, BASIC)
    registries = connect()
    (tmp_path / "config.json").write_text('{"auths": hunter2')
    with pytest.raises(RegistryError, match="cannot use the Docker config") as caught:
        await resolve(registries)
    assert "hunter2" not in str(caught.value)
    log_in(tmp_path, front.host)
    assert await resolve(registries) == pushed


async def test_a_credential_helper_renews_an_expiring_password(
    front, connect, resolve, pushed, tmp_path, monkeypatch, clock
):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    (tmp_path / "config.json").write_text(json.dumps({"credHelpers": {front.host: "cloud"}}))
    helper, registries = tmp_path / "docker-credential-cloud", connect()
    for password, header in (("p", BASIC), ("q", "Basic dTpx")):
        helper.write_text(
            f"""#!/bin/sh\n[ "$(cat)" = {front.host} ] && echo '{{"Username": "u", "Secret": "{password}"}}'\n"""
        )
        helper.chmod(0o755)
        demand(front, header)
        clock.skip(credentials.CACHE_SECONDS)
        assert await resolve(registries) == pushed


@pytest.mark.parametrize("challenges", [False, True])
async def test_credentials_never_follow_a_redirect(front, other, connect, resolve, pushed, tmp_path, challenges):
    received = []

    async def redirect(request):
        if request.headers.get("Authorization") != BASIC:
            return web.Response(status=401, headers={"WWW-Authenticate": "Basic"})
        return web.Response(status=307, headers={"Location": other.url + request.path})

    async def listen(request):
        received.append(request.headers.get("Authorization"))
        return (
            web.Response(status=401, headers={"WWW-Authenticate": f'Bearer realm="{other.url}/token"'})
            if challenges
            else None
        )

    front.intercept, other.intercept = redirect, listen
    log_in(tmp_path, front.host)
    with pytest.raises(RegistryError) if challenges else contextlib.nullcontext():
        assert await resolve(connect()) == pushed
    assert set(received) == {None}


async def test_without_a_digest_header_the_manifest_is_hashed_but_never_a_web_page(front, connect, resolve, pushed):
    front.drop_headers.add("docker-content-digest")
    assert await resolve(connect()) == pushed

    async def login_page(_):
        return web.Response(text="<html>")

    front.intercept = login_page
    with pytest.raises(RegistryError, match="is not a manifest"):
        await resolve(connect())


async def test_a_private_ca(sandbox, registry, connect, resolve, pushed, tmp_path):
    certificates = Certificates(tmp_path)
    secure = await Proxy.start(sandbox, registry.url, tls=certificates.server_context())
    with pytest.raises(RegistryError, match="--registry-ca"):
        await resolve(connect(insecure=()), secure.host)
    with pytest.raises(RegistryError, match="--insecure-registry"):
        await resolve(connect(insecure=()), registry.host)
    assert await resolve(connect(insecure=(), ca=certificates.ca), secure.host) == pushed


async def test_proxies_come_from_the_environment(front, other, connect, resolve, pushed, monkeypatch):
    async def answer(_):
        return web.Response(headers={"Docker-Content-Digest": pushed})

    other.intercept = answer
    monkeypatch.setenv("HTTP_PROXY", other.url)
    await resolve(connect())
    assert (len(other.requests), len(front.requests)) == (1, 0)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    await resolve(connect())
    assert (len(other.requests), len(front.requests)) == (1, 1)


async def test_a_registry_that_hangs_gets_few_requests_and_holds_up_no_other(front, other, connect, resolve, pushed):
    release, registries = asyncio.Event(), connect()

    async def hang(_):
        await release.wait()

    front.intercept = hang
    stuck = asyncio.gather(*(resolve(registries) for _ in range(20)))
    await until(lambda: len(front.requests) == scheduler.CONCURRENCY, "the first requests")
    assert await resolve(registries, other.host) == pushed
    assert len(front.requests) == scheduler.CONCURRENCY
    release.set()
    assert set(await stuck) == {pushed}


async def test_twenty_thousand_tags_in_bounded_memory_and_a_partial_list_is_no_answer(
    registry, front, connect, name, monkeypatch
):
    manifest = await registry.build(name)
    await in_parallel(registry.put_manifest(name, f"1.{n}.0", manifest) for n in range(20_000))
    fail_after = None

    async def in_pages(request):
        # The sandbox's registry takes `n` and `last`, but sends no Link.
        if request.query.get("last") and fail_after:
            return web.Response(status=500)
        async with registry._session.get(registry.url + request.path_qs) as upstream:
            tags = (await upstream.json(content_type=None))["tags"]
        link = f'<{request.path}?n=1000&last={tags[-1]}>; rel="next"'
        return web.json_response({"tags": tags}, headers={} if tags[-1] == "1.9999.0" else {"Link": link})

    async def winners():
        return (await find_picks(connect(), f"{front.host}/{name}", [make_policy("semver:1.x")], [])).tags

    front.intercept = in_pages
    tracemalloc.start()
    with monkeypatch.context() as limited:
        limited.setattr(client, "MAX_TAGS", 3500)
        with pytest.raises(RegistryError, match="more than 3500 tags"):
            await winners()
    _, four_pages = tracemalloc.get_traced_memory()
    found, (_, all_pages) = await winners(), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (found, len(front.requests)) == ({"1.19999.0"}, 4 + 20)
    assert all_pages - four_pages < 500_000  # keeping the other 16 pages would take twice that
    fail_after = 1
    with pytest.raises(RegistryError, match="answered 500"):
        await winners()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_a_bare_wildcard_does_not_open_loopback(front, connect, resolve, host):
    with pytest.raises(RegistryError, match="on loopback, so a flag must name it"):
        await resolve(connect(allowed=("*",), insecure=("*",)), f"{host}:{front.port}")
    assert front.requests == []


async def test_a_name_that_resolves_to_loopback_must_be_named_too(front, connect, resolve, pushed, monkeypatch):
    look_up, host = socket.getaddrinfo, f"registry.test:{front.port}"
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **options: look_up("127.0.0.1", *rest, **options))
    monkeypatch.setattr("aiohttp.connector.DefaultResolver", ThreadedResolver)
    with pytest.raises(RegistryError, match=f"{host} is on loopback"):
        await resolve(connect(allowed=("*",), insecure=("*",)), host)
    assert front.requests == []
    assert await resolve(connect(allowed=("*", host), insecure=("*",)), host) == pushed


@pytest.mark.parametrize("way", ["redirect", "token service"])
async def test_a_named_registry_cannot_lead_to_another_port_on_loopback(front, other, connect, resolve, way):
    async def lead_on(_):
        if way == "redirect":
            return web.Response(status=307, headers={"Location": other.url})
        return web.Response(status=401, headers={"WWW-Authenticate": f'Bearer realm="{other.url}"'})

    front.intercept = lead_on
    with pytest.raises(RegistryError, match=f"{other.host} is on loopback"):
        await resolve(connect(allowed=("*",), insecure=(front.host,)))
    assert other.requests == []
