"""Promise 8, that a rejection sticks, and that tagwake goes back only from a release that failed or was undone."""

from tools.chaos.checker.findings import Findings
from tools.chaos.checker.record import Author, Record
from tools.chaos.checker.states import fingerprint
from tools.chaos.checker.writes import Write, undo_to_keep

MAX_VERDICTS = 16


def judge_rejections(write: Write, found: Findings) -> None:
    """For the writes of services and of commands."""
    before, after = write.before, write.after
    found.counts["writes judged beside a rejection"] += bool(before.rejected)
    for container, image in write.changed.items():
        if before.rejects(image):
            found.violation("rejected digest given", after, f"{container} got {image}")
    for digits in before.rejected - after.rejected:
        is_approved = write.author is Author.COMMAND and digits in after.verdicts
        if not (is_approved or _is_crowded_out(write, digits)):
            found.violation("rejection forgotten", after, digits)
    if write.author is Author.SERVICE:
        for digits in after.verdicts.keys() - after.rejected:
            if before.verdicts.get(digits) != after.verdicts[digits]:
                found.violation("approval invented", after, digits)


def judge_way_back(write: Write, record: Record, found: Findings) -> None:
    """For the writes of services."""
    before, after = write.before, write.after
    if (left := undo_to_keep(before, write.past)) and not before.is_paused:
        found.counts["undos kept"] += 1
        if write.changed or not all(map(after.rejects, left.values())):
            found.violation("undo not kept", after, f"it had left {', '.join(left.values())}")
    if not write.rejections:
        return
    if not write.changed:
        undone = set(map(fingerprint, write.past.given.values())) if write.past.is_undone else set()
        for digits in write.rejections - undone:
            found.violation("healthy release rolled back", after, f"{digits} was rejected, and no undo had left it")
        return
    found.counts["rollbacks"] += 1
    failed = {fingerprint(before.images[name]) for name in write.changed if record.is_bad(before.images[name])}
    for digits in write.rejections - failed:
        found.violation("healthy release rolled back", after, f"{digits} was rejected, and had not failed")
    if before.rule("onFailure") != "rollback":
        found.violation("rollback against the rules", after, "they do not say onFailure: rollback")
    for image in set(write.changed.values()) - write.past.healthy:
        found.violation("rollback to an unproven image", after, image)


def _is_crowded_out(write: Write, digits: str) -> bool:
    """Only newer rejections may take its place. A verdict's label ends in its time."""
    made = write.before.verdicts[digits].partition(".")[2]
    return sum(write.after.verdicts[each].partition(".")[2] >= made for each in write.after.rejected) >= MAX_VERDICTS
