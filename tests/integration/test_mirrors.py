"""`--registry-mirror`. The origin is a server too, so that a request to it would be seen."""

import base64
import json

import pytest
from aiohttp import web

from tools.sandbox.objects import workload
from tools.sandbox.proxy import Proxy
from tools.sandbox.service import AS_HOOK


@pytest.fixture
async def origin(sandbox):
    return await Proxy.start(sandbox, upstream="")


@pytest.fixture
async def mirror(sandbox, registry):
    return await Proxy.start(sandbox, registry.url)


async def test_the_mirror_is_asked_and_the_origins_name_is_written(
    cluster, ns, registry, origin, mirror, start, rolled
):
    path, repository = f"cache/{ns}", f"{origin.host}/{ns}"
    tagged, versioned = await registry.push(path, "prod"), await registry.push(path, "1.2.0")
    follow = f"a={repository}:prod\nb={repository} semver:1.x"
    thing = await cluster.create(workload("web", ns, follow, {"a": "x", "b": "x"}))
    flags = (f"--registry-mirror={origin.host}={mirror.url}/v2/cache", "--allow-registry", origin.host)
    app = await start(*flags, "--poll-interval", 3600)
    await rolled(thing, f"{repository}:prod@{tagged}", f"{repository}:1.2.0@{versioned}")

    target = {"repository": path, "tag": "prod", "digest": (pushed := await registry.push(path, "prod"))}
    hook = {"events": [{"action": "push", "target": target, "request": {"host": mirror.host}}]}
    (await app.session.post(f"{app.url}/hooks/distribution", json=hook, headers=AS_HOOK)).release()
    await rolled(thing, f"{repository}:prod@{pushed}", f"{repository}:1.2.0@{versioned}")
    assert (origin.requests, mirror.count("HEAD")) == ([], mirror.count("HEAD", f"ns={origin.host}"))


async def test_only_the_mirrors_own_login_goes_there_and_its_failure_names_it(
    cluster, ns, origin, mirror, tagwake, tmp_path
):
    logins = set()

    async def refuse(request):
        logins.add(base64.b64decode(request.headers.get("Authorization", "Basic ")[6:]))
        return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="mirror"'})

    mirror.intercept = refuse
    auths = {each.host: {"username": name, "password": "p"} for name, each in (("origin", origin), ("mirror", mirror))}
    (tmp_path / "config.json").write_text(json.dumps({"auths": auths}))
    await cluster.create(workload("web", ns, f"web={origin.host}/{ns}:prod"))
    (row,) = await tagwake("status", f"--registry-mirror={origin.host}={mirror.url}", "-o", "json", code=1)
    assert (row["state"], mirror.host in row["reason"]) == ("registry-error", True)
    assert f"at the mirror of {origin.host}" in row["reason"]
    assert (logins, origin.requests) == ({b"", b"mirror:p"}, [])
