"""`tagwake unfollow`, with the real controllers, Helm and kubectl."""

import asyncio
import json

import yaml

from tagwake.model.names import OVERRIDES
from tests.integration.rollouts.support import ROLLOUT, ROLLS_BACK, Follower
from tools.sandbox.objects import images_of
from tools.sandbox.process import execute, until
from tools.sandbox.programs import program

KINDS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob")
VERSION = json.dumps({"labelsOverrider": [{"operator": "add", "value": {"version": "{tag}"}}]})


async def test_helm_and_kubectl_get_their_images_back_and_nothing_restarts(shop, cluster, ns, tagwake, tmp_path):
    charted = [Follower(shop, kind.lower(), ROLLS_BACK, kind, {}) for kind in KINDS]
    applied = [Follower(shop, f"applied-{kind.lower()}", None, kind, {}) for kind in KINDS]
    web, everything = charted[0], charted + applied
    web.manifest["metadata"]["annotations"][OVERRIDES] = VERSION
    web.manifest["metadata"]["labels"] = {"version": "chart"}
    (tmp_path / "chart/templates").mkdir(parents=True)
    (tmp_path / "chart/Chart.yaml").write_text("apiVersion: v2\nname: web\nversion: 1.0.0\n")

    async def deploy(tag):
        def text(followers):
            return yaml.safe_dump_all(each.manifest for each in followers).replace(":prod", f":{tag}")

        (tmp_path / "chart/templates/all.yaml").write_text(text(charted))
        helm = await program("helm"), "upgrade", "--install", "web", tmp_path / "chart", "-n", ns
        return await asyncio.gather(
            execute(*helm, "--kubeconfig", cluster.kubeconfig, check=False),
            cluster.kubectl("apply", "--server-side", "-f", "-", stdin=text(applied), check=False),
        )

    async def release(each):
        await each.gets(await each.push())
        if "cronjob" not in each.name:
            await (each.proven(each.newest) if each in charted else each.becomes("healthy", each.newest))

    async def listed(path):
        return (await cluster.request("GET", path.format(f"namespaces/{ns}")))["items"]

    async def children():
        """Once the controllers have seen each workload as it is, and no pod is on its way out."""

        async def is_settled():
            live = [await each.get() for each in everything if "cronjob" not in each.name]
            leaving = [each for each in await listed("/api/v1/{}/pods") if "deletionTimestamp" in each["metadata"]]
            return not leaving and all(e["status"]["observedGeneration"] == e["metadata"]["generation"] for e in live)

        await until(is_settled, "the controllers to settle")
        whole = await listed("/api/v1/{}/pods") + await listed("/apis/apps/v1/{}/controllerrevisions")
        specs = await listed("/apis/apps/v1/{}/replicasets") + [await each.get() for each in everything]
        return [e["metadata"] for e in whole], [(e["metadata"]["uid"], e["spec"]) for e in specs]

    assert [each.code for each in await deploy("prod")] == [0, 0]
    await shop.start()
    await asyncio.gather(*map(release, everything))
    bad = await web.push()
    await web.proven(bad)
    await tagwake("reject", web.target)
    await web.becomes("healthy", images_of(await web.get())[0])
    await shop.stop()
    await tagwake("pause", web.target)
    for result in await deploy("next"):
        assert (result.code, result.err.count('with "tagwake') >= len(KINDS)) == (1, True), result
    before, stored = await children(), await web.get()

    planned = await tagwake("unfollow", "-n", ns, "--dry-run", "-o", "json")
    assert (len(planned), await web.get()) == (len(everything), stored)
    done = await tagwake("unfollow", "-n", ns)
    assert await children() == before
    left = [await each.get() for each in everything] + await listed("/apis/apps/v1/{}/replicasets")
    assert "tagwake" not in json.dumps(left)
    assert (await web.get())["metadata"]["labels"]["version"] == "prod"
    for words in ("its pause is forgotten", f"the rejection of {bad[-64:][:12]}", "the label version, which an over"):
        assert words in done.out
    assert done.out.count("web stays pinned to") == len(everything)
    assert [done.err.count(f"next apply by {each} brings back") for each in ("helm", "kubectl")] == [4, 4]
    assert ROLLOUT in (await web.events("Unfollowed"))[0]
    assert await tagwake("unfollow", "-n", ns, "-o", "json") == []

    assert [(each.code, each.err) for each in await deploy("next")] == [(0, "")] * 2
    assert [(await each.image()).rpartition(":")[2] for each in everything] == ["next"] * len(everything)
    await web.kubectl("rollout", "undo", "--to-revision=3")  # the rejected release's ReplicaSet
    assert (await web.image(), "tagwake" in json.dumps(await web.get())) == (bad, False)
