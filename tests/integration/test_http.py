"""`/v1/images` and the hooks."""

import asyncio
import io
import json
import time

import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import rsa

from tagwake.errors import BadInput, Unavailable
from tagwake.runtime import http
from tagwake_indexer.http import google
from tagwake_indexer.sweep.rounds import MAX_UNFOLLOWED
from tests.support import D1, D2, ROOT, R
from tools.sandbox.objects import images_of, workload
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy
from tools.sandbox.service import AS_HOOK, HOOK_SECRET, TOKEN

TAG = f"{R}:prod"
CASES = json.loads((ROOT / "tests/data/cases/webhooks.json").read_text())


async def post(app, path, **options):
    options.setdefault("headers", AS_HOOK if path.startswith("/hooks/") else None)
    async with app.session.post(app.url + path, **options) as response:
        return response.status, await response.json()


def push(host, path, tag, digest, **more):
    return {
        "events": [
            {
                "action": "push",
                "target": {"repository": path, "tag": tag, "digest": digest},
                "request": {"host": host},
                **more,
            }
        ]
    }


async def test_announce_rolls_a_workload_and_the_tag_is_listed(cluster, ns, start, rolled, tagwake):
    app = await start()
    await tagwake("announce", f"{TAG}@{D1}", "--server", app.url)
    await rolled(await cluster.create(workload("web", ns, f"web={TAG}")), f"{TAG}@{D1}")
    (known,) = (await (await app.session.get(f"{app.url}/v1/images")).json())["images"]
    assert (known["name"], known["image"]) == (TAG, f"{R}@{D1}")
    refused = await tagwake("announce", f"{TAG}@{D1}", "--server", app.url, env={"TAGWAKE_TOKEN": "wrong"}, code=2)
    assert "answered 401" in refused.err


async def test_every_vendors_samples_through_the_real_route(start, monkeypatch, capsys):
    for vendor in {case["vendor"] for case in CASES}:
        monkeypatch.setenv(f"TAGWAKE_HOOK_SECRET_{vendor.upper()}", "example-secret\n")
    app = await start("--hook-host", "nexus=nexus.example.com")
    for case in CASES:
        path, body = f"/hooks/{case['vendor']}", json.dumps(case["body"], separators=(",", ":"))
        expected = [f"{each['repository']}:{each['tag']}" for each in case["expect"] if each["digest"]]
        assert await post(app, f"{path}?token=example-secret", data=body, headers=case["headers"]) == (
            200,
            {"accepted": expected},
        )
        # The shared secret does not open a vendor that has its own secret.
        assert (await post(app, f"{path}?token=example-secreT", data=body))[0] == 401
    assert "example-secre" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/images", b"{", 400, "not JSON"),
        ("/v1/images", json.dumps({"name": TAG, "image": R}).encode(), 400, "is not REPOSITORY@DIGEST"),
        (
            "/v1/images",
            json.dumps({"name": TAG, "image": f"{R}@{D1}", "time": "2025-01-01T00:00:00"}).encode(),
            400,
            "time: ",
        ),
        (
            "/v1/images",
            json.dumps({"kind": "ImageStreamTag", "name": "a/b:c", "image": R}).encode(),
            400,
            "only a DockerImage",
        ),
        ("/hooks/harbor", b"{}", 400, "type is missing"),
        ("/hooks/harbor", b" " * (2**20 + 1), 413, "larger than 1048576"),
        ("/hooks/harbour", b"{}", 404, "the vendors are"),
    ],
    ids=range(7),
)
async def test_a_bad_request_is_told_why(start, path, body, status, cause):
    answered, reply = await post(await start(), path, data=io.BytesIO(body))
    assert answered == status
    assert cause in reply["error"]


async def test_an_endless_body_is_cut_off(start):
    async def endless():
        for _ in range(64):
            yield b" " * 2**16

    assert (await post(await start(), "/hooks/harbor", data=endless()))[0] == 413


