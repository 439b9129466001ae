import pytest

from tagwake.delivery.patch import apply_patch
from tagwake.model.kinds import kind_of
from tagwake.model.names import ROLLOUT
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake_admission.review import complete, needs_namespace, review
from tests.support import D1, D2, NO_SITE, R, at, deployment, react, table
from tests.unit.rules.story import verdict_label
from tools.sandbox.objects import images_of

PROD, NEXT, RUNNING = f"web={R}:prod", f"web={R}:next", f"{R}:prod@{D1}"
TAGS = table((f"{R}:prod", D2), (f"{R}:next", D2))
OWN = ["minAge: 1h", "windows: Mon 9:00-10:00", "after: staging", "approval: required", "signedBy: release"]
GATED = [
    *(({ROLLOUT: text}, NO_NAMESPACE_RULES) for text in OWN),
    ({}, NamespaceRules(rollout="approval: required")),
    ({ROLLOUT: "soak: 1m"}, NamespaceRules(rollout="approval: required")),
    ({}, NamespaceRules(rollout="aproval: required")),
    ({}, NamespaceRules(freeze="{}")),
    ({}, NamespaceRules(problem="it could not be read")),
]


def admit(submitted, stored=None, namespace=NO_NAMESPACE_RULES):
    verdict = review(kind_of("apps/v1", "Deployment"), "shop", submitted, stored, NO_SITE, at(0))
    complete(verdict, TAGS, at(0), namespace if needs_namespace(verdict) else NO_NAMESPACE_RULES)
    return images_of(apply_patch(submitted, verdict.operations))[0], verdict


def stored(annotations):
    made = react(deployment(PROD), table((f"{R}:prod", D1)))
    made["metadata"]["annotations"] |= annotations
    return made


@pytest.mark.parametrize(("own", "namespace"), GATED)
@pytest.mark.parametrize(
    ("exists", "follow", "image", "result", "said"),
    [
        (False, PROD, f"{R}:prod", f"{R}:prod", "is not filled in"),
        (True, PROD, f"{R}:prod", RUNNING, "keeps its image"),
        (True, NEXT, "placeholder", RUNNING, "keeps its image"),
        (True, NEXT, f"{R}:prod", RUNNING, "keeps its image"),
        (True, "*", f"{R}:next", f"{R}:next", "is not filled in"),
    ],
)
def test_a_gated_workload_gets_nothing_new(own, namespace, exists, follow, image, result, said):
    admitted, verdict = admit(deployment(follow, image, annotations=own), stored(own) if exists else None, namespace)
    assert (admitted, verdict.rejections) == (result, [])
    assert said in verdict.warnings[0]


@pytest.mark.parametrize(
    ("before", "running", "follow", "image", "is_kept"),
    [
        (NEXT, RUNNING, PROD, f"{R}:prod", True),
        (PROD, RUNNING, NEXT, f"{R}:next", False),
        ("web semver:patch", f"{R}:1.4.0@{D1}", "web semver:minor", f"{R}:1.4.0", True),
        ("web semver:patch", f"{R}:1.4.0@{D1}", "web semver:minor", f"{R}:1.5.0", False),
        ("web semver:minor", f"{R}:1.4.0@{D1}", "web semver:minor", f"{R}-new:1.4.0", False),
    ],
)
def test_a_change_of_source_does_not_bare_the_tag_that_runs(before, running, follow, image, is_kept):
    admitted, _ = admit(deployment(follow, image), deployment(before, running), NamespaceRules(freeze="{}"))
    assert admitted == (running if is_kept else image)


def test_a_bare_tag_is_no_way_around_the_gates_for_a_workload_that_runs_a_rejected_image():
    before = stored({})
    before["metadata"]["labels"] = {verdict_label(D1): "rejected.1"}
    assert admit(deployment(PROD, f"{R}:prod"), before)[0] == f"{R}:prod@{D2}"
    assert admit(deployment(PROD, f"{R}:prod"), before, NamespaceRules(freeze="{}"))[0] == RUNNING


@pytest.mark.parametrize(
    ("own", "namespace"),
    [
        ({ROLLOUT: "soak: 1m"}, NamespaceRules(rollout="onFailure: rollback")),
        ({ROLLOUT: "approval: none"}, NamespaceRules(rollout="approval: required")),
        ({}, NamespaceRules(freeze='{"until": "2024-12-31T00:00:00Z"}')),
    ],
)
def test_rules_without_gates_and_a_freeze_that_is_over_hold_nothing(own, namespace):
    assert admit(deployment(PROD, annotations=own), None, namespace)[0] == f"{R}:prod@{D2}"


def test_the_namespace_is_needed_only_for_an_image_that_would_be_filled_in():
    def needs(submitted, before=None):
        return needs_namespace(review(kind_of("apps/v1", "Deployment"), "shop", submitted, before, NO_SITE, at(0)))

    assert needs(deployment(PROD))
    assert not needs(deployment(PROD, RUNNING))
    assert not needs(deployment(PROD), stored({}))
    assert not needs(deployment(PROD, annotations={ROLLOUT: "minAge: 1h"}))


@pytest.mark.parametrize(
    ("text", "named"), [("minAje: 1h", "minAje"), ("minAge: soon", "soon"), ("windows: 9:00-10:00 Mars/Base", "Mars")]
)
def test_a_bad_annotation_on_the_workload_is_rejected(text, named):
    for before in (None, stored({})):
        (rejection,) = admit(deployment(PROD, annotations={ROLLOUT: text}), before)[1].rejections
        assert named in rejection
