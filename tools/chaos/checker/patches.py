"""Promises 2, 3 and 4, for each of a service's writes: one rollout, never backwards, and nothing else touched."""

from tools.chaos.checker.findings import Findings
from tools.chaos.checker.record import Record
from tools.chaos.checker.states import tag_of
from tools.chaos.checker.writes import Move, Write


def judge_patch(write: Write, record: Record, found: Findings) -> None:
    before, after = write.before, write.after
    found.counts["patches judged"] += 1
    if not write.changed and (before.rules is None or write.past.notes_due <= 0):
        found.violation("duplicate write", after, "no image changed, and there was nothing to record")
    if before.rest != after.rest:
        found.violation("foreign edit overwritten", after, "something other than an image changed")
    for container, move in write.moves.items():
        image, last = after.images[container], write.past.released.get(container, "")
        if before.followed.get(container) != tag_of(image) or image not in record.pushes:
            found.violation("foreign edit overwritten", after, f"{container} got {image}, which it did not follow")
        elif move is Move.RELEASE and record.is_older(image, last):
            found.violation("backward move", after, f"{container} went from {last} to {image}")
        found.counts["set-backs"] += move is Move.SET_BACK
