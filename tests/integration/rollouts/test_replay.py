"""A recording of a real rollout, and its replay."""

import json

from tagwake.model.labels import fingerprint_of
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import pod_spec
from tools.sandbox.service import TAGWAKE


async def test_a_recorded_crash_loop_replays_to_the_same_rollback(shop, sandbox, cluster, ns, tagwake, tmp_path):
    await shop.start()
    web, idle = await shop.create("web", replicas=2), await shop.healthy("idle")
    secret = {"env": [{"name": "PASSWORD", "value": "hunter2"}], "args": ["hunter2"]}
    pod_spec(web.manifest)["containers"][0] |= secret
    web.manifest["spec"]["template"]["metadata"] |= {"annotations": {"note": "hunter2"}}
    await web.patch({"spec": web.manifest["spec"]})
    good = await web.push()
    await web.proven(good)

    # Without --server, all that it knows of the tag comes from stamps, the way back's among them.
    file, options = tmp_path / "recording.jsonl", ("--kubeconfig", cluster.kubeconfig, "-n", ns)
    recorder = sandbox.spawn("record", TAGWAKE, "record", file, *options)
    await recorder.wait_for(lambda: "recording deployments.apps" in recorder.output())
    bad = await web.push(Behaviour.CRASH_LOOPING)
    await web.told("RolledBack")
    await web.proven(good)
    await recorder.wait_for(lambda: "proven" in file.read_text().rpartition('"name":"web","namespace"')[2])
    assert await recorder.terminate() == 0

    lines = [json.loads(line) for line in file.read_text().splitlines()]
    pods = [pod for line in lines for pod in line.get("changed", ())]
    assert (lines[-1]["type"], "hunter2" in file.read_text()) == ("END", False)
    assert {pod["metadata"]["name"].partition("-")[0] for pod in pods} == {web.name}, f"{idle.name} never rolled"
    moves = [line["image"].partition("@")[2] for line in lines if line.get("name") == web.tag]
    assert moves == [good.partition("@")[2], bad.partition("@")[2]]

    replayed = (await tagwake("replay", file, "-o", "json")).out.splitlines()
    outcomes = [each for each in map(json.loads, replayed) if each["key"].endswith("/web")]
    story = [each.get("health") or each.get("delta") or each["images"]["web"] for each in outcomes]
    assert story == ["Added", "healthy", bad, "rolling", "failed", good, "rolling", "healthy"]
    assert (outcomes[5]["rollback"], set(outcomes[5]["rejected"])) == (True, await web.rejected())
    assert outcomes[4]["reason"].endswith("crash-loops (Error, exit code 1)")
    assert outcomes[5]["rejected"] == [fingerprint_of(bad)]