async def test_a_slow_client_is_dropped(start):
    app = await start()

    async def answer_to(sent):
        reader, writer = await asyncio.open_connection(*app.address.split(":"))
        writer.write(f"POST /hooks/harbor HTTP/1.1\r\nHost: x\r\n{sent}".encode())
        answer = await asyncio.wait_for(reader.read(12), 30)
        writer.close()
        return answer

    # Together, as aiohttp times these by the real clock.
    answers = await asyncio.gather(answer_to("Content-Le"), answer_to("Content-Length: 9\r\n\r\n{"))
    assert answers == [b"", b"HTTP/1.1 408"]


async def test_slow_clients_without_a_secret_make_room_for_a_valid_hook(start):
    app, slow = await start(), []
    for _ in range(http.MAX_ARRIVING_BODIES + 1):
        slow.append(await asyncio.open_connection(*app.address.split(":")))
        slow[-1][1].write(b"POST /hooks/harbor HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{")
    answers = [asyncio.create_task(reader.read(12)) for reader, _ in slow]
    await asyncio.wait(answers, return_when=asyncio.FIRST_COMPLETED)  # so the limit has been reached
    assert await post(app, "/hooks/distribution", json=push("reg.example", "a", "b", D1)) == (
        200,
        {"accepted": ["reg.example/a:b"]},
    )
    await until(lambda: sum(each.done() for each in answers) >= 2, "the second to make room")
    assert [each.result() for each in answers if each.done()] == [b"HTTP/1.1 408"] * 2
    for _, writer in slow:
        writer.close()


async def test_too_many_requests_at_once_are_refused(start, monkeypatch):
    monkeypatch.setattr(http, "MAX_HANDLED_BODIES", 1)
    app, taken, broker_answers = await start(), asyncio.Event(), asyncio.Event()

    async def slow_append(*_):
        taken.set()
        await broker_answers.wait()

    monkeypatch.setattr(app.indexer._topics, "append", slow_append)
    first = asyncio.create_task(app.announce(TAG, D1))
    await taken.wait()
    assert (await post(app, "/hooks/harbor", json={}))[0] == 503
    broker_answers.set()
    await first
    assert (await post(app, "/hooks/harbor", json={}))[0] == 400


async def test_a_flood_of_hooks_is_bounded_and_an_announcement_before_its_workload_still_counts(
    cluster, ns, start, rolled
):
    app = await start()
    image = await app.announce(TAG, D1)
    for batch in range(0, MAX_UNFOLLOWED + 1000, 500):
        events = [push("reg.example", "other", f"b{n}", D2)["events"][0] for n in range(batch, batch + 500)]
        assert (await post(app, "/hooks/distribution", json={"events": events}))[0] == 200
    await until(lambda: len(list(app.reactor._tags.table)) == MAX_UNFOLLOWED + 1, "the oldest to be dropped")
    await rolled(await cluster.create(workload("web", ns, f"web={TAG}")), image)


async def test_with_no_token_everything_is_closed(start, monkeypatch):
    monkeypatch.setenv("TAGWAKE_TOKEN", "")
    monkeypatch.setenv("TAGWAKE_HOOK_SECRET", "")
    app = await start()
    for path in ("/v1/images", "/hooks/harbor", "/hooks/quay?token="):
        status, reply = await post(app, path, json={}, headers={"Authorization": "Bearer "})
        assert (status, "closed" in reply["error"]) == (401, True)


async def test_a_late_hook_is_only_a_hint(cluster, ns, registry, start, rolled):
    tag, stale = f"{registry.host}/{ns}:prod", await registry.push(ns, "prod")
    app = await start(poll=registry.host, every=3600)
    thing = await cluster.create(workload("web", ns, f"web={tag}"))
    await rolled(thing, f"{tag}@{stale}")
    current = await registry.push(ns, "prod")
    await post(app, "/hooks/distribution", json=push(registry.host, ns, "prod", stale))
    await rolled(thing, f"{tag}@{current}")

    current = await registry.push(ns, "prod")
    await post(
        app, f"/hooks/quay?token={HOOK_SECRET}", json={"docker_url": f"{registry.host}/{ns}", "updated_tags": ["prod"]}
    )
    await rolled(thing, f"{tag}@{current}")


