import pytest

from tagwake.model.source import SourceKey
from tagwake.rules.tables.moves import after_release, moves_up_to
from tagwake.rules.tables.tags import TagTable
from tests.support import D1, D2, R, at, image_event, table
from tools.sandbox.objects import digest

TAG = f"{R}:prod"
SOURCE = SourceKey.named(TAG)


def newest(*contents):
    """After one push a second."""
    return table(*((TAG, digest(each)) for each in contents)).latest(SOURCE)


def moves_after(*contents):
    moves = ()
    for count in range(len(contents)):
        moves = after_release(moves, newest(*contents[: count + 1])).moves
    return moves


@pytest.mark.parametrize(
    ("pushes", "expected"),
    [
        ([1], [(1, 0, None)]),
        ([1, 1], [(1, 0, None)]),
        ([1, 1, 2, 3], [(1, 0, 2), (2, 2, 3), (3, 3, None)]),
        ([1, 2, 3, 2], [(1, 0, 1), (2, 3, None)]),
        ([1, 2, 1], [(1, 2, None)]),
        (range(12), [*((n, n, n + 1) for n in range(2, 11)), (11, 11, None)]),
    ],
)
def test_moves_say_from_when_until_when(pushes, expected):
    found = [(each.image, each.first_seen, each.lost_at) for each in moves_after(*pushes)]
    assert found == [(f"{R}@{digest(n)}", at(first), lost and at(lost)) for n, first, lost in expected]


def test_a_time_that_the_publisher_chose_makes_nothing_older():
    tags = TagTable()
    tags.observe(image_event(TAG, D1, at(-9000)), at(5))
    assert after_release((), tags.latest(SOURCE)).moves[0].first_seen == at(5)


def test_hearing_late_makes_neither_digest_older():
    earlier, later = after_release(moves_after(1), table((TAG, D1, 0), (TAG, D2, 5)).latest(SOURCE), at(9000)).moves
    assert (earlier.lost_at, later.first_seen) == (at(5), at(9000))


@pytest.mark.parametrize(
    ("in_facts", "in_tags", "count"),
    [
        ([1, 2], [1, 2], 2),
        ([1, 2], [1, 2, 2], 2),
        ([1], [1, 2], 0),
        ([1, 2], [1], 0),
        ([1], [1, 2, 1], 0),
        ([], [1], 0),
    ],
)
def test_moves_count_only_while_they_end_in_the_tags_release(in_facts, in_tags, count):
    assert len(moves_up_to(moves_after(*in_facts), newest(*in_tags))) == count
