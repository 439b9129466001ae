"""Real Argo CD, with auto-sync and self-heal, and real Gitea."""

import json

import pytest

from tests.integration.gitops.support import GIT, ROLLS_BACK, manifest, rejects, says
from tests.integration.rollouts.commands import digest_of, repository
from tools.sandbox.cluster import RequestFailed
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import images_of
from tools.sandbox.process import until

pytestmark = pytest.mark.gitops
CHART = "apiVersion: v2\nname: web\nversion: 1.0.0\n"


def plain(web):
    return (
        {"apps/web/web.yaml": manifest("web", web.tag)},
        [],
        lambda image: [f"+          image: {image}  # by tagwake"],
    )


def kustomize(web):
    images = f"images:\n- name: web\n  newName: {repository(web)}\n  newTag: prod\n"
    files = {
        "base/web.yaml": manifest("web", "web"),
        "base/kustomization.yaml": "resources: [web.yaml]\n",
        "apps/web/kustomization.yaml": f"resources: [../../base]\n{images}",
    }
    return files, [], lambda image: [f"+  newTag: prod@{digest_of(image)}"]


def helm(web):
    files = {
        "chart/Chart.yaml": CHART,
        "chart/values.yaml": f"image:\n  repository: {repository(web)}\n  tag: latest\n",
        "chart/templates/web.yaml": manifest("web", '"{{ .Values.image.repository }}:{{ .Values.image.tag }}"'),
        "apps/web/prod.yaml": "# Production\nimage: {tag: 'prod'}\n",
    }
    sources = [{"path": "chart", "helm": {"valueFiles": ["$values/apps/web/prod.yaml"]}}, {"ref": "values"}]
    return files, sources, lambda image: [f"+image: {{tag: 'prod@{digest_of(image)}'}}"]


@pytest.mark.parametrize("kind", [plain, kustomize, helm])
async def test_a_push_is_committed_and_applied(team, api, kind):
    web = team.member()
    files, sources, diff = kind(web)
    await team.deploy(files, *sources)
    await web.until(lambda: is_ready(web), "have a pod")
    await team.start()

    new = await web.push()  # before the tag was ever pinned, so the digest that runs must come first
    await web.proven(new)
    assert (await web.stamp())["web"]["previous"] == web.good
    assert await team.git.subjects() == [
        f"Pin deploy/web in {team.namespace} to web:prod@{digest_of(web.good)[7:19]}",
        f"Release web:prod@{digest_of(new)[7:19]} to deploy/web in {team.namespace}",
    ]
    removed, *added = await team.git.last_diff()
    assert (added, removed[1:]) == (diff(new), diff(web.good)[0][1:])
    await team.is_synced()
    assert "tagwake" not in await image_managers(web)


async def is_ready(web):
    return (await web.status()).get("readyReplicas")


async def image_managers(web):
    fields = (await web.get())["metadata"]["managedFields"]
    return [each["manager"] for each in fields if "f:image" in json.dumps(each)]


async def test_a_crashing_push_is_reverted_and_stays_so_after_a_deletion(team, tagwake):
    (web,) = await team.running(ROLLS_BACK)
    bad = await web.push(Behaviour.CRASH_LOOPING)
    await rejects(web, bad)
    await web.proven(web.good)
    assert [each.split()[0] for each in await team.git.subjects()] == ["Release", "Take"]
    assert await team.git.read("apps/web/web.yaml") == manifest("web", web.good, ROLLS_BACK)
    await team.is_synced()
    history = [
        each["data"] | {"type": each["type"].split(".")[-1]}
        for each in await tagwake("history", "deploy/web", "-o", "json")
    ]
    assert [each["type"] for each in history][-5:-1] == ["updated", "failed", "rejected", "rolledback"]
    assert "its rollout failed" in history[-2]["cause"]

    uid = (await team.cluster.delete(web.manifest))["details"]["uid"]

    async def is_back():
        try:
            live = await web.get()
        except RequestFailed:
            return None
        return live if live["metadata"]["uid"] != uid else None

    assert images_of(await until(is_back, "Argo CD to make it again")) == [web.good]
    await rejects(web, bad)
    await web.proven(await web.push())


