"""What a release stored must open in every later one. Never edit tests/data/formats; add a folder for a new version."""

import json
from collections import Counter
from datetime import timedelta

import jsonschema
import pytest

from tagwake.annotations.openshift import read_triggers
from tagwake.annotations.order import parse_order
from tagwake.errors import BadInput
from tagwake.model.entry import Delta
from tagwake.model.facts import Facts
from tagwake.model.outcome import OutcomeType
from tagwake.model.rollout import RolloutRules
from tagwake.model.source import SourceKey
from tagwake.rules.gates import approval, approvals, min_age, signature, window
from tagwake.rules.gates.after import upstreams_of
from tagwake.rules.health.stuck import pods_to_delete
from tagwake.rules.history.changes import outcomes_of_change
from tagwake.rules.releases.group import stamped_state
from tagwake.rules.releases.proposals import proposal_id, proposals_of
from tagwake.rules.releases.undo import is_undone
from tagwake.rules.releases.workload import sets_in
from tagwake.wire.arrivals import decode_arrivals, encode_arrivals
from tagwake.wire.entries import decode_entry, encode_entry, share_entry
from tagwake.wire.facts import FactList, decode_fact, encode_fact, load_facts, parse_fact_key, stored_fact
from tagwake.wire.images import decode_image_record, encode_image_record
from tagwake.wire.outcomes import decode_outcome, encode_outcome
from tagwake.wire.owner import decode_owner, encode_owner
from tagwake.wire.stamp import format_stamp, parse_stamp
from tagwake_cli.replay.recording import read_recording
from tests.support import D1, D2, D3, ROOT, R, at, deployment, entry_of, stepped, table, trigger
from tools.generate import generated

FORMATS = ROOT / "tests/data/formats"


def samples(name):
    """A later folder holds only the forms that have grown."""
    return pytest.mark.parametrize("file", sorted(FORMATS.glob(f"*/{name}")), ids=lambda file: file.parent.name)


def valid(document, schema):
    jsonschema.validate(document, json.loads((ROOT / f"schemas/{schema}.json").read_text()))
    return document


@samples("triggers.jsonl")
def test_trigger_records_open_whole(file):
    for line in file.read_text().splitlines():
        key, value = json.loads(line)["key"], valid(json.loads(line)["value"], "trigger-event")
        assert json.loads(encode_entry(Delta(value["type"]), decode_entry(key, json.dumps(value).encode()))) == value


@samples("images.jsonl")
def test_image_records_open_whole(file):
    for line in file.read_bytes().splitlines():
        schema = "registry-problem" if b"RegistryProblem" in line else "image-event"
        assert json.loads(encode_image_record(decode_image_record(line))) == valid(json.loads(line), schema)


@samples("owner.json")
def test_owners_open_whole(file):
    assert json.loads(encode_owner(decode_owner(file.read_bytes()))) == valid(json.loads(file.read_text()), "cluster")


@samples("arrivals.jsonl")
def test_arrivals_open_whole_and_still_know_their_tags(file):
    for line in map(json.loads, file.read_text().splitlines()):
        arrivals = decode_arrivals(SourceKey.parse(line["key"]), json.dumps(valid(line["value"], "arrivals")).encode())
        assert json.loads(encode_arrivals(arrivals)) == line["value"]
        assert ("sha-old" in arrivals.seen, "sha-next" in arrivals.seen) == (True, False)


@samples("facts.jsonl")
def test_fact_records_open_whole_and_pass_through_a_list(file):
    facts = Facts(absence="it is early")
    for line in map(json.loads, file.read_text().splitlines()):
        key, value = parse_fact_key(line["key"]), valid(line["value"], "fact")
        facts.known[key] = decode_fact(key, json.dumps(value).encode())
        assert json.loads(encode_fact(key, facts.known[key])) == value
    listed = FactList(facts=[stored_fact(*each) for each in facts.known.items()], absence=facts.absence)
    assert load_facts(FactList.model_validate_json(listed.encoded())) == facts


