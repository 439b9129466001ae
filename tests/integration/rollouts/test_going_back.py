"""The commands that write, on real controllers. The many cases of their rules are in tests/unit/rules/patching."""

import json

import pytest
from aiohttp import web as http

from tagwake.model.labels import fingerprint_of
from tests.integration.rollouts.commands import commands, digest_of, digits, follower, released, repository
from tests.integration.rollouts.support import VERDICTS
from tests.support import others_labels
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import PAUSED, STAMP, digest, set_image


@pytest.fixture
def run(shop, tagwake):
    return commands(shop, tagwake)


async def released_twice(shop, name):
    """It has no rules, and follows with "*"."""
    web = await follower(shop, name, f"{name}:prod")
    web.good = await released(web)
    await released(web)
    return web


async def is_paused(web):
    return (await web.get())["metadata"].get("labels", {}).get(PAUSED) == "true"


async def owners(web, label):
    managers = (await web.get())["metadata"]["managedFields"]
    labels = ((each["manager"], each["fieldsV1"].get("f:metadata", {}).get("f:labels", {})) for each in managers)
    return {manager for manager, owned in labels if f"f:{label}" in owned}


async def written(web):
    """All that a command may change."""
    live = await web.get()
    notes = [await web.events(each) for each in ("Paused", "Resumed", "RolledBack", "ImageRejected", "ImageApproved")]
    return await web.image(), others_labels(live), live["metadata"]["annotations"][STAMP], notes


async def tried_and_done(run, web, verb, reason, *changes):
    """A dry run prints what the real one does, and only the real one writes."""
    before = await written(web)
    tried = await run(verb, web, "--dry-run")
    assert await written(web) == before
    done = await run(verb, web)
    assert (tried.out, tried.err) == (f"dry run: {done.out}", done.err)
    assert [line.strip() for line in done.out.splitlines()[1 : 1 + len(changes)]] == list(changes)
    (note,) = await web.events(reason)
    assert note.startswith(f"tagwake {verb}: ")
    assert note.endswith(f"{'; '.join(changes)}. By admin")
    return done


def moved(web, old, new):
    return f"web: {web.name}:prod@{digits(old)} -> {web.name}:prod@{digits(new)}"


async def test_a_pause_holds_a_push_until_it_is_resumed(shop, run):
    await shop.start()
    web = await released_twice(shop, "paused")
    await tried_and_done(run, web, "pause", "Paused", "paused: no -> yes")
    assert await owners(web, PAUSED) == {"tagwake-cli"}
    await web.push()
    assert (await tried_and_done(run, web, "resume", "Resumed", "paused: yes -> no")).err == ""
    await web.gets(web.newest)


async def test_a_resume_after_a_rollback_warns_that_the_release_comes_again(shop, run):
    await shop.start()
    web = await released_twice(shop, "back")
    await tried_and_done(run, web, "rollback", "RolledBack", moved(web, web.newest, web.good), "paused: no -> yes")
    assert (await web.image(), await owners(web, PAUSED), await web.rejected()) == (web.good, {"tagwake-cli"}, set())
    possible = await run("resume", web, "--dry-run", server=False)
    assert f"if its tag still points at {digits(web.newest)}" in possible.err
    (certain,) = await run("resume", web, "-o", "json")
    assert f"it gets {digits(web.newest)} again" in certain["warning"]
    await web.gets(web.newest)


async def test_a_rejected_release_goes_back_until_it_is_approved(shop, run):
    await shop.start()
    web = await released_twice(shop, "rejected")
    bad, label = digits(web.newest), VERDICTS + fingerprint_of(web.newest)
    changes = moved(web, web.newest, web.good), f"digest {bad}: no verdict -> rejected"
    await tried_and_done(run, web, "reject", "RolledBack", *changes)
    await web.told("ReleaseGated")
    assert (await web.image(), await is_paused(web), await owners(web, label)) == (web.good, False, {"tagwake-cli"})
    before = await written(web)
    assert "The API server would take your Approval." in (await run("approve", web, "--dry-run")).out
    assert await written(web) == before
    assert f"digest {bad}: rejected -> approved" in (await run("approve", web)).out
    await web.gets(web.newest)
    assert (await owners(web, label), await web.told("ImageApproved")) == (
        {"tagwake"},
        [f"admin approved the digest {bad}"],
    )
    assert "it was so already" in (await run("approve", web, bad)).out
    assert len(await web.events("ImageApproved")) == 1
    await web.patch({"metadata": {"labels": {VERDICTS + "0" * 40: "rejected"}}})
    assert "it was so already\n  Still rejected: 000000000000." in (await run("approve", web)).out


