"""A workload's states as writes: who made each, what it did to each container, and what had gone before."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from tools.chaos.checker.record import Author, Record
from tools.chaos.checker.states import State, fingerprint


class Move(Enum):
    """What a service's change of an image is. Only a release meets the gates."""

    RELEASE = auto()
    SET_BACK = auto()
    ROLLBACK = auto()


@dataclass(frozen=True)
class Past:
    """What the writes so far say of a workload. Images are by container."""

    given: Mapping[str, str] = field(default_factory=dict)  # what tagwake last set, or found pinned
    released: Mapping[str, str] = field(default_factory=dict)  # the last release, unless an undo has rewound the stamp
    had: frozenset[str] = frozenset()
    healthy: frozenset[str] = frozenset()
    fallback: Mapping[str, str] = field(default_factory=dict)  # a healthy set that tagwake is certain to know
    is_undone: bool = False  # tagwake has not written since an undo
    came_by_undo: bool = False  # its present images did
    notes_due: int = 1  # how many patches may come that change no image
    has_new_rules: bool = False  # since tagwake last wrote


@dataclass(frozen=True)
class Write:
    before: State
    after: State
    author: Author
    past: Past  # up to `before`

    @property
    def changed(self) -> dict[str, str]:
        return {name: image for name, image in self.after.images.items() if image != self.before.images[name]}

    @property
    def rejections(self) -> set[str]:
        return self.after.rejected - self.before.rejected

    @property
    def moves(self) -> dict[str, Move]:
        return {name: self._move(name) for name in self.changed} if self.author is Author.SERVICE else {}

    def _move(self, container: str) -> Move:
        image, given = self.after.images[container], self.past.given.get(container, "")
        if self.rejections:
            return Move.ROLLBACK
        # After an undo has rewound the stamp, or if what it gave is rejected, tagwake restores an earlier image.
        restores_earlier = image in self.past.had and (self.past.is_undone or self.before.rejects(given))
        return Move.SET_BACK if image == given or restores_earlier else Move.RELEASE


@dataclass(frozen=True)
class Life:
    """One workload. The controller's writes are not among `writes`."""

    states: Sequence[State]
    writes: Sequence[Write]
    past: Past


def lives_of(record: Record) -> dict[str, Life]:
    """By uid."""
    return {uid: _life(states, record) for uid, states in record.timelines.items()}


def undo_to_keep(state: State, past: Past) -> dict[str, str]:
    """The images that an undo has left, if it is one that tagwake must keep."""
    is_kept = all(fingerprint(image) and not state.rejects(image) for image in state.images.values())
    if not (state.rules is not None and past.is_undone and past.came_by_undo and is_kept):
        return {}
    return {name: image for name, image in past.given.items() if image != state.images[name]}


def _life(states: Sequence[State], record: Record) -> Life:
    pinned = {name: image for name, image in states[0].images.items() if fingerprint(image)}
    past, writes = Past(given=pinned, had=frozenset(pinned.values())), []
    for before, after in itertools.pairwise(states):
        if (author := _author(before, after, record)) is not Author.CONTROLLER:
            writes.append(Write(before, after, author, past))
            past = _after(writes[-1])
        if after.is_complete:
            past = replace(past, healthy=past.healthy | set(after.images.values()))
    return Life(states, writes, past)


def _author(before: State, after: State, record: Record) -> Author:
    if after.version in record.by_hand:
        return record.by_hand[after.version]
    if before.edit != after.edit:
        return Author.EDIT
    is_only_status = (before.images, before.notes, before.rest) == (after.images, after.notes, after.rest)
    return Author.CONTROLLER if is_only_status else Author.SERVICE


def _after(write: Write) -> Past:
    past = write.past
    if write.changed:
        had = past.had | set(filter(fingerprint, write.changed.values()))
        past = replace(past, had=had, came_by_undo=write.author is Author.UNDO, notes_due=1 + past.has_new_rules)
    if write.before.rules != write.after.rules:
        past = replace(past, has_new_rules=True, notes_due=past.notes_due + 1)
    if write.author is Author.UNDO:
        return replace(past, released={}, fallback={}, is_undone=True, notes_due=past.notes_due + 1)
    if write.author is Author.COMMAND and write.changed:
        return replace(past, given={**past.given, **write.changed}, fallback={}, is_undone=False)
    if write.author is Author.COMMAND and _keeps_the_undo(write):
        return replace(past, given=write.after.images, is_undone=False)
    return _after_service(write, past) if write.author is Author.SERVICE else past


def _keeps_the_undo(write: Write) -> bool:
    """`tagwake reject` may come before the reactor, and reject what the undo has left."""
    before, after = write.before, write.after
    left = [fingerprint(image) for image in undo_to_keep(before, write.past).values()]
    return any(digits in after.rejected and before.verdicts.get(digits) != after.verdicts[digits] for digits in left)


def _after_service(write: Write, past: Past) -> Past:
    state = write.after
    releases = {name: state.images[name] for name, move in write.moves.items() if move is Move.RELEASE}
    # The stamp keeps nothing of a container that is no longer followed.
    released = {name: image for name, image in {**past.released, **releases}.items() if name in state.follows}
    given = {name: image for name, image in {**past.given, **write.changed}.items() if name in state.follows}
    if not write.changed:
        is_pinned = all(map(fingerprint, state.images.values()))
        is_proof = is_pinned and write.before.is_complete and not (past.is_undone or past.has_new_rules)
        past = replace(past, fallback=state.images if is_proof else past.fallback, notes_due=past.notes_due - 1)
        if past.is_undone and is_pinned:
            given = dict(state.images)
    return replace(past, given=given, released=released, is_undone=False, has_new_rules=False)
