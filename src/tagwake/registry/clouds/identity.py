"""What the clouds' files share. Their errors name only codes: a service's own words can quote a token, or vary."""

import asyncio
import concurrent.futures
import os
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from tagwake.errors import Unavailable

REQUEST_SECONDS = 5

T = TypeVar("T")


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
    """The token in the file that a variable names. The kubelet replaces it, so it is never kept."""
    path = variable(name, advice)
    try:
        token = Path(path).read_text(encoding="ascii", errors="replace").strip()
    except OSError as error:
        raise IdentityError(f"cannot read the file that {name} names ({error.strerror}); {advice}") from None
    if not re.fullmatch(r"[!-~]+", token):
        raise IdentityError(f"the file that {name} names holds no token; {advice}")
    return token


async def in_thread(call: Callable[[], T]) -> T:
    """Not in the loop's own pool, where a call that hangs would hold up name lookups and the end of the process."""
    result = concurrent.futures.Future[T]()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(call())
            except Exception as error:
                result.set_exception(error)

    threading.Thread(target=run, name="cloud-login", daemon=True).start()
    return await asyncio.wrap_future(result)
