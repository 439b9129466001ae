"""Logins, paging and limits as other registries have them, played by a front before the real registry."""

import asyncio
import base64
import json

import pytest
from aiohttp import web

from tagwake.registry.client import MISSING_SECONDS, Registries
from tagwake.registry.errors import RegistryError
from tagwake.registry.logins import SUSPEND_SECONDS
from tagwake.registry.settings import RegistrySettings
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy


@pytest.fixture
async def front(sandbox, registry):
    return await Proxy.start(sandbox, registry.url)


@pytest.fixture
async def other(sandbox, registry):
    return await Proxy.start(sandbox, registry.url)


@pytest.fixture
async def registries(sandbox, clock):
    made = Registries(RegistrySettings(allowed=("127.0.0.1:*",), insecure=("127.0.0.1:*",)), clock=clock)
    sandbox.push_async_callback(made.aclose)
    return made


@pytest.fixture
async def pushed(registry, name):
    return await registry.push(name, "prod")


@pytest.fixture
def resolve(registries, front, name):
    async def resolve(path=name, tag="prod"):
        return (await registries.resolve(f"{front.host}/{path}", tag, [], "poll")).digest

    return resolve


@pytest.fixture
def listed(registries, front, name):
    async def listed(client=registries):
        return [tag async for page in client.tag_pages(f"{front.host}/{name}", []) for tag in page]

    return listed


@pytest.fixture
def log_in(front, name, tmp_path):
    def log_in(*passwords):
        keys = [f"{front.host}/{name}", front.host][-len(passwords) :]
        auths = {key: {"username": "u", "password": each} for key, each in zip(keys, passwords, strict=True)}
        (tmp_path / "config.json").write_text(json.dumps({"auths": auths}))

    return log_in


@pytest.fixture
def drive(registries, front, clock):
    """Moves the clock whenever no request is under way, until the work is done."""

    async def drive(work):
        clock.stop()
        task = asyncio.ensure_future(work)

        def done():
            host = registries._hosts.get(front.host)
            if host and not any(pool.running for pool in host.scheduler._pools.values()) and not task.done():
                clock.skip(0.5)
            return task.done()

        await until(done, "the answer", every=0.002)
        return task.result()

    return drive


def password(request):
    scheme, _, text = request.headers.get("Authorization", "").partition(" ")
    return base64.b64decode(text).decode().partition(":")[2] if scheme == "Basic" else None


def challenge(*headers):
    return web.Response(status=401, headers=[("WWW-Authenticate", each) for each in headers])


def guard(front, scheme, status_for):
    """`status_for` a password and a scope or path is None to let it in. Returns the passwords that were sent."""
    sent = []

    async def intercept(request):
        if given := password(request):
            sent.append(given)
        if request.path == "/token":
            status = status_for(given, request.query.get("scope", ""))
            return web.json_response({"token": "t"}, status=status or 200)
        if scheme == "Bearer":
            return None if "Authorization" in request.headers else challenge(f'Bearer realm="{front.url}/token"')
        status = status_for(given, request.path)
        return challenge("Basic") if status == 401 else status and web.Response(status=status)

    front.intercept = intercept
    return sent


async def test_a_stale_password_rests_and_is_reported_once_and_a_new_one_is_tried_at_once(
    registry, front, resolve, log_in, name, clock, caplog
):
    digests = [await registry.push(f"{name}/{n}", "prod") for n in range(20)]
    sent = guard(front, "Bearer", lambda given, _: 401 if given == "hunter2" else None)
    log_in("hunter2")
    for _ in range(3):
        assert await asyncio.gather(*(resolve(f"{name}/{n}") for n in range(20))) == digests
        clock.skip(60)
    assert len(sent) == 2  # for a repository, and for none
    clock.skip(SUSPEND_SECONDS)
    await asyncio.gather(*(resolve(f"{name}/{n}") for n in range(20)))
    assert len(sent) == 3
    (line,) = [each.getMessage() for each in caplog.records if each.name.startswith("tagwake")]
    assert ("refused the login from the Docker config" in line, "hunter2" in line) == (True, False)
    log_in("new")
    await resolve(f"{name}/0")
    assert sent[3:] == ["new"]


