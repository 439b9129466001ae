import json

import pytest

from tagwake.delivery.patch import apply_patch, build_patch
from tagwake.model.config import IndexerConfig
from tagwake.model.names import PAUSE_LABEL, STAMP
from tagwake.model.release import ImageEvent
from tagwake.model.source import SourceKey
from tagwake.rules.reasons import State
from tagwake.rules.tables.tags import Arrival, TagTable
from tests.support import (
    D1,
    D2,
    D3,
    POLLED,
    TRIGGERS,
    R,
    at,
    cases,
    decide,
    decision,
    deployment,
    entry_of,
    image_event,
    react,
    registry_problem,
    stepped,
    table,
    trigger,
)
from tools.sandbox.objects import images_of, pod_spec

DIFFERENCES = {
    # A path for another kind of workload is a problem on that trigger. OpenShift skips it silently.
    "foreign-base-path-skipped": {"images": {}, "error": True},
    # Single quotes are read as meant.
    "single-quoted-selector": {"images": {"web": "registry.example.test/web:2"}, "error": False},
    # A DockerImage follows the registry's tag, and not a stream of the same name.
    "from-kind-not-checked": {"images": {}, "error": False},
}
FOLLOW = f"web={R}:prod"


def all_images(document):
    pod = pod_spec(document)
    return {each["name"]: each.get("image") for each in pod.get("initContainers", []) + pod["containers"]}


def with_image(document, image):
    edited = json.loads(json.dumps(document))
    pod_spec(edited)["containers"][0]["image"] = image
    return edited


def stamp_of(document):
    return json.loads(document["metadata"]["annotations"][STAMP])["web"]


@cases("react")
def test_changes_are_openshifts(case):
    tags, entry = table(*case["tags"].items()), entry_of(case["object"])
    before, after = all_images(case["object"]), all_images(react(case["object"], tags))
    found = {
        "images": {name: image for name, image in after.items() if image != before[name]},
        "error": any(each.state is State.BROKEN for each in decide(entry, tags)) if entry else False,
    }
    assert found == DIFFERENCES.get(case["name"], case["expect"])


def test_an_error_names_the_thing_the_cause_and_the_choices():
    typo = json.dumps([trigger(path='containers[?(@.name=="wbe")].image')])
    document = deployment(image={"web": "a", "proxy": "b"}, annotations={TRIGGERS: typo})
    expected = 'trigger 1 names container "wbe", but the containers are "web" and "proxy"'
    assert decision(document, table(("shop/web:stable", R))).message == expected
    assert expected in decision(document, table()).message


@pytest.mark.parametrize(
    ("running", "event"), [("acme/api:1", "index.docker.io/acme/api:1"), ("cache:1", "docker.io/library/cache:1")]
)
def test_the_image_keeps_its_authors_spelling(running, event):
    assert images_of(react(deployment("*", running), table((event, D2)))) == [f"{running}@{D2}"]


@pytest.mark.parametrize("running", [f"docker.io/acme/api:1@{D1}", f"acme/api@{D1}"])
def test_spelling_alone_causes_no_rollout(running):
    assert decision(deployment("web=acme/api:1", running), table(("acme/api:1", D1))).state is State.CURRENT


def test_a_moved_tag_keeps_its_name():
    assert images_of(react(deployment("*", f"{R}:develop@{D1}"), table((f"{R}:develop", D2)))) == [f"{R}:develop@{D2}"]


def test_a_forged_event_cannot_change_the_repository():
    tags = TagTable()
    tags.observe(ImageEvent(SourceKey.named(f"{R}:prod"), f"evil.example/miner@{D2}"), at(0))
    assert images_of(react(deployment(FOLLOW), tags)) == [f"{R}:prod@{D2}"]


def test_the_newest_time_wins_then_the_later_record():
    tags = TagTable()
    outcomes = [
        tags.observe(image_event(f"{R}:prod", digest, at(time)), at(100))
        for digest, time in ((D1, 10), (D1, 30), (D2, 20), (D3, 30))
    ]
    assert outcomes == [Arrival.MOVED, Arrival.REPEATED, Arrival.LATE, Arrival.MOVED]


def test_a_future_time_becomes_the_logs():
    tags = TagTable()
    tags.observe(image_event(f"{R}:prod", D1, at(10**9)), at(5))
    assert tags.observe(image_event(f"{R}:prod", D2), at(6)) is Arrival.MOVED


