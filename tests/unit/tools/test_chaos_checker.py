"""Each of the checker's judgements, on a trace that keeps the promise and on one that breaks it."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tools.chaos.checker.record import Author, Freeze, Loss, Record, Round, Skew
from tools.chaos.checker.states import EDIT, ROLLOUT, VERDICT, fingerprint
from tools.chaos.checker.verdict import judge, owed
from tools.chaos.checker.writes import lives_of
from tools.sandbox.objects import PAUSED, STAMP, digest, pod_spec, workload

TAG = "r.example/a:1"
OLD, MID, NEW, BAD = (f"{TAG}@{digest(number)}" for number in range(4))
ROLLS_BACK = {"onFailure": "rollback"}
NOON = 12 * 3600


def verdict(image, word, time="20270101T000000"):
    return {VERDICT + fingerprint(image): word and f"{word}.{time}Z"}


class Trace:
    """One Deployment in `shop`. It starts on OLD, and all the images are pushed at noon."""

    def __init__(self, rules=None, name="web", record=None, pushed=(OLD, MID, NEW)):
        self.record, self.now = record or Record(), NOON
        for image in () if record else pushed:
            self.record.push(image, NOON, is_bad=image == BAD)
        notes = {} if rules is None else {ROLLOUT: json.dumps(rules)}
        self.thing = workload(name, "shop", f"web={TAG}", {"web": OLD}, annotations=notes)
        self.thing["metadata"] |= {"uid": name, "generation": 1, "labels": {}}
        self._store("ADDED")

    def writes(self, image=None, labels=None, by=Author.SERVICE, at=NOON, spec=None):
        self.thing, self.now = copy.deepcopy(self.thing), at
        metadata, version = self.thing["metadata"], self.record.version + 1
        metadata["annotations"][EDIT if by is Author.EDIT else STAMP] = str(version)
        metadata["labels"] = {key: text for key, text in (metadata["labels"] | (labels or {})).items() if text}
        self.thing["spec"] |= spec or {}
        if image:
            pod_spec(self.thing)["containers"][0]["image"] = image
            metadata["generation"] += 1
        if by in (Author.COMMAND, Author.UNDO):
            self.record.by_hand[version] = by
        return self._store()

    def completes(self):
        counts = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), 1)
        self.thing["status"] = counts | {"observedGeneration": self.thing["metadata"]["generation"]}
        return self._store()

    def rests(self, *losses):
        self.record.rounds.append(Round(self.record.version, set(losses)))
        return self

    def tells(self, before, after, kind="updated", is_received=True, **data):
        id = str(sum(len(each.outcomes) for each in self.record.rounds))
        data |= {"workload": {"uid": "web"}, "before": {"web": before}, "after": {"web": after}}
        self.record.hear([{"id": id, "type": f"dev.tagwake.{kind}", "subject": "shop/web", "data": data}])
        self.record.received |= {id} if is_received else set()
        return self

    @property
    def violations(self):
        return [kind for kind, _ in judge(self.record, lives_of(self.record)).violations]

    @property
    def owed(self):
        return [kind for kind, _ in owed(self.record, lives_of(self.record)).violations]

    def _store(self, type="MODIFIED"):
        self.thing["metadata"]["resourceVersion"] = str(self.record.version + 1)
        self.record.observe({"type": type, "object": self.thing}, self.now)
        return self


def proven(rules=ROLLS_BACK, **options):
    return Trace(rules, **options).completes().writes()


def test_the_checker_imports_nothing_of_tagwake():
    modules = [f"tools.chaos.checker.{each.stem}" for each in Path("tools/chaos/checker").glob("[a-z]*.py")]
    code = f"import sys, {', '.join(modules)}; print([name for name in sys.modules if name.startswith('tagwake')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("trace", "expected"),
    [
        (Trace().writes(MID).completes().writes(NEW), []),
        (Trace().writes(NEW).writes(MID), ["backward move"]),
        (Trace().writes(NEW).writes("placeholder", by=Author.EDIT).writes(NEW), []),
        (Trace().writes(NEW).writes("placeholder", by=Author.EDIT).writes(OLD), ["backward move"]),
        (Trace().writes(NEW).writes(), ["duplicate write"]),
        (proven().writes(NEW).completes().writes(), []),
        (proven().writes(), ["duplicate write"]),
        (Trace().writes(labels={PAUSED: "true"}, by=Author.EDIT).writes(NEW), ["foreign edit overwritten"]),
        (Trace().writes(NEW, spec={"replicas": 3}), ["foreign edit overwritten"]),
        (Trace().writes(f"{TAG}@{digest('never pushed')}"), ["foreign edit overwritten"]),
    ],
)
def test_patches(trace, expected):
    assert trace.violations == expected


@pytest.mark.parametrize(
    ("rules", "at", "skew", "skipped"),
    [
        ({"minAge": "6s"}, 6, None, None),
        ({"minAge": "6s"}, 5, None, "minAge"),
        ({"minAge": "6s"}, 3, Skew(True, False, 3, NOON), None),
        ({"minAge": "6s"}, 2, Skew(True, False, 3, NOON), "minAge"),
        ({"minAge": "6s"}, 3, Skew(True, False, -3, NOON), "minAge"),
        ({"minAge": "6s"}, 3, Skew(False, True, -3, NOON), None),
        ({"minAge": "6s"}, 3, Skew(False, True, 3, NOON), "minAge"),
        ({"minAge": "6s"}, 3, Skew(True, False, 3, 0, NOON - 1), "minAge"),
        ({"windows": "12:01-18:01"}, 60, None, None),
        ({"windows": "12:01-18:01"}, 59, None, "windows"),
        ({"windows": "12:01-18:01"}, 57, Skew(True, False, 3, NOON), None),
        ({"windows": "22:00-13:00"}, 0, None, None),
        ({"windows": "22:00-12:00"}, 0, None, "windows"),
        ({"approval": "required"}, 0, None, "approval"),
    ],
)
def test_a_gate_opens_no_sooner_than_the_clocks_allow(rules, at, skew, skipped):
    trace = Trace(rules).writes(NEW, at=NOON + at)
    trace.record.skews += [skew] if skew else []
    assert trace.violations == ([f"gate skipped: {skipped}"] if skipped else [])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (verdict(NEW, "approved"), ["gate skipped: minAge"]),
        (verdict(MID, "approved-now"), ["gate skipped: minAge", "gate skipped: approval"]),
        (verdict(NEW, "approved-now"), []),
    ],
)
def test_an_approval_is_for_one_digest(labels, expected):
    trace = Trace({"minAge": "6s", "approval": "required"}).writes(labels=labels, by=Author.COMMAND)
    assert trace.writes(NEW).violations == expected


def test_no_gate_holds_a_set_back_but_a_bare_tag_opens_none():
    def applied():
        return Trace({"approval": "required"}).writes(TAG, by=Author.EDIT)

    assert applied().writes(OLD).violations == []
    assert applied().writes(NEW).violations == ["gate skipped: approval"]


def test_after_needs_the_upstream_to_have_been_healthy_first():
    canary = Trace(name="canary").completes().writes(MID).completes().writes(NEW)
    web = Trace({"after": "shop/deploy/canary"}, record=canary.record)
    assert web.writes(MID).violations == []
    web.writes(NEW)
    canary.completes()
    assert web.violations == ["gate skipped: after"]


@pytest.mark.parametrize(
    ("freeze", "expected"),
    [
        (Freeze("shop", "", known_from=1), ["gate skipped: freezes"]),
        (Freeze("shop", "", known_from=1, until=NOON + 1), ["gate skipped: freezes"]),
        (Freeze("shop", "", known_from=1, until=NOON), []),
        (Freeze("shop", ""), []),
        (Freeze("bank", "", known_from=1), []),
    ],
)
def test_a_freeze_holds_from_when_the_reactors_have_it(freeze, expected):
    trace = Trace({}).writes(NEW)
    trace.record.freezes.append(freeze)
    assert trace.violations == expected


def failed(rules=ROLLS_BACK):
    return proven(rules, pushed=(OLD, MID, BAD)).writes(BAD)


def rolled_back():
    return failed().writes(OLD, verdict(BAD, "rejected"))


def undone():
    return proven().writes(NEW).writes(OLD, by=Author.UNDO)


def rejected_after_an_undo():
    """`tagwake reject` came before the reactor, and has kept the undo in its place."""
    return undone().writes(labels=verdict(NEW, "rejected"), by=Author.COMMAND)


def crowding(count, by="rejected"):
    newer = [verdict(f"@{digest(f'other {n}')}", by, "20280101T000000") for n in range(count)]
    return verdict(BAD, None) | {key: text for each in newer for key, text in each.items()}


@pytest.mark.parametrize(
    ("trace", "expected"),
    [
        (rolled_back(), []),
        (rolled_back().writes(BAD), ["rejected digest given"]),
        (rolled_back().writes(BAD, by=Author.COMMAND), ["rejected digest given"]),
        (rolled_back().writes(BAD, by=Author.UNDO).writes(OLD), []),
        (rolled_back().writes(labels=verdict(BAD, "approved"), by=Author.COMMAND).writes(BAD), []),
        (rolled_back().writes(MID), ["backward move"]),
        (rejected_after_an_undo().writes(labels=verdict(NEW, "approved"), by=Author.COMMAND).writes(NEW), []),
        (rolled_back().writes(labels=verdict(BAD, None)), ["rejection forgotten"]),
        (rolled_back().writes(labels=verdict(BAD, "approved")), ["rejection forgotten", "approval invented"]),
        (rolled_back().writes(labels=crowding(16), by=Author.COMMAND), []),
        (rolled_back().writes(labels=crowding(16, "approved"), by=Author.COMMAND), ["rejection forgotten"]),
        (rolled_back().writes(labels=crowding(15), by=Author.COMMAND), ["rejection forgotten"]),
        (proven().writes(NEW).writes(OLD, verdict(NEW, "rejected")), ["healthy release rolled back"]),
        (proven().writes(NEW).writes(labels=verdict(NEW, "rejected")), ["healthy release rolled back"]),
        (proven().writes(NEW).writes(OLD, verdict(NEW, "rejected"), by=Author.COMMAND), []),
        (failed({"onFailure": "stay"}).writes(OLD, verdict(BAD, "rejected")), ["rollback against the rules"]),
        (failed().writes(MID, verdict(BAD, "rejected")), ["rollback to an unproven image"]),
        (undone().writes(labels=verdict(NEW, "rejected")), []),
        (undone().writes(NEW), ["undo not kept"]),
    ],
)
def test_going_back(trace, expected):
    assert trace.violations == expected


@pytest.mark.parametrize(
    ("trace", "expected"),
    [
        (Trace().writes(NEW), []),
        (Trace().writes(MID), ["lost update"]),
        (Trace().writes(labels={PAUSED: "true"}, by=Author.EDIT), []),
        (Trace({"minAge": "6s"}), ["lost update"]),
        (Trace({"approval": "required"}), []),
        (Trace({"approval": "required"}).writes(labels=verdict(NEW, "approved"), by=Author.EDIT), ["lost update"]),
        (Trace({"approval": "required"}).writes(TAG, by=Author.EDIT), ["not set back"]),
        (failed(), ["bad release stayed"]),
        (failed({"onFailure": "stay"}), []),
        (rolled_back(), []),
        (rolled_back().writes(BAD, by=Author.UNDO), ["not set back"]),
        (undone(), ["undo not kept", "lost update"]),
        (undone().writes(labels=verdict(NEW, "rejected")), []),
        (rejected_after_an_undo(), []),
        (undone().writes(labels=verdict(MID, "approved"), by=Author.COMMAND), ["undo not kept", "lost update"]),
    ],
)
def test_where_a_workload_must_come_to_rest(trace, expected):
    assert trace.owed == expected


def set_back():
    return Trace().writes(NEW).writes("placeholder", by=Author.EDIT).writes(NEW)


def twice_released(*losses):
    return Trace().rests(*losses).writes(MID).writes(NEW)


@pytest.mark.parametrize(
    ("trace", "violations", "due"),
    [
        (twice_released().tells(OLD, MID).tells(MID, NEW), [], []),
        (twice_released().tells(OLD, MID), [], ["lost outcome"]),
        (twice_released().tells(OLD, NEW), [], ["lost outcome"]),
        (twice_released(Loss.OUTCOMES), [], []),
        (twice_released().tells(OLD, MID).tells(MID, NEW).tells(MID, NEW), ["invented outcome"], []),
        (twice_released().tells(MID, NEW).tells(OLD, MID), ["invented outcome"], []),
        (set_back().tells(OLD, NEW).tells("placeholder", NEW), [], []),
        (set_back().tells(OLD, NEW).tells("placeholder", NEW).tells("placeholder", NEW), ["invented outcome"], []),
        (set_back().tells(OLD, NEW).tells(NEW, NEW, how="unseen"), [], []),
        (set_back().tells(OLD, NEW).tells("placeholder", NEW).tells(NEW, NEW, how="unseen"), ["invented outcome"], []),
        (twice_released(Loss.TOPIC).tells(OLD, BAD), ["invented outcome"], []),
        (twice_released(Loss.TOPIC).tells(BAD, NEW), ["invented outcome"], []),
        (twice_released(Loss.TOPIC).tells(NEW, NEW, "healthy"), ["invented outcome"], []),
        (twice_released(Loss.TOPIC).completes().tells(NEW, NEW, "healthy"), [], []),
        (twice_released(Loss.TOPIC).tells(NEW, NEW, "rejected", fingerprint="ab"), ["invented outcome"], []),
        (twice_released(Loss.OUTCOMES).tells(MID, NEW, is_received=False), [], ["lost notification"]),
        (twice_released(Loss.TOPIC).tells(MID, NEW, is_received=False), [], []),
        (Trace().writes(NEW).rests().writes(labels=verdict(MID, "approved"), by=Author.COMMAND), [], ["lost outcome"]),
    ],
)
def test_history_matches_the_writes(trace, violations, due):
    assert (trace.violations, trace.owed) == (violations, due)
