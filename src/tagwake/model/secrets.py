"""Checks the secrets that callers show."""

import hmac


def is_secret(given: str, secret: str) -> bool:
    """Whether a caller gave the secret, compared in constant time."""
    return hmac.compare_digest(given.encode(errors="surrogateescape"), secret.encode(errors="surrogateescape"))
