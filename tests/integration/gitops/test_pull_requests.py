"""Pull requests, on real Gitea under Argo CD, and on stand-ins for GitHub and GitLab."""

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.integration.gitops import forges
from tests.integration.gitops.support import PULL_REQUEST, ROLLS_BACK, rejects, says
from tools.sandbox.cluster import RequestFailed
from tools.sandbox.gitea import USER
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.process import until

pytestmark = pytest.mark.gitops


class Pulls:
    def __init__(self, gitea, name):
        self.gitea, self.path = gitea, f"/repos/{USER}/{name}"

    async def listed(self, state="open"):
        return await self.gitea.call("GET", f"{self.path}/pulls?state={state}")

    async def only(self, containing):
        async def found():
            listed = await self.listed()
            return listed[0] if len(listed) == 1 and containing in listed[0]["body"] else None

        return await until(found, f"one open pull request with {containing}", every=0.2)

    async def none(self):
        async def is_so():
            return not await self.listed()

        await until(is_so, "no open pull request", every=0.2)

    async def squash(self, request):
        async def is_merged():
            how = {"Do": "squash", "MergeMessageField": "no trailer", "delete_branch_after_merge": True}
            try:
                await self.gitea.call("POST", f"{self.path}/pulls/{request['number']}/merge", how)
            except RequestFailed as error:
                if error.status != 405:  # just after a push
                    raise
                return False
            return True

        await until(is_merged, "the merge", every=0.3)


@pytest.fixture
def pulls(gitea, ns):
    return Pulls(gitea, ns)


async def test_one_is_opened_updated_withdrawn_by_a_freeze_and_squashed(team, pulls, tagwake):
    (web,) = await team.running(f"{PULL_REQUEST}\nwindows: Mon-Sun 00:00-24:00 UTC")
    first = await pulls.only(await web.push())
    assert first["html_url"] in await says(web, "proposed", "pull request")
    assert "windows do not bind the merge" in first["body"]
    second = await pulls.only(image := await web.push())
    assert second["number"] == first["number"]

    await tagwake("freeze", "-n", team.namespace)
    await pulls.none()
    await says(web, "gated", "frozen")
    await tagwake("unfreeze", "-n", team.namespace)
    third = await pulls.only(image)
    assert (third["number"] > second["number"], await web.rejected(), await web.image()) == (True, set(), web.good)

    await pulls.squash(third)
    await web.proven(image)
    assert (await web.stamp())["web"]["previous"] == web.good
    await team.git.revert()
    await team.argo.refresh(team.apps[0])
    await rejects(web, image)
    await says(web, "gated", "is rejected")
    assert (await web.image(), await pulls.listed()) == (web.good, [])


async def test_a_review_is_never_carried_over_and_closing_rejects(team, pulls, gitea, tagwake):
    (web,) = await team.running(PULL_REQUEST)
    first = await pulls.only(await web.push())
    await gitea.call("POST", f"{pulls.path}/pulls/{first['number']}/reviews", {"event": "APPROVED"}, gitea.reviewer)
    second = await pulls.only(image := await web.push())
    assert second["number"] != first["number"]

    await team.stop()  # all that it must know is in the forge
    await gitea.call("PATCH", f"{pulls.path}/pulls/{second['number']}", {"state": "closed"})
    await team.start()
    await web.announce()
    await rejects(web, image)
    assert len(await web.rejected()) == 1

    await tagwake("approve", "deploy/web", image.partition("@")[2])
    await pulls.only(image)
    await tagwake("reject", "deploy/web", image.partition("@")[2])
    await pulls.none()


async def test_a_refused_way_back_opens_a_pull_request_and_says_that_the_bad_image_runs(team, pulls, gitea, tagwake):
    (web,) = await team.running(f"{PULL_REQUEST}\nonFailure: rollback")
    await gitea.call("POST", f"{pulls.path}/branch_protections", {"rule_name": "main"})
    await pulls.squash(await pulls.only(bad := await web.push(Behaviour.CRASH_LOOPING)))
    revert = await pulls.only("A bad image keeps running")
    assert revert["html_url"] in await says(web, "exposed", "pull request")
    assert await web.image() == bad
    await web.told("BadImageRunning")

    async def is_told():
        return any("it still runs" in each["data"]["cause"] for each in await tagwake("history", "-o", "json"))

    await until(is_told, "an outcome for chat", every=0.5)
    await pulls.squash(revert)
    await web.proven(web.good)


async def test_a_protected_branch_holds_a_release_until_it_opens(team, pulls, gitea):
    (web,) = await team.running(ROLLS_BACK)
    await gitea.call("POST", f"{pulls.path}/branch_protections", {"rule_name": "main"})
    image = await web.push()
    assert "protected" in await says(web, "failing", "write: pull-request")
    assert await team.app.metric("tagwake_git_failing", repository="ops") == 1
    await gitea.call("DELETE", f"{pulls.path}/branch_protections/main")
    await web.proven(image)


@pytest.mark.parametrize("kind", ["github", "github app", "gitlab"])
async def test_the_other_forges(local, sandbox, kind, monkeypatch, tmp_path, tagwake):
    forge = await (forges.GitLab if kind == "gitlab" else forges.GitHub)().start(sandbox)
    keys = {"forge": kind.split()[0], "api": forge.server.url}
    monkeypatch.setenv("TAGWAKE_GIT_TOKEN_OPS", forges.TOKEN)
    if kind == "github app":
        key, pem = rsa.generate_private_key(65537, 2048), serialization.PrivateFormat.TraditionalOpenSSL
        (tmp_path / "app.pem").write_bytes(
            key.private_bytes(serialization.Encoding.PEM, pem, serialization.NoEncryption())
        )
        forge.app_key, forge.tokens = key.public_key(), set()
        keys["githubApp"] = {"id": 1234, "key": str(tmp_path / "app.pem")}
    local.configure(**keys)
    for number in range(60):
        forge.add(f"feature-{number}", "main", "Someone else's", "")
    (web,) = await local.running(f"{PULL_REQUEST}\napproval: required")

    async def offered():
        image, reason = await web.push(), "fixes #1 `@all` /merge"
        await says(web, "gated", image)
        await tagwake("approve", "deploy/web", image.partition("@")[2], "--reason", reason)
        await says(web, "proposed", f"{image} is in the pull request")
        return image, forge.requests[-1]

    _, first = await offered()
    assert "admin approved it`, because `fixes #1 '@all' /merge`" in first["text"]
    stranger = forge.add(first["head"], "main", first["title"], first["text"], fork=True)
    stranger["state"], first["approved"] = "closed", True
    image, second = await offered()
    assert (first["state"], second["state"], second["head"]) == ("closed", "open", first["head"])

    second["state"] = "closed"
    await rejects(web, image)
    image, third = await offered()
    await local.git.git("fetch", "origin", third["head"])
    await local.git.git("push", "origin", "FETCH_HEAD:main")
    third["state"] = "merged"
    await says(web, "committed")
    await local.apply()
    await web.proven(image)
    assert (len(await web.rejected()), len(forge.requests)) == (1, 64)
