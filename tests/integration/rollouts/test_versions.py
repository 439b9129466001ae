"""Versions, from a real registry's labels."""

import hashlib

import pytest

from tests.integration.rollouts.commands import digest_of, follower, released, repository
from tests.integration.rollouts.support import ROLLOUT
from tools.sandbox.objects import workload
from tools.sandbox.proxy import Proxy


def commit(number):
    return hashlib.sha1(str(number).encode()).hexdigest()


@pytest.fixture
async def pipeline(shop, cluster, registry, ns):
    """`staging` and `prod` follow one tag, and prod takes what staging has proven once someone approves it."""
    tag, made = f"{registry.host}/{ns}/api:main", []
    first = await registry.push(f"{ns}/api", "main", revision=commit(0))
    for name, rules in (("staging", "soak: 0"), ("prod", "soak: 0\nafter: deploy/staging\napproval: required")):
        made.append(web := await follower(shop, name, "unused"))
        await cluster.delete(web.manifest)
        web.manifest = workload(name, ns, "*", {"web": f"{tag}@{first}"}, annotations={ROLLOUT: rules})
        await cluster.create(web.manifest)
    await shop.start(poll=registry.host)
    await made[1].shows(version=commit(0)[:12], health="healthy")

    async def push(number):
        image = f"{tag}@{await registry.push(f'{ns}/api', 'main', revision=commit(number))}"
        await made[0].proven(image)
        return image

    return *made, push


async def test_a_commit_is_found_approved_awaited_and_rejected_by_its_first_characters(pipeline, tagwake, ns):
    staging, prod, push = pipeline
    image, short = await push(1), commit(1)[:7]
    await prod.shows(next=commit(1)[:12], waitsFor="approval")

    async def where():
        return {
            each["workload"]: (each["presence"], each["waitsFor"])
            for each in await tagwake("where", short, "-n", ns, "-o", "json")
        }

    assert await where() == {"deploy/staging": ("runs", None), "deploy/prod": ("waits", "approval")}
    board = (await tagwake("where", "-n", ns)).out.splitlines()
    assert board[1].split() == ["deploy/prod", commit(0)[:12], "->", commit(1)[:12], "(approval)"]
    await tagwake("approve", prod.target, short)
    await tagwake("wait", f"{image.partition('@')[0]}@{short}")
    assert await prod.image() == image
    await tagwake("reject", prod.target, short)
    assert (await where())["deploy/prod"] == ("rejected", None)
    await tagwake("rollback", staging.target, "--to", commit(0)[:7])
    assert await staging.image() == await prod.image() != image
    assert "No workload has" in (await tagwake("where", "0000000", "-n", ns, code=1)).err


async def test_an_approval_can_name_a_proven_version_however_many_pushes_have_come_since(pipeline, tagwake):
    _, prod, push = pipeline
    wanted, *_, last = [await push(number) for number in range(1, 14)]
    twin = await push(13)
    await prod.shows(next=commit(13)[:12])
    await prod.until(lambda: knows(prod, twin), "know the last version")
    refused = await tagwake("approve", prod.target, commit(13)[:7], code=2)
    assert (digest_of(last) in refused.err, digest_of(twin) in refused.err) == (True, True)
    await tagwake("approve", prod.target, commit(1)[:7])
    await prod.gets(wanted)


async def knows(web, image):
    return image in (await web.follower())["status"].get("detail", {}).get("versions", ())


async def test_a_label_is_read_once_and_only_for_a_workload_with_rules(shop, sandbox, cluster, registry, ns):
    proxy, asked = await Proxy.start(sandbox, registry.url), []

    async def note(request):
        asked.append((request.method, request.path))

    proxy.intercept, host = note, proxy.url.removeprefix("http://")
    webs = []
    for name, path, rules in (("plain", "plain", None), ("one", "ruled", "soak: 0"), ("two", "ruled", "soak: 0")):
        await registry.push(f"{ns}/{path}", "main", path, revision=commit(path))
        webs.append(web := await follower(shop, name, "unused", rules=rules))
        await web.patch(
            {"spec": {"template": {"spec": {"containers": [{"name": "web", "image": f"{host}/{ns}/{path}:main"}]}}}}
        )
    for _ in range(2):
        await shop.start(poll=host)
        await (await follower(shop, f"marker-{_}", "unused")).shows(state="unknown")
        for each in webs[1:]:
            await each.shows(version=commit("ruled")[:12], state="current")
    assert [path.split("/")[3] for method, path in asked if "/blobs/" in path] == ["ruled"]


async def test_under_a_policy_the_tag_is_the_version_and_commands_take_labels_and_several_names(shop, tagwake, ns):
    await shop.start()
    webs = [
        await follower(shop, name, "app:1.0.0", "web semver:1.x", "soak: 0", labels={"team": "shop"}) for name in "ab"
    ]
    good = await released(webs[0], "1.1.0")
    await webs[1].proven(good)
    await webs[1].proven(await released(webs[0], "1.2.0"))
    await webs[1].shows(version="1.2.0")
    await tagwake("-n", ns, "rollback", "deploy", "a", "b", "--to", "1.1.0")
    assert [await each.image() for each in webs] == [good, good]
    said = await tagwake("resume", "-l", "team=shop", "--offline", "-o", "yaml")
    assert said.out.count("- key: deployments.apps/") == 2
    assert "no workload in the namespace" in (await tagwake("pause", "-l", "team=none", code=2)).err


async def test_a_version_that_was_pushed_twice_is_not_taken_for_the_second(shop, tagwake, person):
    await shop.start()
    web = await follower(shop, "web", "app:1.0.0", "web semver:1.x", "soak: 0")
    await released(web, "1.1.0")
    await web.set_rules("approval: required")
    web.tag, builds = f"{repository(web)}:1.2.0", []
    for _ in range(2):
        builds.append(await web.push())
        await web.until(lambda: knows(web, builds[-1]), "know that build")
    refused = await tagwake("approve", web.target, "1.2.0", code=2)
    assert [digest_of(each) in refused.err for each in builds] == [True, True]
    assert "has taken its place" in (await tagwake("approve", web.target, digest_of(builds[0]), code=1)).out
    approver = await person("approver", "tagwake-approver")
    assert "give -n" in (await approver("approve", "--image", f"{repository(web)}@1.2.0", code=2)).err