async def test_a_rollback_to_a_chosen_digest_keeps_the_tag(shop, run):
    await shop.start()
    web = await released_twice(shop, "chosen")
    await released(web)
    await run("rollback", web, "--to", f"{repository(web)}@{digest_of(web.good)}")
    assert await web.image() == web.good
    (again,) = await run("rollback", web, "-o", "json")
    assert (again["basis"], await web.image()) == ("same", web.good)
    await web.push()
    assert (await run("resume", web)).err == ""
    await web.gets(web.newest)


async def test_a_short_digest_is_resolved_or_refused(shop, run):
    await shop.start()
    web = await released_twice(shop, "short")
    assert "give the whole digest" in (await run("rollback", web, "--to", "8168c15df460", code=2)).err
    assert (await web.image(), await is_paused(web)) == (web.newest, False)
    await run("rollback", web, "--to", digits(web.good))
    assert await web.image() == web.good


async def test_a_rollback_after_two_bad_pushes_goes_to_the_last_healthy_image(shop, run):
    await shop.start()
    web = await shop.healthy("twice", rules=None)
    for _ in range(2):
        await web.becomes("failed", await web.push(Behaviour.CRASH_LOOPING))
    (result,) = await run("rollback", web, "-o", "json")
    assert (result["images"], result["basis"], await web.image()) == ({"web": web.good}, "healthy", web.good)


async def test_an_apply_after_a_rollback_exposes_the_bad_image_until_it_is_rejected(shop, run):
    await shop.start()
    web = await released_twice(shop, "applied")
    await run("rollback", web)
    await web.apply()
    await web.told("BadImageRunning")
    (row,) = await run("status", web, "-o", "json", code=1)
    assert (row["state"], row["running"]) == ("exposed", web.tag)
    assert "tagwake reject" in row["reason"]
    await run("reject", web)
    assert (await web.image(), await web.rejected()) == (web.good, {fingerprint_of(web.newest)})
    assert (await run("resume", web)).err == ""
    await web.apply()
    await web.gets(web.good)


async def test_a_rollback_deletes_a_stateful_sets_crashed_pod(shop, run):
    await shop.start()
    db = await shop.healthy("db", rules=None, kind="StatefulSet", replicas=2)
    await db.becomes("failed", await db.push(Behaviour.CRASH_LOOPING))
    assert "would be deleted" in (await run("rollback", db, "--dry-run")).out
    assert "Deleted pod db-1," in (await run("rollback", db)).out
    await db.becomes("healthy", db.good)


@pytest.mark.parametrize("verb", ["pause", "rollback", "reject"])
async def test_a_label_that_kubectl_set_becomes_ours_too(shop, run, verb):
    """Flux removes a label that only kubectl owns."""
    await shop.start()
    web = await released_twice(shop, "web")
    label = VERDICTS + fingerprint_of(web.newest) if verb == "reject" else PAUSED
    await web.cluster.kubectl("label", web.target, "-n", web.namespace, f"{PAUSED}=true")
    if verb == "reject":
        await web.cluster.kubectl("label", web.target, "-n", web.namespace, f"{label}=rejected")
    assert await owners(web, label) == {"kubectl-label"}
    await run(verb, web)
    assert "tagwake-cli" in await owners(web, label)


async def test_a_resume_lifts_a_pause_that_kubectl_owns_too(shop, run):
    await shop.start()
    web = await released_twice(shop, "web")
    await web.cluster.kubectl("label", web.target, "-n", web.namespace, f"{PAUSED}=true")
    await run("pause", web)
    await run("resume", web)
    assert not await is_paused(web)


async def test_a_rollback_by_image_takes_back_only_those_on_the_newest(shop, run):
    await shop.start()
    production, staging = [await follower(shop, name, "app:2.0.0", "web semver:2.x") for name in ("live", "staging")]
    await released(staging)
    await production.becomes("healthy", staging.newest)
    good = await released(staging, "2.1.0")
    await production.becomes("healthy", good)
    await production.patch({"metadata": {"labels": {PAUSED: "true"}}})
    await released(staging, "2.2.0")
    for _ in range(2):  # a script may retry
        said = await run("rollback", "--image", repository(staging))
        assert f"deploy/live in {shop.namespace} paused, and not rolled back" in said.out
        assert (await production.image(), await staging.image(), await is_paused(staging)) == (good, good, True)


