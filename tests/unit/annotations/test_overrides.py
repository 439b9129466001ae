import json

import pytest

from tagwake.annotations.overrides import apply_overrider
from tagwake.errors import BadInput
from tagwake.model.names import OVERRIDES
from tagwake.model.overrides import Overrider
from tests.support import D1, TRIGGERS, R, cases, deployment, entry_of, others_labels, react, table
from tools.sandbox.objects import images_of

# Karmada mangles a key with "~", and wipes a map that holds a non-string. Here both are clear errors.
DIFFERENCES = dict.fromkeys(("tilde-is-not-escaped-on-add", "add-resets-map-with-non-string-value"), {"error": True})  # noqa: RUF024
TAGS = table((f"{R}:prod", D1))


def overridden(labels=(), annotations=(), **options):
    lists = {"labelsOverrider": labels, "annotationsOverrider": annotations}
    text = json.dumps(
        {name: [{"operator": op, "value": value} for op, value in items] for name, items in lists.items()}
    )
    return deployment(f"web={R}:prod", annotations={OVERRIDES: text, "old": "x"}, **options)


@cases("overriders")
def test_overriders_are_karmadas(case):
    found = {target: case["object"]["metadata"].get(target) for target in ("labels", "annotations")}
    try:
        for target in found:
            for item in case[target]:
                found[target] = apply_overrider(target, found[target], Overrider(**item))
    except BadInput:
        found = {"error": True}
    assert found == DIFFERENCES.get(case["name"], case["expect"])


def test_overrides_go_with_an_image_change_and_only_then():
    rules = (
        [("add", {"app.kubernetes.io/version": "{tag}"})],
        [("add", {"why": "{image} {digest} {other}"}), ("remove", {"old": ""})],
    )
    metadata = react(overridden(*rules), TAGS)["metadata"]
    assert others_labels({"metadata": metadata}) == {"app.kubernetes.io/version": "prod"}
    assert metadata["annotations"]["why"] == f"{R}:prod@{D1} {D1} {{other}}"
    assert "old" not in metadata["annotations"]
    current = overridden(*rules, image=f"{R}:prod@{D1}")
    assert react(current, TAGS) == current


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (("add", {"tagwake.dev/paused": "true"}), "cannot be overridden"),
        (("remove", {TRIGGERS: ""}), "cannot be overridden"),
        (("add", {"v": "{digest}"}), "not a valid label value"),
        (("merge", {"v": "1"}), "is not add, replace or remove"),
    ],
)
def test_an_invalid_override_is_reported_and_skipped_and_the_image_rolls(rule, cause):
    document = overridden([rule, ("add", {"fine": "yes"})])
    assert cause in entry_of(document).asked.problems[0]
    rolled = react(document, TAGS)
    assert (images_of(rolled), others_labels(rolled)) == ([f"{R}:prod@{D1}"], {"fine": "yes"})


def test_a_misspelt_list_is_reported():
    document = deployment(f"web={R}:prod", annotations={OVERRIDES: '{"labelOverrider": []}'})
    assert "labelOverrider" in entry_of(document).asked.problems[0]
    assert images_of(react(document, TAGS)) == [f"{R}:prod@{D1}"]
