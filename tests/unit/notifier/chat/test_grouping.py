import pytest

from tagwake_notifier.chat.grouping import (
    LONGEST_SECONDS,
    MAX_GROUPS,
    QUIET_SECONDS,
    USUAL_CHAT_TYPES,
    Groups,
    is_wanted,
)
from tests.unit.notifier.rig import OLD, outcome


@pytest.mark.parametrize(
    ("fields", "is_usual"),
    [
        ({"how": "release"}, True),
        ({"how": "set-back"}, False),
        ({"how": "edit"}, False),
        ({"type": "failed"}, True),
        ({"type": "rolledback", "how": "undo"}, True),
        ({"type": "gated", "gate": "approval"}, True),
        ({"type": "gated", "gate": "window"}, False),
        ({"type": "healthy"}, False),
        ({"type": "frozen"}, False),
    ],
)
def test_what_chat_is_told_of(fields, is_usual):
    each = outcome(**fields)
    assert is_wanted(each, USUAL_CHAT_TYPES) == is_usual
    assert [is_wanted(each, [name]) for name in ("all", str(each.type), "paused")] == [True, True, False]


def test_a_busy_image_waits_until_the_longest_wait_and_holds_up_no_other():
    groups, sent = Groups(), []
    for second in range(LONGEST_SECONDS + 1):
        groups.add(outcome(f"w{second}"), second)
        if second == 5:
            groups.add(outcome(image=OLD), second)
            groups.add(outcome(type="failed"), second)
        while group := groups.take(second):
            sent.append((second, len(group.keys)))
    assert sent == [(5 + QUIET_SECONDS, 1), (5 + QUIET_SECONDS, 1), (LONGEST_SECONDS, LONGEST_SECONDS + 1)]
    assert groups.next_due() is None


def test_past_the_limit_the_oldest_group_is_due_at_once():
    groups = Groups()
    oldest, *_ = [groups.add(outcome(image=f"image-{n}"), 0) for n in range(MAX_GROUPS + 1)]
    assert (groups.take(0), groups.take(0)) == (oldest, None)


def test_a_groups_images_share_a_message_and_its_stages_do_not():
    groups, release = Groups(), {"group": "core", "group_digest": "sha256:1"}
    for each in (
        outcome("api", **release),
        outcome("worker", image=OLD, **release),
        outcome(namespace="eu", **release),
    ):
        groups.add(each, 0)
    assert [len(group.keys) for group in iter(lambda: groups.take(QUIET_SECONDS), None)] == [2, 1]
