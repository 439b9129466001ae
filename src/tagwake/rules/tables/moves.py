"""A tag's last digests, and since when it has pointed at each."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from itertools import takewhile

from tagwake.model.base import replace
from tagwake.model.facts import MAX_MOVES, MAX_PROVEN, Move, Moves
from tagwake.model.labels import fingerprint_of
from tagwake.model.release import Release


def after_release(
    before: Sequence[Move],
    release: Release,
    not_before: datetime | None = None,
    proven: Callable[[], Collection[str]] = tuple,
) -> Moves:
    """Return a tag's moves after one more event. Those with a `proven` fingerprint outlast the last ten.

    The age is by the log's clock. For a new event, `not_before` is the indexer's, which no producer can choose.
    """
    if _ends_in(before, release):
        return Moves(tuple(before))
    moved = release.moved or release.appended
    first_seen = max(moved, not_before or moved)
    # A return to an earlier digest takes back those in between.
    earlier = list(takewhile(lambda move: not is_move_to(move, release), before))
    if earlier and earlier[-1].lost_at is None:
        earlier[-1] = replace(earlier[-1], lost_at=moved)  # an indexer that hears of it late adds nothing to that age
    moves = (*earlier, Move(release.event.image, first_seen, release.time, release.offset))
    kept = proven() if len(moves) > MAX_MOVES else ()
    older = [move for move in moves[:-MAX_MOVES] if fingerprint_of(move.image) in kept]
    return Moves((*older[-MAX_PROVEN:], *moves[-MAX_MOVES:]))


def is_move_to(move: Move, release: Release) -> bool:
    return move.image.rpartition("@")[2] == release.digest


def moves_up_to(moves: Sequence[Move], release: Release) -> Sequence[Move]:
    """Return the moves if they end in this release, and otherwise none: the two come by different topics."""
    return moves if _ends_in(moves, release) else ()


def _ends_in(moves: Sequence[Move], release: Release) -> bool:
    if not (moves and is_move_to(moves[-1], release)):
        return False
    has_been_away = release.moved is not None and release.moved > moves[-1].first_seen
    return not has_been_away
