"""What a release stored must open in every later one. Never edit tests/data/formats; add a folder for a new version."""

import json

import jsonschema
import pytest

from tagwake.model.entry import Delta
from tagwake.rules.indexing.annotations.openshift import read_triggers
from tagwake.wire.entries import decode_entry, encode_entry
from tagwake.wire.images import decode_image_record, encode_image_record
from tagwake.wire.stamp import format_stamp, parse_stamp
from tagwake_cli.inputs.recording import read_recording
from tests.support import ROOT, trigger
from tools.generate import generated

VERSIONS = pytest.mark.parametrize(
    "folder", sorted((ROOT / "tests/data/formats").iterdir()), ids=lambda folder: folder.name
)


def valid(document, schema):
    jsonschema.validate(document, json.loads((ROOT / f"schemas/{schema}.json").read_text()))
    return document


@VERSIONS
def test_trigger_records_open_whole(folder):
    for line in (folder / "triggers.jsonl").read_text().splitlines():
        key, value = json.loads(line)["key"], valid(json.loads(line)["value"], "trigger-event")
        assert json.loads(encode_entry(Delta(value["type"]), decode_entry(key, json.dumps(value).encode()))) == value


@VERSIONS
def test_image_records_open_whole(folder):
    for line in (folder / "images.jsonl").read_bytes().splitlines():
        schema = "registry-problem" if b"RegistryProblem" in line else "image-event"
        assert json.loads(encode_image_record(decode_image_record(line))) == valid(json.loads(line), schema)


@VERSIONS
def test_stamps_open_whole(folder):
    text = (folder / "stamp.json").read_text()
    assert json.loads(format_stamp(parse_stamp(text))) == valid(json.loads(text), "stamp-annotation")


@VERSIONS
def test_recordings_open_whole(folder):
    with (folder / "recording.jsonl").open("rb") as file:
        events = [type(event).__name__ for _, event in read_recording(file, ())]
    assert len(events) == len((folder / "recording.jsonl").read_text().splitlines())
    assert set(events) == {"WorkloadEvent", "ImageEvent"}


def test_the_annotations_schema_accepts_what_the_parser_does():
    assert read_triggers(json.dumps(valid([trigger(paused=True)], "triggers-annotation")))[0][0].paused


@pytest.mark.parametrize("file", generated())
def test_generated_files_have_not_drifted(file):
    assert (ROOT / file).read_text() == generated()[file], "run make generate"
