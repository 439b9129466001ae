"""What the clouds' files share. Their errors name only codes: a service's own words can quote a token, or vary."""

import os
import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from tagwake.errors import Unavailable

REQUEST_SECONDS = 5


class IdentityError(Unavailable):
    """A cloud gave no login. The message says what to fix, and holds no secret."""


@dataclass(frozen=True, slots=True)
class Issued:
    """A registry login as a cloud gave it."""

    username: str
    password: str = field(repr=False)
    expires: datetime


def variable(name: str, advice: str) -> str:
    if not (value := os.environ.get(name)):
        raise IdentityError(f"{name} is not set; {advice}")
    return value


def token_file(name: str, advice: str) -> str:
    """Return the token in the file that a variable names. The kubelet replaces it, so it is never kept."""
    path = variable(name, advice)
    try:
        token = Path(path).read_text(encoding="ascii", errors="replace").strip()
    except OSError as error:
        raise IdentityError(f"cannot read the file that {name} names ({error.strerror}); {advice}") from None
    if not re.fullmatch(r"[!-~]+", token):
        raise IdentityError(f"the file that {name} names holds no token; {advice}")
    return token
