"""Holds a commit back while the reactor is still proposing, so that one push is one commit."""

from collections.abc import Mapping

from tagwake.model.stamp import Intent
from tagwake_committer.subjects import Subject

QUIET_SECONDS = 1.5  # without a new proposal, after which the rest are not waited for
LONGEST_SECONDS = 20


class Batcher:
    """One branch's."""

    def __init__(self) -> None:
        self._since: dict[str, float] = {}  # for each workload that is about to be proposed
        self._last_change = 0.0

    def wait(self, subjects: Mapping[str, Subject], now: float) -> float:
        """Return the seconds for which more proposals are worth waiting. A way back waits only for other ways back."""
        coming = {key: intent for key, each in subjects.items() if (intent := each.about_to_propose)}
        if coming.keys() != self._since.keys():
            self._since, self._last_change = {key: self._since.get(key, now) for key in coming}, now
        due = (each.proposal for subject in subjects.values() for each in subject.action.decisions if each.proposal)
        is_urgent = any(each.intent is Intent.WAY_BACK for each in due)
        awaited = [self._since[key] for key, intent in coming.items() if intent is Intent.WAY_BACK or not is_urgent]
        if not awaited:
            return 0
        return max(min(self._last_change + QUIET_SECONDS, max(awaited) + LONGEST_SECONDS) - now, 0)
