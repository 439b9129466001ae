"""Any input gives a result or our own error."""

import contextlib
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagwake.diffing import differences
from tagwake.errors import BadInput
from tagwake.model import names
from tagwake.model.config import check_mapping
from tagwake.model.entry import Delta
from tagwake.model.kinds import parse_resource
from tagwake.model.reference import parse_reference
from tagwake.registry.auth import parse_challenge
from tagwake.registry.keyring import parse_docker_config
from tagwake.rules.policies import make_policy, pick
from tagwake.runtime.backoff import retry_after
from tagwake.wire.entries import decode_entry, encode_entry
from tagwake.wire.images import decode_image_record
from tagwake_cli.manifests.files import manifest_documents
from tagwake_cli.replay.recording import read_recording
from tagwake_indexer.http.auth import Delivery
from tagwake_indexer.http.vendors import read_pushes
from tests.support import D1, ROOT, R, decide, deployment, entry_of, react, table, trigger

WORDS = [*"=:@/*\n #,[]{}()\"'\\-.|<>^~&!v01x", "web", R, D1, " semver:", " regex:", "patch", "1.2.3", "Bearer realm="]
text = st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=12).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=5,
)
HOOKS, SEMANTIC = (
    json.loads((ROOT / f"tests/data/cases/{name}.json").read_text()) for name in ("webhooks", "semantic")
)
TAGS = table((f"{R}:prod", D1), (f"{R}:1.2.3", D1), ("shop/web:stable", R))


@st.composite
def damaged(draw, document):
    """A valid document with one value replaced, which reaches further than noise does."""
    if not (isinstance(document, dict | list) and document) or draw(st.integers(0, 9)) == 0:
        return draw(values)
    copy = document.copy()
    key = draw(st.sampled_from(list(document) if isinstance(document, dict) else range(len(document))))
    copy[key] = draw(damaged(document[key]))
    return copy


def survives(parse, *arguments):
    with contextlib.suppress(BadInput):
        parse(*arguments)
    return True


@pytest.mark.parametrize(
    "parse", [parse_reference, parse_resource, check_mapping, parse_challenge, retry_after, parse_docker_config]
)
@given(text)
def test_small_parsers(parse, given_text):
    assert survives(parse, given_text)


@given(st.sampled_from(["semver:", "regex:"]), text, st.lists(text, max_size=3))
def test_policies(name, argument, tags):
    assert survives(lambda: pick(make_policy(name + argument, ("1.2.3",)), [*tags, "1.2.4"]))


@given(
    st.sampled_from(names.DECISIVE),
    text
    | text.map(f"web={R}".__add__)
    | damaged([trigger()]).map(json.dumps)
    | damaged({"labelsOverrider": [{"operator": "add", "value": {"a": "b"}}]}).map(json.dumps),
    text,
)
def test_annotations_always_give_an_entry_that_travels_and_decides(name, annotation, image):
    document = deployment(f"web={R}:prod", image, annotations={name: annotation})
    if entry := entry_of(document):
        assert decode_entry(entry.key, encode_entry(Delta.ADDED, entry)) == entry
        assert all(each.message.isprintable() for each in decide(entry, TAGS))
    assert react(document, TAGS) is not None


@given(st.data())
def test_hooks(data):
    case = data.draw(st.sampled_from(HOOKS))
    assert survives(
        read_pushes, case["vendor"], Delivery({}, {}, json.dumps(data.draw(damaged(case["body"]))).encode())
    )


@given(st.data())
def test_records(data):
    entry = entry_of(deployment(f"web={R} semver:*"))
    image = {
        "version": 1,
        "kind": "DockerImage",
        "name": f"{R}:prod",
        "image": f"{R}@{D1}",
        "time": "2025-01-01T00:00:00Z",
    }
    assert survives(decode_image_record, json.dumps(data.draw(damaged(image))).encode())
    record = json.dumps(data.draw(damaged(json.loads(encode_entry(Delta.ADDED, entry))))).encode()
    assert survives(lambda: decide(decode_entry(entry.key, record), TAGS))


@given(
    st.binary(max_size=40)
    | text.map(str.encode)
    | damaged({"type": "ADDED", "object": deployment("*")}).map(lambda d: json.dumps(d).encode())
)
def test_files(content):
    assert all(line > 0 for line, _ in read_recording(io.BufferedReader(io.BytesIO(content)), ()))
    assert all(line > 0 for line, _ in manifest_documents(io.BufferedReader(io.BytesIO(content))))


@given(st.data())
def test_any_two_objects_compare_and_each_satisfies_itself(data):
    case = data.draw(st.sampled_from(SEMANTIC))
    odd = case["desired"] | {"spec": data.draw(damaged(case["desired"].get("spec")))}
    assert all(each.place for each in differences(odd, case["current"]) + differences(case["current"], odd))
    assert differences(odd, odd) == []
