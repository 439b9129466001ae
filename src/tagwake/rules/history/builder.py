"""Gathers the outcomes of one change of a workload, and gives them their ids."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime

from tagwake.model.base import replace
from tagwake.model.entry import Entry, HistoryCursor
from tagwake.model.group import GroupRelease
from tagwake.model.labels import fingerprint_of
from tagwake.model.outcome import Images, Outcome, OutcomeType
from tagwake.rules.reasons import time_in_words


def followed_images(entry: Entry) -> dict[str, str]:
    return {container.label: image for container, image in entry.observed.images.items() if image}


def mark(*parts: object) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode(errors="replace")).hexdigest()[:32]


@dataclass(slots=True)
class OutcomeBuilder:
    """Gathers the outcomes, and moves the cursor on.

    An id is made of the cursor that was last published and of what happened, and never of the time or of anything
    else that a second leader, which looks later, would see differently.
    """

    entry: Entry
    cursor: HistoryCursor
    now: datetime
    epoch: object  # keeps ids apart when a lost topic makes the counts start again
    outcomes: list[Outcome] = field(default_factory=list)

    def id_of(self, *parts: object) -> str:
        return mark(self.entry.workload.uid, self.epoch, *parts)

    def outcome(self, id: str, type: OutcomeType, cause: str) -> Outcome:
        """Return an outcome that changes no image."""
        entry, rules = self.entry, self.entry.asked.rules
        images: Images = followed_images(entry)
        notify = rules.notify if rules else None
        return Outcome(
            id, type, entry.workload, self.now, images, images, cause, notify=notify, known_since=self.cursor.since
        )

    def add(self, outcome: Outcome, release: GroupRelease | None = None) -> None:
        """Add an outcome. It is its group's, unless it is about an image that is no part of `release`."""
        if (group := self.entry.rules_or_default.group) and release:
            if fingerprint_of(outcome.image) in release.fingerprints:
                outcome = replace(
                    outcome, group=group, group_version=release.version or release.name, group_digest=release.digest
                )
        elif group and (outcome.image is None or outcome.fingerprint):
            outcome = replace(outcome, group=group)
        self.outcomes.append(outcome)

    def result(self) -> tuple[Entry, list[Outcome]]:
        return replace(self.entry, cursor=self.cursor), self.outcomes


def is_frozen(entry: Entry, now: datetime) -> bool:
    return entry.asked.freeze is not None and entry.asked.freeze.holds_at(now)


def add_freeze(builder: OutcomeBuilder) -> None:
    """Add `frozen` or `unfrozen`. It goes by the cursor and not the entry before, since a freeze also runs out."""
    entry, count = builder.entry, builder.cursor.freezes
    if entry.asked.namespace.problem or is_frozen(entry, builder.now) == bool(count % 2):
        return
    builder.cursor = replace(builder.cursor, freezes=count + 1)
    id, freeze = builder.id_of("freeze", count + 1), entry.asked.freeze
    if freeze and freeze.holds_at(builder.now):
        cause = "its namespace was frozen" + (f": {freeze.reason}" if freeze.reason else "")
        builder.add(replace(builder.outcome(id, OutcomeType.FROZEN, cause), until=freeze.until))
    else:
        end = f"ran out at {time_in_words(freeze.until)}" if freeze and freeze.until else "was lifted"
        builder.add(builder.outcome(id, OutcomeType.UNFROZEN, f"its namespace's freeze {end}"))
