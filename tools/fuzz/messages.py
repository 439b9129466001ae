"""What holds for every refusal, whatever the parser."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tagwake.errors import BadInput

_P = ParamSpec("_P")
_T = TypeVar("_T")
# A few quotations of 120 characters, each of which may be escaped to twelve.
_LONGEST = 5000


def check_message(message: str) -> None:
    assert message.isprintable(), f"not one printable line: {message[:500]!r}"
    assert 0 < len(message) <= _LONGEST, f"a message of {len(message)} characters: {message[:500]!r}"


def accepted(parse: Callable[_P, _T], *arguments: _P.args, **options: _P.kwargs) -> _T | None:
    """None if the parser refuses properly. Any error but BadInput is a finding."""
    try:
        return parse(*arguments, **options)
    except BadInput as error:
        check_message(str(error))
        return None
