import pytest

from tagwake.diffing import differences, drift
from tagwake.model.kinds import kind_of
from tests.support import D1, R, cases, deployment, react, table
from tools.sandbox.objects import pod_spec

# For TriggerMesh an explicit 64-bit zero matches anything, so `runAsUser: 0` would hide a change of user.
DIFFERENCES = {"int64-zero-matches-any": False, "knative-concurrency-zero-matches-any": False}
DEPLOYMENT = kind_of("apps/v1", "Deployment")


@cases("semantic")
def test_equality_is_triggermeshs(case):
    assert (not differences(case["desired"], case["current"])) == DIFFERENCES.get(case["name"], case["expect"])


def test_a_resource_field_on_both_sides_compares():
    desired, current = deployment(), deployment()
    for document, more in ((desired, {}), (current, {"divisor": "0"})):
        source = {"resourceFieldRef": {"resource": "limits.cpu", **more}}
        pod_spec(document)["containers"][0]["env"] = [{"name": "CPU", "valueFrom": source}]
    assert differences(desired, current) == []


@pytest.mark.parametrize(
    ("follow", "image", "drifted"),
    [(f"web={R}:1", "placeholder", False), ("*", f"{R}:1", False), ("*", f"{R}:2", True), (None, f"{R}:1", False)],
)
def test_a_followed_image_is_no_drift_but_a_new_source_is(follow, image, drifted):
    current = react(deployment(follow or "*", f"{R}:1"), table((f"{R}:1", D1)))
    found = [each.place for each in drift(DEPLOYMENT, deployment(follow, image), current)]
    assert found == (["spec.template.spec.containers[0].image"] if drifted else [])


def test_an_image_that_is_not_followed_drifts():
    desired, current = (deployment(f"web={R}:1", {"web": "a", "log": image}) for image in ("log:1", "log:2"))
    assert [(each.desired, each.current) for each in drift(DEPLOYMENT, desired, current)] == [("log:1", "log:2")]


def with_pod(**fields):
    made = deployment()
    del made["metadata"]["uid"]
    pod_spec(made).update(fields)
    return made


@pytest.mark.parametrize(
    ("old", "new", "places"),
    [
        ({"securityContext": {"runAsUser": 0}}, {}, ["securityContext.runAsUser"]),
        ({"automountServiceAccountToken": False}, {}, ["automountServiceAccountToken"]),
        ({"serviceAccountName": "web"}, {"serviceAccountName": ""}, ["serviceAccountName"]),
        ({"nodeSelector": {"type": "RollingUpdate", "gpu": ""}}, {}, ["nodeSelector.type", "nodeSelector.gpu"]),
        ({"tolerations": [{"key": "a"}, {"key": "b"}]}, {"tolerations": [{"key": "a"}]}, ["tolerations[1]"]),
        ({"volumes": [{"name": "a"}]}, {"volumes": []}, ["volumes[0]"]),
        (
            {"initContainers": [{"name": "a", "restartPolicy": "Always"}]},
            {"initContainers": [{"name": "a"}]},
            ["initContainers[0].restartPolicy"],
        ),
        ({"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "hostNetwork": False}, {}, []),
    ],
)
def test_what_an_old_manifest_had_is_drift_unless_it_is_the_default(old, new, places):
    found = drift(DEPLOYMENT, with_pod(**new), with_pod(**old))
    assert [each.place.removeprefix("spec.template.spec.") for each in found] == places


@pytest.mark.parametrize("text", ["{", "[]", "null", '{"metadata": 1}', "[" * 100_000], ids=range(5))
def test_without_a_readable_record_of_the_applier_it_stays_one_way(text):
    live = deployment(annotations={"kubectl.kubernetes.io/last-applied-configuration": text})
    pod_spec(live)["securityContext"] = {"runAsUser": 0}
    assert drift(DEPLOYMENT, deployment(), live) == []
