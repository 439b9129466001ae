import pytest

from tagwake_indexer.polling.flaps import FlapHistory, after_poll


def published(answers):
    """What the topic has after each poll. A capital is an announcement."""
    history, on_topic, seen = FlapHistory(), None, ""
    for answer in answers:
        if answer.isupper() or not (history := after_poll(history, on_topic, answer)).is_held:
            on_topic = answer.lower()
        seen += on_topic
    return seen


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ("abcdef", "abcdef"),
        ("abaaa", "abaaa"),
        ("abababab", "abaaaaaa"),
        ("ababc", "abaac"),
        ("abcabcabc", "abcaaaaaa"),
        ("ababbb" + "a" * 6, "abaaab" + "bbbbba"),
        ("ab" + "a" * 13 + "b", "ab" + "a" * 13 + "b"),
        ("aBaba", "abaaa"),
    ],
)
def test_new_digests_and_one_return_roll_and_further_returns_wait(answers, expected):
    assert published(answers) == expected


def test_a_hook_ends_a_hold():
    held = FlapHistory(believed="a", earlier=("b",), on_topic="a", returns=2, is_held=True)
    assert after_poll(held, "a", "b").is_held
    assert not after_poll(held, "a", "b", pushed=True).is_held


def test_memory_and_the_hold_are_bounded():
    history = FlapHistory(returns=1000)
    for number in range(100):
        history = after_poll(history, history.believed, str(number))
    assert (len(history.earlier), history.hold) == (8, 24)
