"""Held releases in `plan -f` and `replay`."""

import json

from tagwake.model.names import FREEZE, ROLLOUT, VERDICT_LABELS
from tests.support import D1, D2, R, at
from tests.unit.cli.test_offline import run  # noqa: F401
from tests.unit.cli.test_replay_time import replayed
from tools.sandbox.objects import workload

OLD, NEW = f"{R}:prod@{D1}", f"{R}:prod@{D2}"
COMPLETE = {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}


def web(namespace="shop", rules=None, image=OLD, **labels):
    made = workload("web", namespace, f"web={R}:prod", {"web": image}, annotations={ROLLOUT: rules} if rules else {})
    made["metadata"] |= {"uid": f"u-{namespace}", "generation": 1, "labels": labels}
    return made


def namespace(**notes):
    names = {"rollout": ROLLOUT, "freeze": FREEZE}
    metadata = {"name": "shop", "annotations": {names[key]: text for key, text in notes.items()}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def seen(seconds, thing):
    return {"seen": at(seconds).isoformat(), "type": "MODIFIED", "object": thing}


def pushed(seconds, content=D2):
    return {"seen": at(seconds).isoformat(), "name": f"{R}:prod", "image": f"{R}@{content}"}


def story(*lines, key="deployments.apps/shop/web"):
    """Seconds, with the gates that hold or the image that it gets."""
    outcomes = replayed([*lines, {"type": "END", "seen": at(86_400).isoformat()}])
    times = {at(seconds).isoformat(): seconds for seconds in range(0, 86_400, 10)}
    return [
        (times[each["time"]], each["images"]["web"] if "images" in each else [gate["gate"] for gate in each["gates"]])
        for each in outcomes
        if each["key"] == key and ("images" in each or "gated" in each)
    ]


def test_a_replay_opens_an_age_and_then_a_window_at_their_own_times():
    rules = "minAge: 10m\nwindows: [Mon-Fri 09:00-16:00]"
    assert story(seen(0, web(rules=rules)), pushed(10)) == [
        (10, ["min-age", "window"]),
        (610, ["window"]),
        (9 * 3600, NEW),
    ]


def test_a_replay_follows_a_namespaces_freeze_and_rules_and_an_approval():
    approved = web(**{VERDICT_LABELS + D2[7:47]: "approved.20250101T000030Z"})
    lines = [seen(0, namespace(rollout="approval: required", freeze="true")), seen(0, web()), pushed(10)]
    lines += [seen(20, namespace(rollout="approval: required")), seen(30, approved)]
    assert story(*lines) == [(10, ["frozen", "approval"]), (20, ["approval"]), (30, NEW)]


def test_a_replay_promotes_when_the_recorded_upstream_has_soaked():
    staging = web("staging", "soak: 1m", NEW) | {"status": COMPLETE}
    lines = [seen(0, web("staging", "soak: 1m")), seen(0, web(rules="after: staging")), pushed(10), seen(20, staging)]
    assert story(*lines) == [(10, ["after"]), (80, NEW)]


def test_a_replay_holds_for_what_a_recording_cannot_know(run):  # noqa: F811
    lines = [seen(0, web(rules="after: [eu:staging]\nsignedBy: release")), pushed(10)]
    assert story(*lines) == [(10, ["after", "signature"])]
    code, out, _ = run("replay", json.dumps(lines).encode())
    assert (code, out.count("as the recording does not say")) == (0, 2)
    assert f"00:00:10  deployments.apps/shop/web  gated  {NEW} is held: " in out


def test_plan_takes_rules_from_a_namespace_in_the_files_and_shows_what_they_hold_apart(run):  # noqa: F811
    tag = {"tag": "prod", "items": [{"dockerImageReference": f"{R}@{D2}", "image": D2}]}
    stream = {"apiVersion": "image.openshift.io/v1", "kind": "ImageStream", "status": {"tags": [tag]}}
    stream["metadata"] = {"name": "api", "namespace": "shop"}
    trigger = {
        "from": {"kind": "ImageStreamTag", "name": "api:prod"},
        "fieldPath": "spec.template.spec.containers[0].image",
    }
    follower = workload(
        "web", "shop", images={"web": OLD}, annotations={"image.openshift.io/triggers": json.dumps([trigger])}
    )
    frozen = namespace(freeze='{"until": "2999-01-01T00:00:00Z"}')

    def plan(*things, output="json"):
        code, out, _ = run("plan", "--offline", "-o", output, "-f", json.dumps([follower, stream, *things]).encode())
        return code, json.loads(out) if output == "json" else out

    code, free = plan()
    assert (code, free["rollouts"], free["held"], free["triggers"][0]["gates"]) == (1, 1, 0, [])
    code, held = plan(frozen)
    assert (code, held["rollouts"], held["held"], held["problems"]) == (0, 0, 1, [])
    (row,) = held["triggers"]
    assert (row["gate"], row["waiting"], row["until"]) == ("frozen", f"{R}@{D2}", "2999-01-01T00:00:00Z")
    text = plan(frozen, output="text")[1]
    assert f"Held releases:\n  deployments.apps/shop/web: {R}@{D2} is held until 2999-01-01T00:00:00Z\n" in text

    frozen["metadata"]["annotations"][ROLLOUT] = "minAge: 1h"
    (row,) = plan(frozen)[1]["triggers"]
    assert (row["until"], [each["until"] for each in row["gates"]]) == (None, [None, "2999-01-01T00:00:00Z"])
    assert "pass --server" in row["gates"][0]["reason"]
