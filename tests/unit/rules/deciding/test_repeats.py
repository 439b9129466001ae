import pytest

from tagwake.model.names import ROLLOUT
from tagwake.model.source import SourceKey
from tagwake.rules.deciding.ordering import needs_no_repeat
from tests.support import D1, D2, POLLED, R, deployment, entry_of, stepped, table

TAG = f"{R}:1.0.0"
HAS_IT = f"{TAG}@{D1}"


@pytest.mark.parametrize(
    ("follow", "images", "rules", "needs_none"),
    [
        ("web", {"web": HAS_IT}, None, True),
        ("web", {"web": HAS_IT}, "soak: 1m", True),
        ("*", {"web": HAS_IT, "proxy": "reg.example/proxy:1"}, None, True),
        ("web", {"web": TAG}, None, False),
        ("web", {"web": f"{TAG}@{D2}"}, None, False),
        (f"web={TAG}", {"web": f"reg.example/other:1.0.0@{D1}"}, None, False),
        ("*", {"web": HAS_IT, "worker": f"{TAG}@{D2}"}, None, False),
        (f"web={R} semver:1.x", {"web": HAS_IT}, None, False),
        ("web", {"web": HAS_IT}, "minAge: 1h", False),
    ],
)
def test_a_repeat_is_passed_over_only_where_it_changes_no_step(follow, images, rules, needs_none):
    entry = entry_of(deployment(follow, images, annotations={ROLLOUT: rules} if rules else None), config=POLLED, now=5)
    stale, fresh = table((TAG, D1, 0)), table((TAG, D1, 0), (TAG, D1, 9))
    assert needs_no_repeat(entry, SourceKey.named(TAG), fresh) is needs_none
    assert not needs_none or stepped(entry, stale, 10) == stepped(entry, fresh, 10)
