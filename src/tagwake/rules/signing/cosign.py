"""cosign's two formats. Whoever may push wrote these bytes, so what is malformed signs nothing and never raises.

version 2: the tag sha256-HEX.sig -> a manifest -> layers, each a payload with its signature in an annotation
version 3: the digest's referrers -> manifests -> layers, each a bundle with a signed in-toto statement
"""

import base64
from collections.abc import Sequence

from pydantic_core import from_json

from tagwake.model.base import Value
from tagwake.model.reference import DIGEST
from tagwake.rules.signing.keys import Keys

MAX_DOCUMENT_BYTES = 2**20
_MAX_IN_ENVELOPE = 8
_PAYLOAD = "application/vnd.dev.cosign.simplesigning.v1+json"
_BUNDLE = "application/vnd.dev.sigstore.bundle"  # and its version
_IN_TOTO = b"application/vnd.in-toto+json"
_SIGN = "https://sigstore.dev/cosign/sign/v1"


class Layer(Value):
    """A blob that may be a signature."""

    digest: str
    signature: bytes | None  # None for a bundle, which holds its own


def referrers_in(index: bytes) -> list[str] | None:
    """Return the manifests that may hold a signature, the likeliest first. None if this is no index."""
    if not isinstance(listed := _at(_parsed(index), "manifests"), list):
        return None
    # `artifactType` cannot rule one out: in the index of the tag fallback it is that of an empty config.
    listed.reverse()  # cosign adds to the end
    ordered = sorted(listed, key=lambda each: _claim(each) != _SIGN)
    return [digest for each in ordered if _claim(each) in (None, _SIGN) and (digest := _digest(each))]


def layers_in(manifest: bytes) -> list[Layer]:
    """Return a manifest's layers that may hold a signature, the newest first."""
    parsed, layers = _parsed(manifest), list[Layer]()
    if _claim(parsed) not in (None, _SIGN):
        return []
    for each in reversed(_items(parsed, "layers")):
        media_type, digest, size = _at(each, "mediaType"), _digest(each), _at(each, "size")
        if digest is None or not isinstance(size, int) or size > MAX_DOCUMENT_BYTES:
            continue
        if media_type == _PAYLOAD:
            layers.append(Layer(digest, _decoded(_at(each, "annotations", "dev.cosignproject.cosign/signature"))))
        elif str(media_type).startswith(_BUNDLE):
            layers.append(Layer(digest, None))
    return layers


def signers(layer: Layer, blob: bytes, digest: str, keys: Keys) -> set[str]:
    """Return the names of the keys that have signed the image `digest` in this layer."""
    if layer.signature is None:
        return _bundle_signers(blob, digest, keys)
    critical = _at(_parsed(blob), "critical")
    is_signature = _at(critical, "type") == "cosign container image signature"
    is_of_digest = _at(critical, "image", "docker-manifest-digest") == digest
    return _who_made([layer.signature], blob, keys) if is_signature and is_of_digest else set()


def _bundle_signers(bundle: bytes, digest: str, keys: Keys) -> set[str]:
    envelope = _at(_parsed(bundle), "dsseEnvelope")
    payload = _decoded(_at(envelope, "payload"))
    statement, (algorithm, _, digits) = _parsed(payload), digest.partition(":")
    # An attestation by the same key differs only in this type, and may well say that the image is bad.
    is_signature = _at(statement, "predicateType") == _SIGN
    is_of_digest = any(_at(subject, "digest", algorithm) == digits for subject in _items(statement, "subject"))
    signatures = [_decoded(_at(each, "sig")) for each in _items(envelope, "signatures")[:_MAX_IN_ENVELOPE]]
    signed = b"DSSEv1 %d %b %d %b" % (len(_IN_TOTO), _IN_TOTO, len(payload), payload)
    return _who_made(signatures, signed, keys) if is_signature and is_of_digest else set()


def _who_made(signatures: Sequence[bytes], message: bytes, keys: Keys) -> set[str]:
    return {name for name, key in keys.items() if any(key.made(signature, message) for signature in signatures)}


def _claim(described: object) -> object:
    """Return what a bundle is said to be. Nobody has signed that, so it only saves fetching attestations."""
    return _at(described, "annotations", "dev.sigstore.bundle.predicateType")


def _digest(descriptor: object) -> str | None:
    digest = _at(descriptor, "digest")
    return digest if isinstance(digest, str) and DIGEST.fullmatch(digest) else None


def _parsed(document: bytes) -> object:
    try:
        return from_json(document, cache_strings=False)
    except ValueError:
        return None


def _at(value: object, *path: str) -> object:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _items(value: object, name: str) -> list[object]:
    items = _at(value, name)
    return items if isinstance(items, list) else []


def _decoded(text: object) -> bytes:
    try:
        return base64.b64decode(text) if isinstance(text, str) else b""
    except ValueError:
        return b""