async def test_a_stale_basic_password_rests_and_is_the_reason(front, resolve, log_in):
    sent = guard(front, "Basic", lambda *_: 401)
    log_in("stale")
    errors = await asyncio.gather(*(resolve(f"r{n}") for n in range(20)), return_exceptions=True)
    assert all("refused the login from the Docker config" in str(error) for error in errors)
    assert len(sent) == 2


async def test_a_locked_logins_429_does_not_silence_anonymous_requests(front, resolve, log_in, pushed, clock):
    sent = guard(front, "Bearer", lambda given, _: given and 429)
    log_in("locked")
    clock.stop()
    for _ in range(20):
        assert await resolve() == pushed
        clock.skip(10)
    assert len(sent) == 1


@pytest.mark.parametrize("scheme", ["Basic", "Bearer"])
async def test_a_needed_login_that_is_throttled_waits(front, resolve, log_in, pushed, drive, scheme):
    sent = guard(front, scheme, lambda given, _: 401 if not given else 429 if len(sent) < 3 else None)
    log_in("p")
    assert await drive(resolve()) == pushed


@pytest.mark.parametrize("scheme", ["Basic", "Bearer"])
@pytest.mark.parametrize("status", [401, 403])
async def test_a_login_that_lacks_one_right_works_elsewhere(front, resolve, log_in, pushed, scheme, status):
    guard(front, scheme, lambda given, where: 401 if not given else status if "closed" in where else None)
    log_in("p")
    with pytest.raises(RegistryError, match="refused the login"):
        await resolve("closed")
    assert await resolve() == pushed


@pytest.mark.parametrize("anonymous", [401, 404])
async def test_a_404_for_lack_of_rights_leads_to_the_next_login(front, resolve, log_in, pushed, anonymous):
    statuses = {None: anonymous, "first": 404, "second": None}
    guard(front, "Basic", lambda given, path: 401 if path == "/v2/" and not given else statuses[given])
    log_in("first", "second")
    assert await resolve() == pushed
    with pytest.raises(RegistryError, match="it has no"):
        await resolve(tag="absent")


async def test_a_challenge_in_a_second_header(front, resolve, log_in, pushed):
    async def intercept(request):
        return None if password(request) else challenge("Negotiate", 'Basic realm="r"')

    front.intercept = intercept
    log_in("p")
    assert await resolve() == pushed


async def test_each_resource_gets_the_scope_of_its_challenge(front, resolve, listed, pushed, name):
    async def intercept(request):
        if request.path == "/token":
            return web.json_response({"token": "", "access_token": request.query["scope"], "expires_in": None})
        scope = f"repository:{name}:{'metadata_read' if 'tags' in request.path else 'pull'}"
        if request.headers.get("Authorization") == f"Bearer {scope}":
            return None
        return challenge(f'Bearer realm="{front.url}/token",scope="{scope},push,delete"')

    front.intercept = intercept
    for _ in range(2):
        assert (await resolve(), await listed()) == (pushed, ["prod"])
    assert front.count("GET", "/token") == 2


async def test_a_challenge_after_a_redirect_within_the_origin(front, resolve, log_in, pushed, name):
    async def intercept(request):
        if "/old/" in request.path:
            return web.Response(status=307, headers={"Location": request.path.replace("/old/", f"/{name}/")})
        return None if password(request) else challenge("Basic")

    front.intercept = intercept
    log_in("p")
    assert await resolve("old") == pushed


async def test_another_origins_challenge_is_answered_without_credentials(front, other, resolve, log_in, pushed):
    received = set()

    async def redirect(request):
        moved = web.Response(status=307, headers={"Location": other.url + request.path})
        return moved if password(request) else challenge("Basic")

    async def intercept(request):
        received.add(header := request.headers.get("Authorization"))
        if request.path == "/token":
            return web.json_response({"token": "guest"})
        return None if header else challenge(f'Bearer realm="{other.url}/token"')

    front.intercept, other.intercept = redirect, intercept
    log_in("p")
    assert [await resolve(), await resolve()] == [pushed] * 2
    assert (received, other.count("GET", "/token")) == ({None, "Bearer guest"}, 1)


