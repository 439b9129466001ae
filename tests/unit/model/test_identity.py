import pytest

from tagwake.model.identity import identity, names_same_object
from tagwake.model.names import IDENTITY, KAPP_IDENTITY
from tagwake.rules.reasons import State
from tests.support import D1, D2, R, cases, decision, deployment, react, table
from tools.sandbox.objects import images_of

FOLLOW, TAGS = f"web={R}:prod", table((f"{R}:prod", D1, 1))
OWNER = [{"kind": "Operator", "name": "boss", "controller": True}]


@cases("identity")
def test_identities_are_kapps(case):
    document, meta = case["object"], case["object"]["metadata"]
    names = (meta.get(key, "") for key in ("namespace", "name", "generateName"))
    own, found = (
        identity(document["apiVersion"], document["kind"], *names),
        meta.get("annotations", {}).get(KAPP_IDENTITY, ""),
    )
    valid = names_same_object(found, own)
    assert {"value": own, "valid": valid, "matches_version": valid and found == own} == case["expect"]


@pytest.mark.parametrize("name", [IDENTITY, KAPP_IDENTITY])
def test_a_controllers_copy_is_never_patched(name):
    document = deployment(FOLLOW, annotations={name: "v1;shop/example.test/Operator/boss;example.test/v1"})
    document["metadata"]["ownerReferences"] = OWNER
    found = decision(document, TAGS)
    assert found.state is State.IGNORED
    assert "it is a copy" in found.message


def test_flaggers_primary_is_never_patched_though_it_was_copied_before_the_first_patch():
    document = deployment(FOLLOW)
    document["metadata"]["ownerReferences"] = [{"kind": "Canary", "name": "web", "controller": True}]
    assert decision(document, TAGS).state is State.IGNORED


@pytest.mark.parametrize(
    ("kind", "state"), [("ReplicaSet", "ignored"), ("Pod", "ignored"), ("Job", "ignored"), ("Deployment", "pending")]
)
def test_what_controllers_make_is_never_patched_even_without_an_identity(kind, state):
    document = deployment(FOLLOW, kind=kind)
    document["metadata"]["ownerReferences"] = OWNER
    assert decision(document, TAGS).state == state


def test_a_copied_manifest_follows_and_its_inherited_stamp_is_ignored():
    copy = react(
        deployment(FOLLOW, annotations={KAPP_IDENTITY: "v1;shop/apps/Deployment/web;apps/v1"}),
        table((f"{R}:prod", D2, 9)),
    )
    copy["metadata"]["name"] = "twin"
    rolled = react(copy, TAGS)
    assert images_of(rolled) == [f"{R}:prod@{D1}"]
    assert rolled["metadata"]["annotations"][IDENTITY] == "v1;shop/apps/Deployment/twin;apps/v1"
    # From now on the stamp is its own, though kapp's annotation still names the original.
    assert decision(rolled, table((f"{R}:prod", D2, 0))).state is State.REFUSED


def test_an_identity_from_another_api_version_is_rewritten():
    document = deployment(FOLLOW, annotations={IDENTITY: "v1;shop/apps/Deployment/web;apps/v1beta2"})
    document["metadata"]["ownerReferences"] = OWNER
    assert react(document, TAGS)["metadata"]["annotations"][IDENTITY] == "v1;shop/apps/Deployment/web;apps/v1"
