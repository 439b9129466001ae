"""The commands for people, against the real cluster."""

import json

import pytest
from aiohttp import web

from tests.support import D1, D2, D3, TRIGGERS, R, others_labels, trigger
from tools.sandbox.objects import PAUSED, images_of, pod_spec, set_image, workload
from tools.sandbox.process import until
from tools.sandbox.programs import program
from tools.sandbox.service import TAGWAKE, TOKEN

TAG = f"{R}:prod"
RULE = f"web={TAG}"


@pytest.mark.usefixtures("keeps_followers")
async def test_status_and_explain_show_what_the_reactor_has_met(cluster, ns, api, start, rolled, reported, tagwake):
    async def deny(request):
        refused = request.method == "PATCH" and request.path.endswith("/denied")
        return web.json_response({"message": "a policy says no"}, status=403) if refused else None

    api.intercept = deny
    app = await start("--stream-map", f"{ns}/*=reg.example/shop/*")
    mapped = await cluster.create(workload("mapped", ns, annotations={TRIGGERS: json.dumps([trigger("api:prod")])}))
    for thing in (
        workload("denied", ns, RULE),
        workload("paused", ns, RULE, labels={PAUSED: "true"}),
        workload("plain", ns),
    ):
        await cluster.create(thing)
    await cluster.create(workload("odd", ns, RULE, {"web": "\x1b[2Jx"}, labels={PAUSED: "true"}))
    image = await app.announce(TAG, D1)
    await rolled(mapped, image)
    await reported(ns, "a policy says no")

    rows = await tagwake("status", "--server", app.url, "-o", "json", code=1)
    assert {row["workload"]: row["state"] for row in rows} == {
        "deploy/denied": "failing",
        "deploy/mapped": "current",
        "deploy/odd": "paused",
        "deploy/paused": "paused",
    }
    assert {(row["source"], row["newest"]) for row in rows} == {(TAG, image)}
    table = (await tagwake("status", "--server", app.url, code=1)).out
    assert (table.split()[:2], "\x1b" in table) == (["WORKLOAD", "STATE"], False)
    assert "a policy says no" in (await tagwake("explain", "deploy/denied", "--server", app.url, code=1)).out
    assert (
        f"tagwake resume deploy/paused -n {ns}" in (await tagwake("explain", "deployment", "paused", "--offline")).out
    )
    # The stamp shows how the stream is mapped, so the flag is not needed again.
    assert (await tagwake("pause", "--image", TAG, "-n", ns)).out.count("deploy/mapped") == 1
    assert "follows no tag" in (await tagwake("explain", "deploy/plain", "--offline", code=1)).out
    assert "there is no deploy/nope" in (await tagwake("explain", "deploy/nope", code=2)).err


async def test_plan_before_anything_is_installed(cluster, ns, registry, tagwake, custom_kind):
    tag, digest = f"{registry.host}/{ns}:prod", await registry.push(ns, "prod")
    await custom_kind("apps.openshift.io/v1", "DeploymentConfig")
    config = {
        "apiVersion": "apps.openshift.io/v1",
        "kind": "DeploymentConfig",
        "metadata": {"name": "old", "namespace": ns},
    }
    things = [
        config | {"spec": {"triggers": [{"type": "ImageChange"}]}},
        workload("stale", ns, "*", {"a": tag, "b": tag}),
        workload("current", ns, "*", {"a": f"{tag}@{digest}"}),
        workload("stream", ns, annotations={TRIGGERS: json.dumps([trigger(pause="false")])}),
    ]
    for thing in things:
        await cluster.create(thing)
    plan = await tagwake("plan", "--insecure-registry", registry.host, "-o", "json", code=1)
    assert (plan["rollouts"], plan["unmappedStreams"], plan["problems"]) == (1, [f"{ns}/web"], [])
    assert plan["deploymentConfigs"] == [f"deploymentconfigs.apps.openshift.io/{ns}/old"]
    assert ["OpenShift ignores it" in each for each in plan["openshiftDifferences"]] == [True]

    listed = json.dumps({"kind": "List", "items": things})
    from_file = await tagwake(
        "plan", "-f", "-", "--insecure-registry", registry.host, "-o", "json", stdin=listed, code=1
    )
    assert from_file | {"triggers": sorted(from_file["triggers"], key=lambda row: row["key"])} == plan
    assert images_of(await cluster.get(things[1])) == [tag, tag]


async def test_pause_rollback_and_resume_for_all_followers(cluster, ns, start, rolled, tagwake):
    tag, app = f"{R}:{ns}", await start()
    a, b = [
        await cluster.create(workload(name, ns, f"web={tag}", kind=kind))
        for name, kind in (("a", "Deployment"), ("b", "CronJob"))
    ]
    good = await app.announce(tag, D1)
    await rolled(a, good)
    assert "no previous digest" in (await tagwake("rollback", "deploy/a", code=2)).err
    bad = await app.announce(tag, D2)
    before, _ = await rolled(a, bad), await rolled(b, bad)

    assert len(await tagwake("rollback", "--image", tag, "-o", "json")) == 2
    fixed = await app.announce(tag, D3)
    await app.settled()
    after = await cluster.get(a)
    assert (images_of(after), images_of(await cluster.get(b))) == ([good], [good])
    assert (others_labels(after), after["metadata"]["generation"]) == (
        {PAUSED: "true"},
        before["metadata"]["generation"] + 1,
    )

    await tagwake("resume", "--image", tag, "--offline")
    await rolled(b, fixed)
    await tagwake("pause", "deploy/a")
    await tagwake("rollback", "cj/b", "--to", D1)
    await app.announce(tag, D2)
    await app.settled()
    assert (images_of(await cluster.get(a)), images_of(await cluster.get(b))) == ([fixed], [good])


