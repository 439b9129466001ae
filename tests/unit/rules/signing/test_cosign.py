"""Documents that cosign would never write. tests/integration/test_signatures.py has those that it does."""

import base64
import json

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256, SHA384, SHA512
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tagwake.rules.signing.cosign import MAX_DOCUMENT_BYTES, Layer, layers_in, referrers_in, signers
from tagwake.rules.signing.keys import read_key

PRIVATE = ec.derive_private_key(7, ec.SECP384R1())
RSA = rsa.generate_private_key(65537, 2048)
KEYS = {"release": read_key(PRIVATE.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))}
DIGEST, BLOB = "sha256:" + "a" * 64, "sha256:" + "b" * 64
SIGN, IN_TOTO = "https://sigstore.dev/cosign/sign/v1", "application/vnd.in-toto+json"
PAYLOAD = {"critical": {"type": "cosign container image signature", "image": {"docker-manifest-digest": DIGEST}}}
STATEMENT = {"predicateType": SIGN, "subject": [{"digest": {"sha256": "a" * 64}}]}
LAYER = {"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "digest": BLOB, "size": 1}
ODD = [None, True, 1, -1.5, "", "é", "=", "\ud800", [], [None], {}, {"": []}]


def dumped(value):
    return json.dumps(value).encode()


def sign(message):
    return PRIVATE.sign(message, ec.ECDSA(SHA256()))


def bundle(statement, payload_type=IN_TOTO):
    payload = dumped(statement)
    signature = sign(f"DSSEv1 {len(payload_type)} {payload_type} {len(payload)} ".encode() + payload)
    signatures = [{"sig": base64.b64encode(signature).decode()}]
    return {"dsseEnvelope": {"payload": base64.b64encode(payload).decode(), "signatures": signatures}}


def of_payload(payload):
    return signers(Layer(BLOB, sign(dumped(payload))), dumped(payload), DIGEST, KEYS)


def of_bundle(document):
    return signers(Layer(BLOB, None), dumped(document), DIGEST, KEYS)


def damaged(value):
    """Each way to put something odd in the place of one part."""
    yield from ODD
    if isinstance(value, dict):
        yield from ({**value, name: odd} for name, part in value.items() for odd in damaged(part))
    elif isinstance(value, list):
        yield from ([odd] for odd in damaged(value[0]))


@pytest.mark.parametrize(
    ("whole", "check"),
    [(PAYLOAD, of_payload), (STATEMENT, lambda each: of_bundle(bundle(each))), (bundle(STATEMENT), of_bundle)],
    ids=["payload", "statement", "bundle"],
)
def test_every_part_is_needed(whole, check):
    assert check(whole) == {"release"}
    assert [each for each in damaged(whole) if check(each)] == []


def test_a_statement_that_was_changed_or_signed_as_another_type_does_not_pass():
    forged = bundle({**STATEMENT, "predicateType": "https://slsa.dev/provenance/v1"})
    forged["dsseEnvelope"]["payload"] = bundle(STATEMENT)["dsseEnvelope"]["payload"]
    assert of_bundle(forged) == of_bundle(bundle(STATEMENT, "text/plain")) == set()


@pytest.mark.parametrize("document", [b"", b"<html>", b"\xff\xfe", b"[" * 100_000, b"9" * 100_000, b'{"a":'], ids=len)
def test_what_is_not_json_holds_nothing(document):
    assert (referrers_in(document), layers_in(document)) == (None, [])
    assert signers(Layer(BLOB, None), document, DIGEST, KEYS) == set()
    assert signers(Layer(BLOB, sign(document)), document, DIGEST, KEYS) == set()


def test_a_malformed_descriptor_hides_no_other():
    odd = [each for each in damaged(LAYER) if "ud800" not in json.dumps(each)]  # that spoils the whole document
    listed = [LAYER, *odd, {**LAYER, "digest": "sha256:../../other"}]
    assert set(layers_in(dumped({"layers": listed}))) == {Layer(BLOB, None)}
    assert set(referrers_in(dumped({"manifests": listed}))) == {BLOB}


def test_a_layer_too_large_for_a_signature_is_left_out():
    assert layers_in(dumped({"layers": [{**LAYER, "size": MAX_DOCUMENT_BYTES + 1}]})) == []


def test_referrers_that_claim_to_be_signatures_come_first_and_then_the_newest():
    digests = [f"sha256:{digit * 64}" for digit in "1234"]
    claims = [{"dev.sigstore.bundle.predicateType": claim} for claim in (SIGN, None, None, "sbom")]
    listed = [{"digest": digest, "annotations": claim} for digest, claim in zip(digests, claims, strict=True)]
    assert referrers_in(dumped({"manifests": listed})) == [digests[0], digests[2], digests[1]]


@pytest.mark.parametrize("is_pss", [False, True])
@pytest.mark.parametrize("algorithm", [SHA256(), SHA384(), SHA512()], ids=lambda each: each.name)
def test_an_rsa_key_may_sign_as_any_kms_key_does(algorithm, is_pss):
    key = read_key(RSA.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    scheme = padding.PSS(padding.MGF1(algorithm), padding.PSS.DIGEST_LENGTH) if is_pss else padding.PKCS1v15()
    signature = RSA.sign(b"payload", scheme, algorithm)
    assert (key.made(signature, b"payload"), key.made(signature, b"another")) == (True, False)
