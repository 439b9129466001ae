"""The ways in which registries prove that a hook is theirs. Every comparison takes constant time."""

import base64
import hmac
from collections.abc import Callable, Mapping

from tagwake.model.base import Value
from tagwake.model.secrets import is_secret


class Delivery(Value):
    """A hook's request, as it arrived."""

    headers: Mapping[str, str]  # case-insensitive
    query: Mapping[str, str]
    body: bytes


Check = Callable[[Delivery, str], bool]


def bearer(delivery: Delivery, secret: str) -> bool:
    """Whether the Authorization header has the secret as a bearer token."""
    scheme, _, token = delivery.headers.get("Authorization", "").partition(" ")
    return is_secret(token.strip(), secret) and scheme.lower() == "bearer"


def authorization(delivery: Delivery, secret: str) -> bool:
    """Whether the Authorization header has the secret: alone, as a bearer token, or as Basic's password.

    Users fill that header in themselves, in any of these forms.
    """
    header = delivery.headers.get("Authorization", "")
    try:
        password = base64.b64decode(header.removeprefix("Basic "), validate=True).decode().partition(":")[2]
    except ValueError:
        password = ""
    return bearer(delivery, secret) | is_secret(header, secret) | is_secret(password, secret)


def url_token(delivery: Delivery, secret: str) -> bool:
    return is_secret(delivery.query.get("token", ""), secret)


def signature(
    header: str, algorithm: str, prefix: str = "", signed: Callable[[Delivery], bytes] | None = None
) -> Check:
    """Return a check that `header` has the HMAC of the body, or of the part that `signed` gives."""

    def check(delivery: Delivery, secret: str) -> bool:
        digest = hmac.new(
            secret.encode(errors="surrogateescape"), signed(delivery) if signed else delivery.body, algorithm
        ).hexdigest()
        return is_secret(delivery.headers.get(header, ""), prefix + digest)

    return check


def signature_or_secret(header: str, algorithm: str) -> Check:
    """Return a check that `header` has either the body's HMAC or the secret itself."""
    signed = signature(header, algorithm)
    return lambda delivery, secret: signed(delivery, secret) | is_secret(delivery.headers.get(header, ""), secret)
