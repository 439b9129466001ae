import json

import pytest

from tagwake.annotations.openshift import TRIGGER_LIST, read_triggers
from tagwake.indexing.index import index_deletion
from tagwake.model.entry import Delta
from tagwake.model.names import STAMP
from tests.support import D1, D2, D3, TRIGGERS, R, cases, deployment, entry_of, indexed, trigger
from tests.unit.rules.story import Story
from tools.sandbox.objects import digest

NOTHING = {"delta": "", "error": False}
PROBLEM = {"delta": "Added", "error": True}
UPDATED = {"delta": "Updated", "error": False}
DIFFERENCES = {
    # Nothing is published for an object without triggers. OpenShift gives a delta with an empty key.
    "add-without-annotation": NOTHING,
    "add-empty-list": NOTHING,
    "add-null": NOTHING,
    "delete-without-annotation": NOTHING,
    "update-neither-annotated": NOTHING,
    # An unparsable annotation becomes an entry with a problem and no triggers. OpenShift only logs it.
    "add-empty-string": PROBLEM,
    "add-object-instead-of-list": PROBLEM,
    "add-duplicate-fieldpath": PROBLEM,
    "update-new-unparsable": {"delta": "Updated", "error": True},
    # An unparsable old annotation fails neither the repair nor the deletion.
    "update-old-unparsable": UPDATED,
    "delete-unparsable": {"delta": "Deleted", "error": False},
    # Removing the annotation removes the entry. OpenShift leaves it.
    "update-annotation-removed": {"delta": "Deleted", "error": False},
    # A triggered container that appears is a delta.
    "update-triggered-container-is-new": UPDATED,
    # "paused": "true" and "pause": "true" are read as meant.
    "add-paused-as-string": {"delta": "Added", "error": False, "triggers": [trigger(paused=True)]},
    "add-unknown-keys-ignored": {"triggers": [trigger(paused=True)]},
}


@cases("index")
def test_deltas_are_openshifts(case):
    expected = case["expect"] | DIFFERENCES.get(case["name"], {})
    before = indexed(case["old"]) if case["old"] else None
    old = before and before.entry
    result = indexed(case["object"], old) if case["object"] else index_deletion(before.key, old)

    assert (result.delta or "") == expected["delta"]
    assert bool(result.entry and result.entry.asked.problems) == expected["error"]
    assert result.key == (expected["key"] or "deployments.apps/orchard/shop")
    if expected["error"]:
        assert result.entry.triggers == ()
    if expected["triggers"]:
        entry = result.entry or old
        assert read_triggers(entry.guard_values.annotations[TRIGGERS])[0] == TRIGGER_LIST.validate_python(
            expected["triggers"]
        )
        assert [each.paused for each in entry.triggers] == [each.get("paused", False) for each in expected["triggers"]]


def test_a_status_change_publishes_nothing():
    document = deployment(f"web={R}:prod")
    assert indexed(document | {"status": {"replicas": 3}}, entry_of(document)).delta is None


def test_a_new_generation_is_a_sync_only_on_a_relist():
    document = deployment(f"web={R}:prod")
    old = entry_of(document)
    assert indexed(document, old, relist=True).delta is None
    document["metadata"]["generation"] = 7
    assert indexed(document, old).delta is None
    assert indexed(document, old, relist=True).delta is Delta.SYNC


def test_a_triggered_container_that_moves_is_an_update():
    old = entry_of(deployment(f"web={R}:prod", {"web": "a", "log": "b"}))
    assert indexed(deployment(f"web={R}:prod", {"log": "b", "web": "a"}), old).delta is Delta.UPDATED


def test_a_workload_that_was_created_again_is_an_update():
    document = deployment(f"web={R}:prod")
    old = entry_of(document)
    document["metadata"]["uid"] = "u-2"
    assert indexed(document, old).delta is Delta.UPDATED


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (deployment(annotations={TRIGGERS: "[" * 50_000}), "nested too deeply"),
        (deployment(annotations={TRIGGERS: " " * 100_001}), "more than 100000 characters"),
        (deployment(annotations={TRIGGERS: json.dumps([trigger()] * 65)}), "the limit is 64"),
        (deployment("\n".join(f"c{n}" for n in range(65))), "more than 64 rules"),
        (deployment("*", {f"c{n}": R for n in range(65)}), "the limit is 64"),
        (deployment(f"web={R}:prod", "x" * 600_000), "larger than 500000 bytes"),
        (deployment("*") | {"spec": {"template": {"spec": {"containers": "web"}}}}, "no readable containers"),
    ],
)
def test_past_a_limit_there_is_a_problem_and_no_trigger(document, cause):
    entry = entry_of(document)
    assert entry.triggers == ()
    assert cause in entry.asked.problems[0]
    assert indexed(document, entry).delta is None


@pytest.mark.parametrize("length", [220, 255])
def test_no_stamp_that_tagwake_writes_breaks_the_workload(length):
    repository = f"reg.example/{'r' * (length - 12)}"
    tag = f"{repository}:{'t' * (128 if length == 255 else 4)}"
    story = Story("*", {f"c{n}": tag for n in range(64)})
    for content in (D1, D2, D3):
        story.proves(content, tag)
    assert len(story.live["metadata"]["annotations"][STAMP]) > 100_000
    assert story.fails(digest(4), tag).images == [f"{tag}@{D3}"] * 64
    assert story.is_replaced().reacts().images == [f"{tag}@{D3}"] * 64
