"""The secret path, by which the webhook knows the API server. Hosted API servers show no client certificate."""

import re
import secrets

PREFIX = "/mutate/"
# Kubernetes takes only what could be a DNS name as a part of a Service's path.
_SECRET = re.compile(r"[a-z0-9]{32,253}")


def new_secret() -> str:
    return secrets.token_hex(32)


def is_usable(secret: str) -> bool:
    """Whether a secret is too long to guess, and can be written in the webhook's configuration."""
    return _SECRET.fullmatch(secret) is not None
