"""Promise 1, with gates: where each workload must get to once the faults have stopped and the windows are open."""

import math
from collections.abc import Mapping

from tools.chaos.checker.findings import Findings
from tools.chaos.checker.record import Record
from tools.chaos.checker.states import State, fingerprint
from tools.chaos.checker.writes import Life, Past, undo_to_keep


def not_at_rest(record: Record, lives: Mapping[str, Life]) -> Findings:
    """They are violations only if they last."""
    found = Findings()
    for state in record.live.values():
        past = lives[state.uid].past
        if state.followed and undo_to_keep(state, past):
            found.violation("undo not kept", state, "the digest that it left is not rejected")
        for container, tag in state.followed.items():
            image, newest = state.images[container], record.newest[tag]
            if _must_go_back(state, container, past, record):
                found.violation("bad release stayed", state, f"{container} has {image}")
            elif _may_take(state, newest, record):
                found.counts["found on the newest image, under rules"] += state.rules is not None
                if image != newest:
                    found.violation("lost update", state, f"{container} has {image}, not {newest}")
            else:
                found.counts["found held"] += image != newest
                if (state.rejects(image) or not fingerprint(image)) and not _may_have_no_way_back(state, record):
                    found.violation("not set back", state, f"{container} has {image}")
    return found


def _may_take(state: State, image: str, record: Record) -> bool:
    if state.rejects(image):
        return False
    if state.verdict_on(image) == "approved-now":
        return True
    if any(each.namespace == state.namespace and each.until == math.inf for each in record.freezes):
        return False
    if state.rule("approval") == "required" and state.verdict_on(image) != "approved":
        return False
    if name := state.rule("after"):
        upstream = record.live[name.replace("/deploy/", "/")]
        return image in upstream.images.values() and not (record.is_bad(image) or upstream.rejects(image))
    return True


def _must_go_back(state: State, container: str, past: Past, record: Record) -> bool:
    image, fallback = state.images[container], past.fallback.get(container)
    has_way_back = fallback is not None and not state.rejects(fallback)
    return record.is_bad(image) and state.rule("onFailure") == "rollback" and has_way_back


def _may_have_no_way_back(state: State, record: Record) -> bool:
    """A person has rejected images that were healthy, which may be all that the stamp has. That is `exposed`."""
    return any(state.rejects(image) for image, push in record.pushes.items() if not push.is_bad)
