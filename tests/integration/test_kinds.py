"""Any resource with a pod spec, and life beside real controllers."""

import json

import pytest
from aiohttp import web

from tests.support import D1, D2, TRIGGERS, R, others_labels, trigger
from tools.sandbox.objects import images_of, pod_spec, workload
from tools.sandbox.process import until

TAG = f"{R}:prod"
RULE = f"web={TAG}"


@pytest.mark.parametrize(
    ("kind", "resource"),
    [
        ("ReplicaSet", "replicasets.apps"),
        ("ReplicationController", "rc"),
        ("Pod", "pods"),
        ("PodTemplate", "podtemplates"),
    ],
)
async def test_built_in_kinds(cluster, ns, start, rolled, kind, resource):
    thing = await cluster.create(workload("web", ns, RULE, kind=kind))
    await rolled(thing, await (await start("--resource", resource)).announce(TAG, D1))


async def test_a_knative_service_with_an_unnamed_container_beside_a_malformed_one(
    cluster, ns, start, rolled, custom_kind, event
):
    await custom_kind("serving.knative.dev/v1", "Service")
    await cluster.create(workload("bad", ns, "*", kind="Service") | {"spec": {"template": {"spec": {"containers": 7}}}})
    service = workload("web", ns, "*", {"web": TAG}, kind="Service")
    del pod_spec(service)["containers"][0]["name"]
    await cluster.create(service)
    await rolled(service, await (await start("--resource", "services.serving.knative.dev")).announce(TAG, D1))
    await event("TriggerBroken", "no readable containers")


async def test_a_pod_spec_at_a_given_path_with_an_image_volume(cluster, ns, start, custom_kind):
    await custom_kind("example.test/v1", "Widget")
    volume = trigger(f"{R}:data", kind="DockerImage") | {
        "fieldPath": 'spec.pod.volumes[?(@.name=="data")].image.reference'
    }
    volumes = [
        {"name": "tmp", "emptyDir": {}},
        *({"name": name, "image": {"reference": "x"}} for name in ("data", "more")),
    ]
    widget = workload("web", ns, f"{RULE}\nvolume/more={TAG}", annotations={TRIGGERS: json.dumps([volume])})
    widget |= {
        "apiVersion": "example.test/v1",
        "kind": "Widget",
        "spec": {"pod": pod_spec(widget) | {"volumes": volumes}},
    }
    app = await start("--resource", "widgets.example.test=spec.pod")
    image, data = await app.announce(TAG, D1), await app.announce(f"{R}:data", D2)
    await cluster.create(widget)

    async def changed():
        pod = (await cluster.get(widget))["spec"]["pod"]
        return pod if images_of(pod) == [image] else None

    assert [each["image"]["reference"] for each in (await until(changed, "the patch"))["volumes"][1:]] == [data, image]


async def test_a_cronjobs_template_rolls_and_its_jobs_are_untouched(cluster, ns, api, start, rolled, tagwake):
    path = {"fieldPath": "spec.jobTemplate.spec.template.spec.containers[0].image"}
    cron = await cluster.create(
        workload(
            "web", ns, kind="CronJob", annotations={TRIGGERS: json.dumps([trigger(TAG, kind="DockerImage") | path])}
        )
    )
    await cluster.create(workload("web-1", ns, RULE, kind="Job"))
    app = await start("--resource", "jobs.batch")
    await rolled(cron, await app.announce(TAG, D2))
    await app.settled()
    assert api.count("PATCH", "/jobs/") == 0
    assert "a Job's pod template cannot change" in (await tagwake("explain", "job/web-1", "--offline")).out


async def test_with_real_controllers_a_deployment_rolls_and_no_replica_set_is_patched(
    sandbox, cluster, ns, api, start, rolled, tagwake, event
):
    await cluster.start_controllers(sandbox)
    app, web = await start("--resource", "replicasets.apps"), await cluster.create(workload("web", ns, RULE))

    async def replica_sets(count):
        items = (await cluster.request("GET", f"/apis/apps/v1/namespaces/{ns}/replicasets"))["items"]
        return (
            sorted(images_of(each)[0] for each in items) if len(items) == count == await app.state("ignored") else None
        )

    images = ["placeholder"]
    for digest in (D1, D2):
        await until(lambda: replica_sets(len(images)), "the controller", 90)
        images.append(await app.announce(TAG, digest))
        await rolled(web, images[-1])
    assert await until(lambda: replica_sets(3), "the controller") == sorted(images)
    assert api.count("PATCH", "/replicasets/") == 0

    # An undo is kept, and the Event names the command that lets the image through again.
    await cluster.kubectl("rollout", "undo", "deploy/web", "-n", ns)
    await event("UndoKept", "tagwake approve deploy/web")
    await app.settled()
    assert images_of(await cluster.get(web)) == [images[1]]
    await tagwake("approve", "deploy/web", D2, "--offline")
    await rolled(web, images[2])


async def test_overrides_share_the_patch_and_never_block_the_image(cluster, ns, api, start, rolled, event):
    overrides = {
        "labelsOverrider": [{"operator": "add", "value": {"app.kubernetes.io/version": "{tag}"}}],
        "annotationsOverrider": [{"operator": "add", "value": {"kubernetes.io/change-cause": "{image}"}}],
    }
    thing = await cluster.create(
        workload("web", ns, RULE, annotations={"tagwake.dev/overrides": json.dumps(overrides)})
    )
    app = await start()
    first = await app.announce(TAG, D1)
    live = await rolled(thing, first)
    assert (others_labels(live), live["metadata"]["annotations"]["kubernetes.io/change-cause"]) == (
        {"app.kubernetes.io/version": "prod"},
        first,
    )
    assert api.count("PATCH") == 1

    async def refuse_overrides(request):
        return (
            web.json_response({"message": "too long"}, status=422)
            if b'change-cause","value' in await request.read()
            else None
        )

    api.intercept = refuse_overrides
    await rolled(thing, await app.announce(TAG, D2))
    await event("OverrideSkipped", "too long")