async def test_diff_ignores_defaults_and_followed_images(cluster, ns, start, rolled, tagwake):
    manifest = workload("web", ns, RULE)
    pod_spec(manifest)["containers"][0] |= {
        "resources": {"limits": {"cpu": 0.5}},
        "readinessProbe": {"tcpSocket": {"port": 80}},
    }
    others = [workload(kind.lower(), ns, kind=kind) for kind in ("StatefulSet", "DaemonSet", "CronJob", "Job", "Pod")]
    others.append({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "web", "namespace": ns}})
    for thing in (manifest, *others):
        await cluster.create(thing)
    await rolled(manifest, await (await start()).announce(TAG, D1))
    assert await tagwake("diff", "-f", "-", "-o", "json", stdin=json.dumps([manifest, *others])) == []

    manifest["spec"]["replicas"] = 4
    shown = await tagwake("diff", "-f", "-", stdin=json.dumps([manifest, workload("new", ns)]), code=1)
    assert shown.out.splitlines() == [
        f"deployments.apps/{ns}/web",
        "  spec.replicas",
        "    desired: 4",
        "    current: 1",
        f"deployments.apps/{ns}/new",
        "  does not exist",
    ]


async def test_a_recording_holds_no_secret_and_replays_to_the_live_runs_patches(
    sandbox, cluster, ns, api, start, rolled, tagwake, tmp_path
):
    live = []

    async def note_patches(request):
        if request.method == "PATCH":
            images = [
                op["value"]
                for op in json.loads(await request.read())
                if op["op"] == "add" and op["path"].endswith("/image")
            ]
            live.append((request.path.rpartition("/")[2], images))

    api.intercept = note_patches
    app, file = await start(), tmp_path / "recording.jsonl"
    a = workload("a", ns, RULE, annotations={"note": "hunter2"})
    pod_spec(a)["containers"][0] |= {"env": [{"name": "PASSWORD", "value": "hunter2"}], "args": ["hunter2"]}
    await cluster.kubectl("apply", "-f", "-", stdin=json.dumps(a))
    options = ("--kubeconfig", cluster.kubeconfig, "-n", ns, "--server", app.url)
    recorder = sandbox.spawn("record", TAGWAKE, "record", file, *options, env={"TAGWAKE_TOKEN": TOKEN})
    await recorder.wait_for(lambda: "recording deployments.apps" in recorder.output())

    first = await app.announce(TAG, D1)
    await rolled(a, first)
    b = await rolled(
        await cluster.create(workload("b", ns, f"web={R} semver:1.x")), await app.announce(f"{R}:1.2.0", D1)
    )
    await cluster.patch(a, set_image("helm"))
    await rolled(a, first)
    await cluster.patch(b, {"metadata": {"labels": {PAUSED: "true"}}})
    await app.settled()
    await app.announce(f"{R}:1.3.0", D2)
    await rolled(a, await app.announce(TAG, D2))
    await cluster.delete(b)
    await until(lambda: "DELETED" in file.read_text() and "1.3.0" in file.read_text(), "the recorder")
    assert await recorder.terminate() == 0

    outcomes = map(json.loads, (await tagwake("replay", file, "-o", "json")).out.splitlines())
    assert [
        (each["key"].rpartition("/")[2], list(each["images"].values())) for each in outcomes if "images" in each
    ] == live
    assert (len(live), "hunter2" in file.read_text()) == (4, False)


async def test_replay_reads_what_kubectl_prints(sandbox, cluster, ns, tagwake):
    await cluster.create(workload("web", ns, RULE))
    watch = ("get", "deploy", "-n", ns, "-w", "--output-watch-events", "-o", "json")
    kubectl = sandbox.spawn(
        "kubectl", await program("kubectl"), "--kubeconfig", cluster.kubeconfig, "--cache-dir", sandbox.folder, *watch
    )
    await kubectl.wait_for(lambda: kubectl.output().endswith("}\n"))
    event = json.dumps({"name": TAG, "image": f"{R}@{D1}"})
    assert f"web={TAG}@{D1}" in (await tagwake("replay", "-", stdin=kubectl.output() + event)).out


async def test_a_recording_that_cannot_be_written_is_an_error(cluster, ns, tagwake, tmp_path):
    await cluster.create(workload("a", ns, RULE))
    for file, cause in ((tmp_path / "missing/a.jsonl", "No such file"), ("/dev/full", "No space left")):
        assert f"error: cannot write the recording to {file}: {cause}" in (await tagwake("record", file, code=2)).err


async def test_plan_and_status_name_a_newer_tag_that_was_passed_over(cluster, ns, registry, tagwake):
    running = f"{registry.host}/{ns}:6.5.0-101@{await registry.push(ns, '6.5.0-101')}"
    await registry.push(ns, "6.5.2-85")
    await cluster.create(workload("web", ns, "web semver:minor", {"web": running}))
    for command in ("plan", "status"):
        assert "6.5.2-85 is newer, but its suffix" in (await tagwake(command, "--insecure-registry", registry.host)).out
