"""The public keys that `signedBy` names. `cryptography` is heavy, so it is only imported once there is a key."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from tagwake.errors import BadInput
from tagwake.model.base import Value
from tagwake.model.facts import Signature
from tagwake.model.text import stray_character, was_utf_16

_MIN_RSA_BITS = 2048
_USABLE = "use ECDSA (P-256, P-384 or P-521), or RSA of at least 2048 bits"


class SigningKey(Value):
    """A public key. Its fingerprint is the same however its file was saved."""

    fingerprint: str
    _schemes: tuple[Callable[[bytes, bytes], None], ...]  # each takes the signature and the message, and may raise

    def made(self, signature: bytes, message: bytes) -> bool:
        from cryptography.exceptions import InvalidSignature

        for verify in self._schemes:
            with suppress(InvalidSignature):
                verify(signature, message)
                return True
        return False


Keys = Mapping[str, SigningKey]  # by name


def fingerprints(keys: Keys) -> dict[str, str]:
    return {name: key.fingerprint for name, key in keys.items()}


def still_signed_by(stored: Signature, keys: Keys) -> tuple[str, ...]:
    """Return the names that had signed, and still stand for the same key."""
    return tuple(name for name in stored.signed_by if name in keys and keys[name].fingerprint == stored.keys.get(name))


def read_key(content: bytes) -> SigningKey:
    """Return the public key in a PEM file. An error's message follows the file's name, and has none of its content."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

    text = content.decode("utf-8-sig", errors="surrogateescape")
    if was_utf_16(text):
        raise BadInput("is UTF-16, as PowerShell's > writes it; save it as UTF-8")
    if "PRIVATE KEY-----" in text:
        raise BadInput("holds a private key; give tagwake only the public one, such as cosign.pub")
    if text.count("-----BEGIN ") > 1:
        raise BadInput("holds more than one key; give each its own file and name")
    try:
        key = load_pem_public_key("\n".join(line.strip() for line in text.splitlines()).encode(errors="replace"))
    except (ValueError, UnsupportedAlgorithm):
        stray = stray_character(text)
        raise BadInput("is not a public key in PEM, as cosign.pub is" + (f": {stray}" if stray else "")) from None
    fingerprint = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).hexdigest()
    return SigningKey(fingerprint, _schemes(key))


def _schemes(key: Any) -> tuple[Callable[[bytes, bytes], None], ...]:
    from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
    from cryptography.hazmat.primitives.hashes import SHA256, SHA384, SHA512, HashAlgorithm

    if isinstance(key, rsa.RSAPublicKey) and key.key_size >= _MIN_RSA_BITS:
        # A KMS key fixes its padding and hash, and its public half does not say which (sigstore's pkg/signature/kms).
        return tuple(
            partial(key.verify, padding=scheme, algorithm=each)
            for each in (SHA256(), SHA384(), SHA512())
            for scheme in (padding.PKCS1v15(), padding.PSS(padding.MGF1(each), padding.PSS.AUTO))
        )
    # cosign 3 takes the hash that fits the curve. Other signers take SHA-256 for all.
    by_curve: dict[str, list[HashAlgorithm]] = {
        "secp256r1": [SHA256()],
        "secp384r1": [SHA384(), SHA256()],
        "secp521r1": [SHA512(), SHA256()],
    }
    if isinstance(key, ec.EllipticCurvePublicKey) and (hashes := by_curve.get(key.curve.name)):
        return tuple(partial(key.verify, signature_algorithm=ec.ECDSA(each)) for each in hashes)
    # What cosign signs with an Ed25519 key does not pass as plain Ed25519, which is all that `cryptography` has.
    raise BadInput(f"is a kind of key that tagwake cannot check, such as Ed25519; {_USABLE}")