@samples("outcomes.jsonl")
def test_outcomes_open_whole(file):
    outcomes = []
    for line in file.read_bytes().splitlines():
        outcomes.append(outcome := decode_outcome(line))
        assert json.loads(encode_outcome(outcome, outcome.cluster)) == valid(json.loads(line), "outcome")
    assert {each.type for each in outcomes} == set(OutcomeType)


def test_a_stored_cursor_gives_the_ids_that_it_gave():
    before, after = (
        decode_entry(each["key"], json.dumps(each["value"]).encode())
        for each in map(json.loads, (FORMATS / "v1-outcomes/triggers.jsonl").read_text().splitlines())
    )
    told = [json.loads(line)["id"] for line in (FORMATS / "v1-outcomes/outcomes.jsonl").read_text().splitlines()]
    entry, (update,) = outcomes_of_change(before, after, at(9999), relist=True)
    assert (update.id, entry.cursor) == (told[-1], after.cursor)


@samples("stamp*.json")
def test_stamps_open_whole(file):
    text = file.read_text()
    assert json.loads(format_stamp(parse_stamp(text))) == valid(json.loads(text), "stamp-annotation")


@samples("recording.jsonl")
def test_recordings_open_whole(file):
    with file.open("rb") as lines:
        events = [type(event).__name__ for _, event in read_recording(lines, ())]
    assert len(events) == len(file.read_text().splitlines())
    assert set(events) == {"WorkloadEvent", "ImageEvent"}


def test_stored_health_rules_and_verdicts_keep_their_meaning():
    records = map(json.loads, (FORMATS / "v1-rollouts/triggers.jsonl").read_text().splitlines())
    soaking, failed, back = (decode_entry(each["key"], json.dumps(each["value"]).encode()) for each in records)
    assert soaking.observed.health.since == at(0)
    assert failed.asked.rules == RolloutRules(True, timedelta(minutes=2), timedelta(seconds=30))
    assert [change.image for change in stepped(failed, table()).changes] == [f"{R}:prod@{D2}"]
    assert [back.is_rejected(f"{R}@{each}") for each in (D1, D2, D3)] == [False, False, True]
    assert not is_undone(back)


def test_stored_health_keeps_what_the_reactor_must_do_about_it():
    values = [json.loads(line) for line in (FORMATS / "v1-health/triggers.jsonl").read_text().splitlines()]
    holding, stuck, excused = (decode_entry(each["key"], json.dumps(each["value"]).encode()) for each in values)
    assert (holding.soak_holds_until, pods_to_delete(stuck)) == (at(35), [("web-1", "web-1")])
    assert excused.observed.health.old_pods_failed
    assert [each["value"]["entry"].get("requires") for each in values] == [["soak-hold"], ["stuck-pods"], None]


def test_stored_namespace_rules_keep_their_meaning():
    values = [json.loads(line) for line in (FORMATS / "v1-gates/triggers.jsonl").read_text().splitlines()]
    gated, in_doubt = (decode_entry(each["key"], json.dumps(each["value"]).encode()) for each in values)
    rules = gated.asked.rules
    assert (min_age.KEY.of(rules), window.KEY.of(rules)) == (timedelta(hours=1), ())
    assert (approval.KEY.of(rules), signature.KEY.of(rules)) == (True, "release")
    assert upstreams_of(gated) == ["deployments.apps/staging/web", "eu:deployments.apps/staging/api"]
    assert gated.asked.freeze.until == at(2 * 86_400)
    assert in_doubt.asked.rules.problem == "its Namespace cannot be read"
    # A reactor that does not know of them must hold these workloads.
    assert [each["value"]["entry"]["requires"] for each in values] == [["namespace-rules"]] * 2