@pytest.mark.parametrize("second", [1, 2])
def test_a_lagging_reactor_never_goes_backwards_even_between_events_of_one_instant(second):
    first, latest = (f"{R}:prod", D1, 1), (f"{R}:prod", D2, second)
    rolled = react(deployment(FOLLOW), table(first, latest))
    assert decision(rolled, table(first)).state is State.REFUSED


def test_an_old_digest_pushed_again_rolls():
    rolled = react(deployment(FOLLOW), table((f"{R}:prod", D2, 2)))
    assert images_of(react(rolled, table((f"{R}:prod", D1, 3)))) == [f"{R}:prod@{D1}"]


def test_setting_back_keeps_the_previous_image():
    tags = table((f"{R}:prod", D2))
    rolled = react(deployment(FOLLOW, f"{R}:prod@{D1}"), tags)
    edited = with_image(rolled, f"{R}@{D3}")
    assert decision(edited, tags).change.set_back
    assert stamp_of(react(edited, tags)) == stamp_of(rolled) | {"revision": 2}
    assert stamp_of(rolled)["previous"] == f"{R}:prod@{D1}"


def test_under_a_star_a_new_tag_is_a_new_source():
    tags = table((f"{R}:2", D2, 1), (f"{R}:1", D1, 2))
    upgraded = react(with_image(react(deployment("*", f"{R}:1"), tags), f"{R}:2"), tags)
    assert images_of(upgraded) == [f"{R}:2@{D2}"]
    assert stamp_of(upgraded)["previous"] == f"{R}:1@{D1}"


def test_a_digest_that_ci_wrote_waits_for_a_fresh_answer():
    stale = table((f"{R}:prod", D1, 1))
    rolled = react(deployment(FOLLOW), stale)
    old = entry_of(rolled, config=POLLED)
    ahead, edit = with_image(rolled, f"{R}:prod@{D2}"), {"old": old, "config": POLLED, "now": 5}

    assert decision(ahead, stale, **edit).state is State.WAITING
    assert decision(ahead, table((f"{R}:prod", D2, 6)), **edit).state is State.CURRENT
    assert decision(ahead, table((f"{R}:prod", D1, 6)), **edit).state is State.PENDING
    assert decision(with_image(rolled, "placeholder"), stale, **edit).state is State.PENDING
    assert decision(ahead, stale, old=entry_of(rolled), now=5).state is State.PENDING


def test_a_new_trigger_does_not_get_an_answer_from_before_its_time_unless_the_registry_fails():
    stale = table((f"{R}:prod", D1, 1))
    assert decision(deployment(FOLLOW), stale, config=POLLED, now=5).state is State.WAITING
    stale.report(registry_problem(f"{R}:prod", "down"))
    assert decision(deployment(FOLLOW), stale, config=POLLED, now=5).state is State.PENDING
    assert decision(deployment(FOLLOW, f"{R}@{D2}"), stale, config=POLLED, now=5).state is State.REGISTRY_ERROR


@pytest.mark.parametrize(
    ("value", "paused"), [("true", True), ("True", True), ("yes", True), ("false", False), ("", False)]
)
def test_the_pause_label(value, paused):
    found = decision(deployment(FOLLOW, labels={PAUSE_LABEL: value}), table((f"{R}:prod", D1)))
    assert found.state is (State.PAUSED if paused else State.PENDING)


def test_a_stream_map_reads_a_stream_from_a_registry():
    document = deployment(annotations={TRIGGERS: json.dumps([trigger("web:prod")])})
    config = IndexerConfig(("other/*=quay.example/*", "shop/*=ghcr.io/acme/*"))
    assert images_of(react(document, table(("ghcr.io/acme/web:prod", D1)), config=config)) == [
        f"ghcr.io/acme/web:prod@{D1}"
    ]


def test_an_unreadable_stamp_is_replaced():
    document = deployment(FOLLOW, annotations={STAMP: "{"})
    assert "unreadable" in entry_of(document).asked.warnings[0]
    assert stamp_of(react(document, table((f"{R}:prod", D1))))["image"] == f"{R}:prod@{D1}"


def test_the_entry_after_a_patch_is_what_the_watch_will_bring():
    overrides = '{"labelsOverrider": [{"operator": "add", "value": {"v": "{tag}"}}]}'
    document = deployment(FOLLOW, annotations={"tagwake.dev/overrides": overrides})
    entry = entry_of(document)
    patch = build_patch(entry, stepped(entry, table((f"{R}:prod", D1))).edit)
    assert patch.after.says_the_same(entry_of(apply_patch(document, patch.operations)))
