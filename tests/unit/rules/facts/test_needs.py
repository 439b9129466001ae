import pytest

from tagwake.model.facts import FactKey
from tagwake.model.source import SourceKey
from tagwake.rules.facts.needs import needs_met_by, needs_of
from tests.support import D1
from tests.unit.rules.gated_story import STAGING, GatedStory

REPOSITORY = "reg.example:5000/shop/api"
TAG = SourceKey.named(f"{REPOSITORY}:1.2.0")
FACTS = {
    "moves": FactKey.moves(TAG),
    "other tag": FactKey.moves(TAG.with_tag("1.3.0")),
    "signature": FactKey.signature(TAG.with_tag("any"), D1),
    "other repository": FactKey.signature(SourceKey.named(f"{REPOSITORY}2"), D1),
    "proof": FactKey.proof(STAGING),
    "peer's proof": FactKey.proof(f"eu:{STAGING}"),
}


@pytest.mark.parametrize(
    ("follows", "rules", "expected"),
    [
        (":1.2.0", None, set()),
        (":1.2.0", "onFailure: rollback\nsoak: 1m", set()),
        (":1.2.0", "minAge: 1h", {"moves"}),
        (" semver:^1", "minAge: 1h", {"moves", "other tag"}),
        (":1.2.0", "after: [staging, shop]", {"moves", "proof"}),
        (":1.2.0", "after: eu:staging", {"moves", "peer's proof"}),
        (":1.2.0", "signedBy: release", {"moves", "signature"}),
    ],
)
def test_a_workload_needs_only_what_its_gates_read(follows, rules, expected):
    needs = needs_of(GatedStory(f"web={REPOSITORY}{follows}", rules=rules).entry)
    assert {name for name, fact in FACTS.items() if needs & needs_met_by(fact)} == expected
    assert bool(needs) == bool(expected)
