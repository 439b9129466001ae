"""A hook's JSON, read by dotted path so that an error names the field, and the push that it reports."""

from datetime import datetime

from pydantic import AwareDatetime, TypeAdapter, ValidationError
from pydantic_core import from_json

from tagwake.errors import BadInput
from tagwake.model.base import Value

_TIME = TypeAdapter(AwareDatetime)


class Push(Value):
    """A tag that a hook says was pushed."""

    repository: str  # with its host; or starting with a slash, where the vendor sends none
    tag: str
    digest: str | None = None
    time: datetime | None = None


def load_json(body: bytes) -> object:
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise BadInput(f"the body is not JSON: {error}") from None


class Payload:
    """A JSON object within a hook."""

    def __init__(self, document: object, place: str = "") -> None:
        if not isinstance(document, dict):
            raise BadInput(f"{place.rstrip('.') or 'the body'} must be a JSON object")
        self._document, self._place = document, place

    def get(self, path: str) -> object:
        found: object = self._document
        for key in path.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def text(self, path: str) -> str:
        if not isinstance(found := self.get(path), str):
            raise BadInput(f"{self._place}{path} is missing, or is not a string")
        return found

    def optional(self, path: str) -> str:
        return "" if self.get(path) is None else self.text(path)

    def items(self, path: str) -> list[object]:
        if not isinstance(found := self.get(path), list):
            raise BadInput(f"{self._place}{path} is missing, or is not a list")
        return found

    def each(self, path: str) -> list["Payload"]:
        return [Payload(item, f"{self._place}{path}[{n}].") for n, item in enumerate(self.items(path))]

    def time(self, path: str) -> datetime | None:
        """None also for Go's zero time, which GitHub sometimes sends."""
        try:
            found = _TIME.validate_python(self.get(path))
        except ValidationError:
            return None
        return found if found.year > 1970 else None
