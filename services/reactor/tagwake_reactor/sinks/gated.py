"""The Event of a held release: one for each release and set of gates, whichever reactor writes it and however often."""

from datetime import datetime
from typing import NamedTuple

from tagwake.kube.events import Notice
from tagwake.model.entry import Entry
from tagwake.model.facts import MAX_MOVES
from tagwake.model.names import EVENT_BEFORE, EVENT_CONTAINER, EVENT_RUNNING, EVENT_WAITING
from tagwake.rules.decisions import Decision
from tagwake.rules.events import EventReason
from tagwake.rules.gates.holds import holds_of, runs_unprotected, waiting_image, way_through
from tagwake.rules.gates.table import gate_of
from tagwake.rules.reasons import Outlook, Reason
from tagwake.rules.releases.container import releases_of


class _Told(NamedTuple):
    images: tuple[str, ...] = ()  # the latest last
    returned: str = ""  # when the latest came back, if it had waited before


class GatedNotices:
    """`approve` believes the latest such Event. So a release that waits again, after another did, gets a new one."""

    def __init__(self) -> None:
        self._told: dict[str, dict[str, _Told]] = {}  # by workload and container

    def forget(self, key: str) -> None:
        self._told.pop(key, None)

    def notice(self, entry: Entry, decision: Decision, now: datetime) -> Notice | None:
        container, image = decision.trigger.container, waiting_image(decision)
        if container is None or image is None:
            return None
        holds, releases = holds_of(decision), releases_of(entry, container)
        reasons, is_bare = [hold.why.reason for hold in holds], runs_unprotected(entry, decision)
        running, before = releases.fingerprint, releases.fingerprint_before
        # Not by its words, which have times in them that move.
        identity = [container.label, image, running, before, *map(gate_of, holds), "bare" if is_bare else ""]
        identity += [reason.name for reason in reasons if reason.outlook in (Outlook.MENDING, Outlook.A_FACT)]
        identity.append(self._returned(entry.key, container.label, image, now))
        if (
            releases.applied and decision.reason is Reason.REJECTED
        ):  # it may have been let through, and have failed again
            identity.append(str(releases.revision))
        return Notice(
            entry.workload,
            EventReason.RELEASE_GATED,
            ". ".join(filter(None, (f"{container.label}: {decision.message}", way_through(entry, decision)))),
            now,
            why=decision.why,
            identity=" ".join(identity),
            is_warning=is_bare or any(reason.outlook is Outlook.MENDING for reason in reasons),
            annotations={
                EVENT_CONTAINER: container.label,
                EVENT_WAITING: image,
                EVENT_RUNNING: running,
                EVENT_BEFORE: before,
            },
        )

    def _returned(self, key: str, label: str, image: str, now: datetime) -> str:
        by_container = self._told.setdefault(key, {})
        told = by_container.get(label, _Told())
        if told.images[-1:] != (image,):
            others = [each for each in told.images if each != image][-MAX_MOVES:]
            by_container[label] = told = _Told((*others, image), now.isoformat() if image in told.images else "")
        return told.returned


def lacks_a_fact(decision: Decision) -> bool:
    return any(hold.why.reason.outlook is Outlook.A_FACT for hold in holds_of(decision))