async def test_a_digest_is_rejected_for_every_follower(shop, run):
    await shop.start()
    runner = await released_twice(shop, "base")
    newcomer, other = await follower(shop, "newcomer", "base:prod"), await follower(shop, "other", "base:next")
    await newcomer.gets(runner.newest)
    await released(other)
    everyone, bad = (runner, newcomer, other), f"{repository(runner)}@{digest_of(runner.newest)}"

    said = await run("reject", "--image", bad, code=1)
    assert [await each.image() for each in everyone] == [runner.good, runner.newest, other.newest]
    assert [await each.rejected() for each in everyone] == [{fingerprint_of(bad)}] * 3
    assert "deploy/newcomer" in said.err
    assert "--to IMAGE" in said.err
    assert "still runs it" in said.out
    await newcomer.told("BadImageRunning")
    await shop.app.announce(other.tag, digest_of(bad))
    await other.told("ReleaseGated")

    await run("approve", "--image", bad)
    await runner.gets(runner.newest)
    await other.gets(f"{other.tag}@{digest_of(bad)}")


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
async def test_with_no_tagwake_running_a_rollback_goes_to_the_image_that_ci_wrote_before(shop, run, kind):
    await shop.start()
    web = await (released_twice(shop, "web") if kind == "Deployment" else shop.healthy("db", None, kind))
    await shop.stop()
    images = [f"{web.tag}@{digest(f'{web.name} {each}')}" for each in (2, 3, 4)]
    for image in images:
        generation = (await web.patch(set_image(image)))["metadata"]["generation"]

        async def is_seen(generation=generation):
            return (await web.status())["observedGeneration"] >= generation

        await web.until(is_seen, "have a new revision")
    for _ in range(2):
        assert "last healthy" not in (await run("rollback", web)).out
        assert await web.image() == images[1]


async def test_with_no_tagwake_running_the_commands_understand_a_rollback_by_the_last_release(shop, run):
    """That left the stamp as it was."""
    await shop.start()
    web = await released_twice(shop, "web")
    await shop.stop()
    await web.patch([*set_image(web.good), {"op": "add", "path": "/metadata/labels", "value": {PAUSED: "true"}}])
    assert digits(web.newest) in (await run("resume", web, "--dry-run", server=False)).err
    await run("rollback", web)
    await run("reject", web)
    assert (await web.image(), await web.rejected()) == (web.good, {fingerprint_of(web.newest)})
    assert (await run("resume", web, server=False)).err == ""


@pytest.mark.parametrize("status", [400, 403, 422])
async def test_an_override_that_is_refused_does_not_stand_in_the_way_back(shop, run, api, cluster, status):
    await shop.start()
    web = await released_twice(shop, "web")
    overrides = {"labelsOverrider": [{"operator": "add", "value": {"v": "{tag}"}}]}
    await shop.stop()
    await web.patch({"metadata": {"annotations": {"tagwake.dev/overrides": json.dumps(overrides)}}})

    async def refuse_the_label(request):
        if request.method == "PATCH" and "/metadata/labels/v" in await request.text():
            return http.json_response({"message": "a policy says no"}, status=status)
        return None

    api.intercept = refuse_the_label
    said = await run("rollback", web, "--kubeconfig", cluster.write_kubeconfig(url=api.url, namespace=shop.namespace))
    assert "overrides are left as they were" in said.err
    assert "a policy says no" in said.err
    assert (await web.image(), others_labels(await web.get())) == (web.good, {PAUSED: "true"})


@pytest.mark.parametrize("verb", ["rollback", "reject"])
async def test_a_command_that_races_with_a_release_writes_nothing(shop, run, api, cluster, verb):
    await shop.start()
    web = await released_twice(shop, "web")

    async def release_first(request):
        if request.query.get("fieldManager") == "tagwake-cli":
            api.intercept = None
            await web.gets(await web.push())

    api.intercept = release_first
    env = {"KUBECONFIG": str(cluster.write_kubeconfig(url=api.url, namespace=shop.namespace))}
    result = await run(verb, web, env=env, code=2)
    assert (result.out, "nothing was written" in result.err) == ("", True)
    image, labels, _, notes = await written(web)
    assert (image, labels, any(notes)) == (web.newest, {}, False)


@pytest.mark.parametrize(
    ("words", "error"),
    [
        pytest.param(["rollback", "deploy/web", "--to", ""], "--to is empty", id="empty-flag"),
        pytest.param(["approve", "deploy/web", ""], "an argument is empty", id="empty-argument"),
        pytest.param(["reject", "--image", "127.0.0.1:1/web:prod"], "has no digest", id="no-digest"),
        pytest.param(["rollback", "--image", f"127.0.0.1:1/web@{digest('unused')}"], "no workload runs", id="unused"),
    ],
)
async def test_bad_input_is_an_error(tagwake, words, error):
    assert error in (await tagwake(*words, code=2)).err
