"""A tag's last digests, and since when it has pointed at each."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from tagwake.model.facts import MAX_MOVES, Move, Moves
from tagwake.model.release import Release


def after_release(before: Sequence[Move], release: Release, not_before: datetime | None = None) -> Moves:
    """The age is by the log's clock. For news, `not_before` is the indexer's, which no producer can choose."""
    if before and is_move_to(before[-1], release) and not (release.moved and release.moved > before[-1].first_seen):
        return Moves(tuple(before))
    first_seen = max(filter(None, (release.moved or release.appended, not_before)))
    # A return to an earlier digest takes back those in between.
    earlier = list(before[: next((n for n, each in enumerate(before) if is_move_to(each, release)), len(before))])
    if earlier and earlier[-1].lost_at is None:
        earlier[-1] = replace(earlier[-1], lost_at=first_seen)
    return Moves((*earlier, Move(release.event.image, first_seen, release.time, release.offset))[-MAX_MOVES:])


def is_move_to(move: Move, release: Release) -> bool:
    return move.image.rpartition("@")[2] == release.digest


def moves_up_to(moves: Sequence[Move], release: Release) -> Sequence[Move]:
    """None of them, while they do not end in this release: the two come by different topics, and one is behind."""
    return moves if moves and after_release(moves, release).moves == tuple(moves) else ()