async def test_a_hook_for_a_tag_that_is_not_there_changes_nothing_and_says_so(
    sandbox, cluster, ns, registry, start, rolled, event
):
    front = await Proxy.start(sandbox, registry.url)
    running = f"{front.host}/{ns}:v1.0.0@{await registry.push(ns, 'v1.0.0')}"
    app = await start(poll=front.host, every=3600)
    thing = await cluster.create(workload("web", ns, f"web={front.host}/{ns} semver:*"))
    await rolled(thing, running)
    assert await post(app, "/hooks/distribution", json=push(front.host, ns, "v2.0.0", D2)) == (200, {"accepted": []})
    await event("RegistryError", f"404: it has no {front.host}/{ns}:v2.0.0")
    assert (images_of(await cluster.get(thing)), front.count("HEAD", "v2.0.0")) == ([running], 3)


@pytest.mark.parametrize("status", [401, 500, 503])
async def test_a_hook_deploys_nothing_that_a_polled_registry_does_not_confirm(
    sandbox, cluster, ns, registry, start, status
):
    front = await Proxy.start(sandbox, registry.url)

    async def down(_):
        return web.Response(status=status)

    front.intercept = down
    things = [await cluster.create(workload("web", ns, f"web={front.host}/{ns}:prod"))]
    app = await start(poll=front.host, every=3600)
    for path in (ns, "later"):
        hook = push(front.host, path, "prod", D1, timestamp="2026-01-01T00:00:00Z")
        assert await post(app, "/hooks/distribution", json=hook) == (200, {"accepted": []})
    assert front.count("HEAD", "later") == 0
    things.append(await cluster.create(workload("later", ns, f"web={front.host}/later:prod")))
    await until(lambda: len(app.reactor._tags.table.problems()) == 2, "both failures")
    await app.settled()
    assert [images_of(await cluster.get(each)) for each in things] == [["placeholder"]] * 2


async def test_each_secret_opens_only_its_own_routes(start, monkeypatch):
    monkeypatch.setenv("TAGWAKE_READ_TOKEN", "reader")
    app = await start()

    async def statuses(secret):
        headers = {"Authorization": f"Bearer {secret}"}
        read = await app.session.get(f"{app.url}/v1/history", headers=headers)
        announce = await post(app, "/v1/images", json={"name": TAG, "image": f"{R}@{D1}"}, headers=headers)
        return read.status, announce[0], (await post(app, "/hooks/gitlab", json={"events": []}, headers=headers))[0]

    assert await statuses(TOKEN) == (200, 200, 401)
    assert await statuses("reader") == (200, 403, 401)
    assert await statuses(HOOK_SECRET) == (401, 401, 200)


async def test_a_hook_that_sends_the_token_is_told_which_variable_to_set(start, monkeypatch):
    monkeypatch.delenv("TAGWAKE_HOOK_SECRET")
    status, reply = await post(await start(), f"/hooks/dockerhub?token={TOKEN}", json={})
    assert (status, "TAGWAKE_HOOK_SECRET_DOCKERHUB or else TAGWAKE_HOOK_SECRET" in reply["error"]) == (401, True)


@pytest.mark.parametrize("variable", ["TAGWAKE_READ_TOKEN", "TAGWAKE_HOOK_SECRET", "TAGWAKE_HOOK_SECRET_QUAY"])
async def test_a_lesser_secret_may_not_equal_the_token(start, monkeypatch, variable):
    monkeypatch.setenv(variable, TOKEN)
    with pytest.raises(BadInput, match=f"{variable} has the value of TAGWAKE_TOKEN"):
        await start()


