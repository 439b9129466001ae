"""What a review comes to. Each step of the review adds to it."""

from dataclasses import dataclass, field

from tagwake.model.entry import Entry
from tagwake.model.workload import Json


@dataclass
class Answer:
    """What the webhook answers, and what it still wants to look up before it does."""

    operations: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rejections: list[str] = field(default_factory=list)
    to_check: Entry | None = None  # its sources are worth looking up
    to_fill: set[str] = field(default_factory=set)  # containers that take their image from that look-up
    to_keep: dict[str, str] = field(default_factory=dict)  # the stored images that they keep instead, if it is gated
