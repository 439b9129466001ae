"""The webhook's own certificates: how one is made, when it is renewed, and which one is served.

Each is its own authority, so there is no CA key to keep. During a renewal the API server trusts two.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_LIFETIME = timedelta(days=365)
_RENEW_BEFORE = timedelta(days=120)
_CLOCK_SKEW = timedelta(hours=1)
_TIME_TO_SPREAD = timedelta(hours=1)  # for every API server to learn of a new certificate


@dataclass(frozen=True)
class Pair:
    """A certificate, and the PEM text that holds both it and its key."""

    certificate: x509.Certificate
    pem: bytes = field(repr=False)


def renewed(stored: Iterable[bytes], host: str, now: datetime) -> list[Pair]:
    """Return the stored pairs that are valid for a host, and a new one if that is due. The oldest is first."""
    pairs = [pair for pem in stored if (pair := _valid_pair(pem, host, now))]
    if pairs and pairs[-1].certificate.not_valid_after_utc - now > _RENEW_BEFORE:
        return pairs
    return [*pairs[-1:], _issue(host, now)]


def to_serve(pairs: Sequence[Pair], now: datetime) -> Pair:
    """Return the newest pair once the API servers have had time to trust it, and the oldest until then."""
    issued = pairs[-1].certificate.not_valid_before_utc + _CLOCK_SKEW
    return pairs[-1] if now >= issued + _TIME_TO_SPREAD else pairs[0]


def ca_bundle(pairs: Iterable[Pair]) -> bytes:
    """Return the certificates as PEM, without their keys."""
    return b"".join(pair.certificate.public_bytes(Encoding.PEM) for pair in pairs)


def _valid_pair(pem: bytes, host: str, now: datetime) -> Pair | None:
    try:
        certificate, key = x509.load_pem_x509_certificate(pem), load_pem_private_key(pem, None)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, TypeError, x509.ExtensionNotFound):
        return None
    is_current = certificate.not_valid_before_utc <= now < certificate.not_valid_after_utc
    fits = x509.DNSName(host) in names and certificate.public_key() == key.public_key()
    return Pair(certificate, pem) if is_current and fits else None


def _issue(host: str, now: datetime) -> Pair:
    key, serial = ec.generate_private_key(ec.SECP256R1()), x509.random_serial_number()
    # Verifiers find an issuer by its name, so two in one bundle must not share theirs.
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"tagwake {serial:x}")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(serial)
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return Pair(certificate, certificate.public_bytes(Encoding.PEM) + private)