async def test_a_crashing_push_is_reverted_behind_a_later_sync_wave(team):
    def later(text):
        notes = {"argocd.argoproj.io/sync-wave": "1"}
        metadata = {"name": "later", "annotations": notes}
        return {
            "apps/web/later.yaml": json.dumps(
                {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": text}}
            )
        }

    (web,) = await team.running(ROLLS_BACK, **later("1"))
    await team.git.commit(later("2"))
    bad = await web.push(Behaviour.CRASH_LOOPING)
    await rejects(web, bad)
    await web.proven(web.good)
    assert any("Its sync is stuck" in each for each in await web.told("RolledBack"))
    await team.has(web.good)
    await team.is_synced()
    assert await web.image() == web.good


async def test_a_persons_revert_rejects_the_release_and_their_commit_stands(team):
    (web,) = await team.running()
    first = await web.push()
    await web.proven(first)
    await team.git.revert()
    await team.argo.refresh(team.apps[0])
    await rejects(web, first)
    await says(web, "gated", "is rejected")

    own = f"{web.tag}@sha256:{'a' * 64}"
    await team.git.commit({"apps/web/web.yaml": manifest("web", own)})
    await team.argo.refresh(team.apps[0])
    await web.gets(own)
    await says(web, "current", "stands until the next push")
    assert len(await team.git.subjects()) == 1

    await team.git.commit({"apps/web/web.yaml": manifest("web", web.tag)})
    await team.argo.refresh(team.apps[0])
    await team.has("@sha256:")
    assert first not in await team.git.read("apps/web/web.yaml")
    await web.proven(await web.push())


async def test_reject_and_an_undo_go_through_git(team, tagwake):
    (web,) = await team.running()
    first = await web.push()
    await web.proven(first)
    said = await tagwake("reject", "deploy/web")
    assert ("through Git" in said.out, said.err) == (True, "")
    await web.proven(web.good)
    await team.has(web.good)

    second = await web.push()
    await web.proven(second)
    await web.kubectl("rollout", "undo")
    await rejects(web, second)
    await team.has(web.good)
    await team.is_synced()
    assert await web.image() == web.good

    await web.proven(third := await web.push())
    await team.stop()
    assert "no tagwake has been running" in (await tagwake("rollback", "deploy/web")).err
    assert await web.image() == third
    await team.start()
    await web.gets(web.good)


async def test_a_group_is_one_commit_and_goes_back_in_one(team):
    web, mail = team.member(), team.member("mail")
    mail.tag, mail.good = web.tag, web.good
    rules = f"{ROLLS_BACK}\ngroup: core"
    await team.deploy({f"apps/web/{each}.yaml": manifest(each, web.good, rules) for each in ("web", "mail")})
    await team.start()
    await web.announce()

    async def is_proven(image):
        state = (await mail.stamp()).get("web", {}).get("group", {})
        return digest_of(image) in json.dumps(state.get("proven", [])[:1])

    await web.until(lambda: is_proven(web.good), "be proven as a group")
    new = await web.push()
    await web.until(lambda: is_proven(new), "be proven as a group")
    bad = await web.push(Behaviour.CRASH_LOOPING)
    for each in (web, mail):
        await rejects(each, bad)
        await each.proven(new)
    titles = await team.git.subjects()
    assert [(each.split()[0], "group/core" in each) for each in titles] == [("Release", True)] * 2 + [("Take", True)]
    assert digest_of(bad)[7:19] not in titles[-1]


async def test_a_commit_that_changes_nothing_is_reported(team, clock):
    web = team.member()
    ignored = [{"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/template/spec/containers/0/image"]}]
    await team.deploy({"apps/web/web.yaml": manifest("web", web.good)}, ignoreDifferences=ignored)
    await team.start()
    await web.push()
    await says(web, "failing", "has applied that commit, and the workload has not changed")


async def test_an_application_is_believed_only_if_it_lists_the_workload(team, tagwake):
    await team.running()
    other = team.member("other")
    await team.cluster.kubectl("apply", "-n", team.namespace, "-f", "-", stdin=manifest("other", other.good))
    claim = f"{team.apps[0]['metadata']['name']}:apps/Deployment:{team.namespace}/web"
    await other.patch({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": claim}}})

    async def is_listed():
        return "other" in [each["name"] for each in (await team.cluster.get(team.apps[0]))["status"]["resources"]]

    await team.argo.refresh(team.apps[0])
    await until(is_listed, "Argo CD to list what carries its id", every=0.2)
    await other.push()
    await says(other, "broken", "no Application called")


async def test_plan_and_explain_show_the_commit_beforehand(team, tagwake):
    (web,) = await team.running(f"{GIT}\napproval: required")
    new = await web.push()
    await says(web, "gated")
    diff = (
        f"apps/web/web.yaml:18\n  -           image: {web.good}  # by tagwake\n  +           image: {new}  # by tagwake"
    )

    async def explained():
        return diff in (await tagwake("explain", "deploy/web")).out

    await until(explained, "explain to show the diff", every=0.5)
    planned = await tagwake("plan", "--git-config", team.config, "--server", team.app.url)
    assert diff in planned.out
    await tagwake("approve", "deploy/web")
    await tagwake("wait", new)


async def test_the_recipe_for_writing_to_the_cluster_stays_synced(team):
    web = team.member()
    ignored = [{"group": "apps", "kind": "Deployment", "managedFieldsManagers": ["tagwake", "tagwake-cli"]}]
    policy = {"automated": {"selfHeal": True}, "syncOptions": ["RespectIgnoreDifferences=true"]}
    text = manifest("web", web.tag, "onFailure: rollback")
    await team.deploy({"apps/web/web.yaml": text}, ignoreDifferences=ignored, syncPolicy=policy)
    await team.start()
    await web.proven(new := await web.push())
    await team.git.commit({"apps/web/web.yaml": text.replace("spec:\n  selector", "spec:\n  replicas: 2\n  selector")})
    await team.argo.refresh(team.apps[0])
    await team.is_synced()
    live = await web.get()
    assert (images_of(live), live["spec"]["replicas"]) == ([new], 2)
    assert live["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == "2"
