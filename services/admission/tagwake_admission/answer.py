"""The result of one admission review, which each step of the review adds to."""

import base64
import json
from dataclasses import dataclass, field

from tagwake.model.entry import Entry
from tagwake.model.workload import Json

_WARNING_CHARACTERS, _MAX_WARNINGS = 256, 16


@dataclass
class Answer:
    """The patch, warnings and rejections to return, and what must still be looked up before that."""

    operations: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rejections: list[str] = field(default_factory=list)
    to_check: Entry | None = None  # its sources are worth looking up
    to_fill: set[str] = field(default_factory=set)  # containers that take their image from that look-up
    to_keep: dict[str, str] = field(default_factory=dict)  # the stored images that they keep instead, if it is gated

    def as_response(self) -> Json:
        """Return the `response` of an AdmissionReview, without its uid."""
        response: Json = {"allowed": not self.rejections}
        if self.warnings:
            # The API server drops a warning that holds a control character.
            printable = ("".join(filter(str.isprintable, text)) for text in self.warnings[:_MAX_WARNINGS])
            response["warnings"] = [f"tagwake: {text}"[:_WARNING_CHARACTERS] for text in printable]
        if self.rejections:
            response["status"] = {"code": 400, "message": "; ".join(self.rejections)}
        elif self.operations:
            response |= {
                "patchType": "JSONPatch",
                "patch": base64.b64encode(json.dumps(self.operations).encode()).decode(),
            }
        return response