def test_stored_approvals_still_give_their_verdict():
    record = json.loads((FORMATS / "v1-approvals/triggers.jsonl").read_text())
    entry = decode_entry(record["key"], json.dumps(record["value"]).encode())
    assert approvals.verdicts_due(entry) == {D2[7:47]: "approved-now.20250101T000320.000000Z"}
    assert parse_order(entry.guard_values.last_order).by == "on-call"


def test_a_stored_stamp_keeps_its_sets_in():
    stamp = parse_stamp((FORMATS / "v1-rollouts/stamp-on-trial.json").read_text())
    assert sets_in(stamp) == [{"web": f"{R}:prod@{D2}"}, {"web": f"{R}:prod@{D1}"}]
    assert sets_in(parse_stamp((FORMATS / "v1/stamp.json").read_text())) == []


def test_a_recording_with_time_opens_whole():
    path = FORMATS / "v1-rollouts/timed-recording.jsonl"
    with path.open("rb") as file:
        events = Counter(type(event).__name__ for _, event in read_recording(file, ()))
    assert events == {"TimeMark": 32, "WorkloadEvent": 15, "PodsEvent": 14, "ImageEvent": 2}


def test_the_annotations_schema_accepts_what_the_parser_does():
    assert read_triggers(json.dumps(valid([trigger(paused=True)], "triggers-annotation")))[0][0].paused


@pytest.mark.parametrize("file", generated())
def test_generated_files_have_not_drifted(file):
    assert (ROOT / file).read_text() == generated()[file], "run make generate"


def test_a_record_that_this_process_made_gives_the_very_entry_but_only_under_its_own_key():
    entry = entry_of(deployment("*", annotations={"tagwake.dev/rollout": "soak: 7m"}))
    share_entry(value := encode_entry(Delta.ADDED, entry), entry)
    assert decode_entry(entry.key, value) is entry
    with pytest.raises(BadInput, match="another workload"):
        decode_entry(f"{entry.key}-2", value)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"shop"', b'"\xff"', "UTF-8|utf-8"),
        (b'"shop"', b'"\\ud800"', "malformed|truncated"),
        (b'"Added"', b'"\\u001b[2J\\n' + b"x" * 9000 + b'"', "enum"),
        (b'"entry":', b'"later":' + b"[" * 100_000 + b',"entry":', "recursion"),
        (b"00:00:00Z", b"00:00:00", "timezone"),
    ],
    ids=["not UTF-8", "half a character", "long, with an escape", "deep", "a time without a zone"],
)
def test_a_damaged_trigger_record_gives_one_short_line(old, new, cause):
    entry = entry_of(deployment("*"))
    with pytest.raises(BadInput, match=cause) as refusal:
        decode_entry(entry.key, encode_entry(Delta.ADDED, entry).replace(old, new))
    assert str(refusal.value).isprintable()
    assert len(str(refusal.value)) < 600


def test_a_stored_group_keeps_its_meaning():
    (record,) = map(json.loads, (FORMATS / "v1-groups/triggers.jsonl").read_text().splitlines())
    state = stamped_state(decode_entry(record["key"], json.dumps(record["value"]).encode()))
    assert (state.name, state.release.version, len(state.migrated)) == ("group/core", "2", 2)
    outcome = decode_outcome(stored := (FORMATS / "v1-groups/outcome.json").read_bytes())
    assert json.loads(encode_outcome(outcome, outcome.cluster)) == valid(json.loads(stored), "outcome")
    assert (outcome.group, outcome.group_digest) == ("core", state.release.digest)


def test_a_stored_proposal_is_still_in_its_pull_request():
    record, fact = (json.loads((FORMATS / f"v1-git/{each}.jsonl").read_text()) for each in ("triggers", "facts"))
    entry = decode_entry(record["key"], json.dumps(record["value"]).encode())
    (container,) = entry.observed.images
    assert (
        proposal_id(entry, container, proposals_of(entry, container)[-1])
        == fact["value"]["progress"]["web"]["proposal"]
    )