@pytest.mark.parametrize("status", [404, 405])
async def test_get_is_tried_and_remembered_where_head_fails(front, resolve, pushed, status):
    async def intercept(request):
        return web.Response(status=status) if request.method == "HEAD" else None

    front.intercept = intercept
    assert [await resolve() for _ in range(3)] == [pushed] * 3
    assert (front.count("HEAD"), front.count("GET")) == (1, 3)


async def test_a_missing_tag_does_not_cost_a_get_each_round(front, resolve, pushed, clock):
    for seconds, gets in ((60, 1), (60, 1), (MISSING_SECONDS, 1), (0, 2)):
        with pytest.raises(RegistryError, match="it has no"):
            await resolve(tag="absent")
        assert front.count("GET") == gets
        clock.skip(seconds)


def page(request, tags, link=None):
    start = tags.index(request.query["last"]) + 1 if "last" in request.query else 0
    part = tags[start : start + int(request.query.get("n", len(tags)))]
    more = link and part and part[-1] != tags[-1]
    headers = {"Link": f'<{link}?n=1000&last={part[-1]}>; rel="next"'} if more else {}
    return web.json_response({"tags": part}, headers=headers)


@pytest.mark.parametrize("count", [1000, 2000, 2500])
@pytest.mark.parametrize("quirk", ["wrong path", "no link", "ignores last", "rejects last", "rejects n", "starts over"])
async def test_a_tag_list_is_whole(front, listed, name, quirk, count):
    tags = [f"t{n}" for n in range(count)]

    async def intercept(request):
        if name not in request.path:
            return web.Response(status=404)
        if quirk.removeprefix("rejects ") in request.query:
            return web.Response(status=400)
        last = request.query.get("last")
        if (quirk == "ignores last" and last) or (quirk == "starts over" and last == tags[-1]):
            return web.json_response({"tags": tags[:1000]})
        return page(request, tags, "/v2/elsewhere/tags/list" if quirk == "wrong path" else None)

    front.intercept = intercept
    assert set(await listed()) == set(tags)


async def test_links_that_go_round_are_no_answer(front, listed):
    async def intercept(request):
        return web.json_response({"tags": ["a"]}, headers={"Link": f'<{request.path}?last=a>; rel="next"'})

    front.intercept = intercept
    with pytest.raises(RegistryError, match="circle"):
        await listed()
    assert len(front.requests) == 2


@pytest.mark.parametrize(("every", "headers", "reports"), [(1, {}, 0), (60, {"Retry-After": "60"}, 5)])
async def test_a_throttled_list_resumes_at_its_page(registries, front, listed, drive, clock, every, headers, reports):
    tags, served, reported = [f"t{n}" for n in range(5500)], [], []

    async def intercept(request):
        if served and clock.monotonic() - served[-1] < every - 0.001:
            return web.Response(status=429, headers=headers)
        served.append(clock.monotonic())
        return page(request, tags, request.path)

    async def report(error):
        reported.append(error.cause)

    front.intercept = intercept
    assert await drive(listed(registries.with_patience(45, report))) == tags
    assert (len(served), reported) == (6, ["throttled"] * reports)
    assert served[-1] - served[0] < 6 * every + 5


async def test_a_command_does_not_wait_out_a_long_retry_after(front, resolve, clock):
    async def intercept(_):
        return web.Response(status=429, headers={"Retry-After": "3600"})

    front.intercept = intercept
    clock.stop()
    errors = await asyncio.gather(*(resolve(tag=f"t{n}") for n in range(20)), return_exceptions=True)
    assert {error.cause for error in errors} == {"throttled"}
    assert len(front.requests) <= 4