async def test_commands_read_with_the_read_token_and_cannot_announce(start, tagwake, monkeypatch):
    monkeypatch.setenv("TAGWAKE_READ_TOKEN", "reader")
    server, env = ("--server", (await start()).url), {"TAGWAKE_TOKEN": ""}
    assert await tagwake("history", "-o", "json", *server, env=env) == []
    assert "only reads" in (await tagwake("announce", f"{TAG}@{D1}", *server, env=env, code=2)).err


async def test_an_oidc_token_must_be_googles_for_our_audience_and_account(sandbox, registry, start, monkeypatch):
    key, forged = (rsa.generate_private_key(65537, 2048) for _ in range(2))
    keys = await Proxy.start(sandbox, registry.url)

    async def publish_key(_):
        return web.json_response(
            {"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "k"}]}
        )

    keys.intercept = publish_key
    monkeypatch.setattr(google, "KEYS_URL", keys.url)
    app = await start("--gar-service-account", "push@example.test", "--gar-audience", "tagwake")
    good = {
        "iss": "https://accounts.google.com",
        "aud": "tagwake",
        "email": "push@example.test",
        "email_verified": True,
        "exp": time.time() + 600,
    }

    async def status(signer=key, kid="k", **claims):
        token = jwt.encode(good | claims, signer, "RS256", {"kid": kid})
        return (await post(app, "/hooks/gar", json={"action": "DELETE"}, headers={"Authorization": f"Bearer {token}"}))[
            0
        ]

    assert await status() == 200
    for wrong in (
        {"signer": forged},
        {"kid": "x"},
        {"aud": "x"},
        {"email": "x"},
        {"iss": "x"},
        {"exp": 1},
        {"email_verified": False},
    ):
        assert await status(**wrong) == 401
    assert len(keys.requests) == 1


@pytest.mark.parametrize("answer", [b"<html>Sign in</html>", b"\xff", b"[]", b'{"keys": []}'])
async def test_signing_keys_that_cannot_be_read_are_no_fault_of_the_token(sandbox, registry, monkeypatch, answer):
    async def publish(_):
        return web.Response(body=answer)

    keys = await Proxy.start(sandbox, registry.url)
    keys.intercept = publish
    monkeypatch.setattr(google, "KEYS_URL", keys.url)
    token = jwt.encode({}, "k" * 32, "HS256", {"kid": "k"})
    with pytest.raises(Unavailable, match="cannot fetch Google's signing keys"):
        await google.GoogleTokens("push@example.test", "tagwake").check(f"Bearer {token}")


@pytest.mark.parametrize(
    ("region", "action", "host"),
    [
        ("eu-west-1", "REPLICATE", "dkr.ecr.eu-west-1.amazonaws.com"),
        ("eu-west-1", "PUSH", "dkr-ecr.eu-west-1.on.aws"),
        ("us-gov-west-1", "PUSH", "dkr.ecr-fips.us-gov-west-1.amazonaws.com"),
        ("us-east-1", "PUSH", "dkr-ecr-fips.us-east-1.on.aws"),
        ("cn-north-1", "PUSH", "dkr.ecr.cn-north-1.amazonaws.com.cn"),
        ("cn-north-1", "REPLICATE", "dkr-ecr.cn-north-1.on.amazonwebservices.com.cn"),
    ],
)
async def test_ecrs_hook_reaches_a_follower_by_any_of_its_hosts(cluster, ns, start, rolled, region, action, host):
    tag, app = f"111122223333.{host}/acme/web:prod", await start()  # which contacts no registry
    thing = await cluster.create(workload("web", ns, f"web={tag}"))
    await app.settled()
    detail = {"result": "SUCCESS", "action-type": action, "repository-name": "acme/web", "image-tag": "prod"}
    event = {"detail-type": "ECR", "account": "111122223333", "region": region, "detail": detail | {"image-digest": D1}}
    _, answer = await post(app, "/hooks/ecr", json=event)
    await rolled(thing, f"{tag}@{D1}")
    assert len(answer["accepted"]) <= 2
