"""What a Follower holds: a workload's status, the few words that kubectl shows of it, and its last outcomes.

No decision reads a Follower, and the leader writes each one again if it differs. So this form may change freely.
"""

import hashlib
from datetime import datetime

import msgspec

from tagwake.model.base import Value, replace
from tagwake.model.entry import Entry, WorkloadId
from tagwake.model.health import HealthState
from tagwake.model.labels import fingerprint_of
from tagwake.model.outcome import Outcome
from tagwake.model.workload import Json
from tagwake.rules.reasons import time_in_words
from tagwake.status.versions import short_version
from tagwake.status.wording import short_image
from tagwake.status.workload import OK_STATES, ON_ITS_WAY, TriggerStatus, WorkloadStatus

UNFINISHED = (HealthState.ROLLING, HealthState.SOAKING, HealthState.FAILED)


class Published(Value):
    """The part of a Follower's `status` that commands read."""

    detail: WorkloadStatus
    mark: str  # of the workload as this status saw it
    lease: str  # NAMESPACE/NAME, which the installation that wrote this renews
    cluster: str = ""  # its name on the broker, for the outcomes


class Coverage(Value):
    """What an installation keeps Followers of. Its Lease says so."""

    namespaces: tuple[str, ...] = ()  # none means all
    resources: tuple[str, ...] = ()
    behind: bool = False  # some have been waiting to be written for a while

    def covers(self, workload: WorkloadId) -> bool:
        return workload.kind.resource in self.resources and (
            not self.namespaces or workload.namespace in self.namespaces
        )


def mark_of(entry: Entry) -> str:
    """Return a hash of what releases and commands change, by which a reader tells that a Follower is behind."""
    return _hash((entry.workload.uid, entry.images_by_label, dict(entry.observed.labels), entry.asked.paused))


def leading_trigger(status: WorkloadStatus) -> TriggerStatus | None:
    """Return the trigger that says most of a workload: one in trouble, or else one that has something coming."""
    return min(status.triggers, key=lambda each: OK_STATES.index(each.state) if each.is_ok else -1, default=None)


def version_in_words(status: WorkloadStatus, image: str | None) -> str | None:
    """Return an image's version or, where it has none, the start of its digest."""
    if version := status.version_of(image):
        return short_version(version)
    return image and (fingerprint_of(image)[:12] or short_image(image))


def gates_in_words(trigger: TriggerStatus) -> str | None:
    return ",".join(dict.fromkeys(each.gate for each in trigger.held.gates)) if trigger.held else None


def status_hash(published: Published) -> str:
    """Return a hash of a status, without the times that a new leader would give otherwise."""
    triggers = tuple(replace(each, written_at=None) for each in published.detail.triggers)
    return _hash(replace(published, detail=replace(published.detail, triggers=triggers)))


def status_document(published: Published, was_ready: tuple[str, str] | None, now: datetime) -> Json:
    """Return a Follower's `status`. `was_ready` is its last Ready condition's status and time."""
    status, trigger = published.detail, leading_trigger(published.detail)
    ready = _ready(status, trigger)
    since = was_ready[1] if was_ready and was_ready[0] == ready["status"] else time_in_words(now)
    words = {
        "state": trigger and trigger.state,
        "health": status.health and status.health.state,
        "version": trigger and version_in_words(status, trigger.running),
        "next": trigger and version_in_words(status, trigger.next),
        "waitsFor": trigger and gates_in_words(trigger),
    }
    return {
        "key": status.workload.key,
        **{name: word for name, word in words.items() if word},
        "conditions": [{"type": "Ready", **ready, "lastTransitionTime": since}],
        "hash": status_hash(published),
        **msgspec.to_builtins(published),
    }


def outcome_document(outcome: Outcome) -> Json:
    """Return an outcome without what its Follower says already, since a list of Followers carries them all."""
    fields: Json = msgspec.to_builtins(outcome)
    left_out = ("workload", "cluster", "before" if outcome.before == outcome.after else "")
    return {
        name: value for name, value in fields.items() if value not in (None, False, "", ()) and name not in left_out
    }


def load_outcome(document: Json, published: Published) -> Outcome:
    """Read what `outcome_document` wrote. Raises ValueError for one that it cannot read."""
    known = {"workload": msgspec.to_builtins(published.detail.workload), "cluster": published.cluster}
    return msgspec.convert({"before": document.get("after"), "cause": "", **document, **known}, Outcome)


def _ready(status: WorkloadStatus, trigger: TriggerStatus | None) -> dict[str, str]:
    """Return the Ready condition: it runs what it should, and that rollout has finished well."""
    health = status.health
    if trigger and (not trigger.is_ok or trigger.state in ON_ITS_WAY):
        word, message, is_ready = str(trigger.state), trigger.message, False
    elif health:
        word, message, is_ready = health.state, health.message, health.state not in UNFINISHED
    else:
        word, message, is_ready = "unjudged", "its rollout has not been judged", False
    return {"status": str(is_ready), "reason": word.title().replace("-", ""), "message": message}


def _hash(thing: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(thing, order="sorted"), digest_size=8).hexdigest()
