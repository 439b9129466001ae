"""What `status -o json` and `explain -o json` say of a workload's triggers."""

from types import SimpleNamespace

import pytest

from tagwake.model.health import HEALTHY, Health, HealthState
from tagwake.rules.policies.semver import Semver
from tagwake.rules.reasons import time_in_words
from tagwake.status.reading.decision_inputs import DecisionInputs
from tagwake.status.reading.rollouts import Rollout
from tagwake.status.reading.timed import TimedWorkload, timed_model
from tagwake.status.reading.worked_out import status_of
from tagwake.status.tags import Contenders
from tagwake_cli.flags import DecisionInputFlags
from tagwake_cli.render.rows import Filter, explain_json, rows_of, status_json
from tests.support import D1, D2, R, at
from tests.unit.rules.story import Story, prod
from tools.sandbox.objects import PAUSED

SHARED_FIELDS = [
    *("key", "namespace", "workload", "container", "source", "running", "newest", "state", "reason"),
    *(
        "gate",
        "gates",
        "waiting",
        "until",
        "unprotected",
        "health",
        "healthReason",
        "serving",
        "version",
        "nextVersion",
        "frozen",
        "group",
    ),
]


def known(story):
    inputs = DecisionInputs(
        DecisionInputFlags().input_settings, pytest.fail, SimpleNamespace(now=lambda: at(story.now))
    )
    inputs.tags, inputs._contenders = story.tags, Contenders(story.tags)
    return inputs


def rows(story, *, serving=None, image=None, **metadata):
    entry = story.entry
    live = timed_model("spec.template.spec").model_validate({"metadata": metadata})
    rollout = Rollout(entry, {} if serving is None else dict.fromkeys(entry.observed.images, serving))
    return [
        status_json(each) for each in rows_of(status_of(rollout, live, known(story))) if Filter(image).follows(each)
    ]


def explained(story):
    live = TimedWorkload(metadata={})
    (only,) = rows_of(status_of(Rollout(story.entry, {}), live, known(story)))
    return explain_json(only)


def row(story, *fields, **options):
    (only,) = rows(story, **options)
    return tuple(only[name] for name in fields) if fields else only


def awaiting_approval():
    return Story(images=prod(D1), rules="approval: required").push(D2)


def test_a_current_trigger_has_every_field_in_order():
    said = row(Story().proves(D1))
    assert list(said) == [*SHARED_FIELDS, "writtenAt", "next", "nextSince"]
    assert {name: value for name, value in said.items() if value} == {
        "key": "deployments.apps/shop/web",
        "namespace": "shop",
        "workload": "deploy/web",
        "container": "web",
        "source": f"{R}:prod",
        "running": prod(D1),
        "newest": prod(D1),
        "state": "current",
        "reason": "it has the newest known image",
        "health": "healthy",
        "healthReason": HEALTHY.reason,
    }
    assert (said["gates"], said["unprotected"], said["serving"]) == ([], False, None)


def test_a_push_is_the_next_image():
    assert row(Story().proves(D1).push(D2), "state", "running", "next") == ("pending", prod(D1), prod(D2))


def test_a_paused_workload_shows_what_it_would_get():
    assert row(Story().proves(D1).label(PAUSED, "true").push(D2), "state", "next") == ("paused", prod(D2))


def test_a_held_release_names_its_gates():
    said = row(awaiting_approval())
    assert (said["state"], said["gate"], said["waiting"], said["next"]) == ("gated", "approval", prod(D2), prod(D2))
    assert [list(each) for each in said["gates"]] == [["gate", "reason", "until"]]
    assert said["until"] is None


def test_a_release_that_only_time_holds_says_until_when():
    opens = at(3 * 86_400)
    story = Story(images=prod(D1), rules=f"windows: [{opens:%a %H:%M}-23:59]").push(D2)
    assert row(story, "gate", "until") == ("window", time_in_words(opens))


def test_a_rejected_image_is_held_by_its_rejection_alone():
    story = Story().proves(D1).rule(D2, "rejected").push(D2)
    assert row(story, "state", "gate", "waiting") == ("gated", "rejected", prod(D2))


def test_a_bare_tag_whose_first_pin_is_held_is_unprotected():
    story = Story(images=f"{R}:prod", rules="signedBy: release").push(D1)
    assert row(story, "gate", "unprotected") == ("signature", True)


def test_a_failure_that_is_not_rolled_back_says_why():
    story = Story().proves(D1).releases(D2).becomes(Health(HealthState.FAILED, "it timed out"))
    health, reason = row(story, "health", "healthReason")
    assert health == "failed"
    assert reason.startswith("it timed out; ")


def test_the_images_of_ready_pods_are_listed():
    assert list(row(Story().proves(D1).releases(D2), serving=[prod(D1)])["serving"]) == [prod(D1)]


def test_an_image_has_the_time_of_its_managers_last_write():
    fields = {"f:spec": {"f:template": {"f:spec": {"f:containers": {'k:{"name":"web"}': {"f:image": {}}}}}}}
    time = time_in_words(at(7))
    assert row(Story().proves(D1), managedFields=[{"time": time, "fieldsV1": fields}])["writtenAt"] == time


def test_an_image_filter_leaves_out_the_other_triggers():
    story = Story(f"web={R}:prod\nside={R}-side:prod", {"web": "x", "side": "x"})
    assert [each["container"] for each in rows(story)] == ["web", "side"]
    assert [each["container"] for each in rows(story, image=f"{R}-side")] == ["side"]


def test_explain_adds_what_came_before():
    said = explained(Story().proves(D1).releases(D2))
    assert list(said) == [*SHARED_FIELDS, "previous", "event", "lastHealthy"]
    assert (said["previous"], said["event"], said["lastHealthy"]) == (prod(D1), at(2).isoformat(), prod(D1))


def test_explain_names_a_newer_tag_that_the_policy_did_not_take():
    said = explained(Story(f"web={R} semver:1.x", f"{R}:1.0.0").push(D2, f"{R}:1.1.0-alpine"))
    assert set(said) == {*SHARED_FIELDS, "passedOver", "note"}
    assert said["passedOver"] == "1.1.0-alpine"
    assert said["note"].startswith("1.1.0-alpine is newer, but ")


def test_tags_are_ranked_once_for_all_the_workloads_that_share_a_policy(monkeypatch):
    story, ranked, rank = Story("web semver:minor", f"{R}:6.5.0-101"), [], Semver.rank
    for build in range(200):
        story.push(D1, f"{R}:6.5.1-{build}")
    inputs, rollout, live = known(story), Rollout(story.entry, {}), TimedWorkload(metadata={})
    monkeypatch.setattr(Semver, "rank", lambda policy, tag: ranked.append(tag) or rank(policy, tag))
    statuses = [status_of(rollout, live, inputs) for _ in range(100)]
    assert {status_json(row)["passedOver"] for each in statuses for row in rows_of(each)} == {"6.5.1-199"}
    assert len(ranked) < 10 * (200 + 100)
