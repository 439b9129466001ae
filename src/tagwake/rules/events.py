"""The `reason` of each Kubernetes Event. The reactor and the commands write them."""

from enum import StrEnum

from tagwake.rules.reasons import BaseReason, Reason, State


class EventReason(StrEnum):
    """What an Event is about. People filter on these words, so they never change."""

    IMAGE_UPDATED = "ImageUpdated"
    IMAGE_PROPOSED = "ImageProposed"
    PULL_REQUEST_OPEN = "PullRequestOpen"
    COMMIT_FAILED = "CommitFailed"
    IMAGE_SET_BACK = "ImageSetBack"
    OVERRIDE_SKIPPED = "OverrideSkipped"
    TRIGGER_SPELLING = "TriggerSpelling"
    TAG_UNKNOWN = "TagUnknown"
    OLDER_IMAGE_REFUSED = "OlderImageRefused"
    REGISTRY_ERROR = "RegistryError"
    TRIGGER_BROKEN = "TriggerBroken"
    PATCH_FAILED = "PatchFailed"
    IMAGE_CONTESTED = "ImageContested"
    ENTRY_UNREADABLE = "EntryUnreadable"
    PATCH_WAITING = "PatchWaiting"
    RELEASE_GATED = "ReleaseGated"
    BAD_IMAGE_RUNNING = "BadImageRunning"
    ROLLOUT_HEALTHY = "RolloutHealthy"
    ROLLOUT_FAILED = "RolloutFailed"
    ROLLOUT_BLOCKED = "RolloutBlocked"
    ROLLED_BACK = "RolledBack"
    POD_DELETED = "PodDeleted"
    UNDO_KEPT = "UndoKept"
    RESTORED = "Restored"
    # Commands write these, and RolledBack too.
    PAUSED = "Paused"
    RESUMED = "Resumed"
    IMAGE_REJECTED = "ImageRejected"
    IMAGE_APPROVED = "ImageApproved"
    FROZEN = "Frozen"
    UNFROZEN = "Unfrozen"
    UNFOLLOWED = "Unfollowed"


# All others are warnings, and so is a ReleaseGated that somebody must mend.
NORMAL = (
    EventReason.IMAGE_UPDATED,
    EventReason.IMAGE_PROPOSED,
    EventReason.PULL_REQUEST_OPEN,
    EventReason.PATCH_WAITING,
    EventReason.RELEASE_GATED,
    EventReason.ROLLOUT_HEALTHY,
    EventReason.PAUSED,
    EventReason.RESUMED,
    EventReason.IMAGE_APPROVED,
    EventReason.FROZEN,
    EventReason.UNFROZEN,
    EventReason.UNFOLLOWED,
)
# Why a patch that is due has not been sent yet.
WAITS = (Reason.QUEUED, Reason.PACED, Reason.THROTTLED, Reason.NAMESPACE_THROTTLED, Reason.NAMESPACE_TROUBLED)
# A command that takes the same step cannot arrive at these, and nor can the indexer.
ONLY_A_REACTOR_KNOWS: dict[BaseReason, EventReason] = {
    Reason.PATCH_FAILS: EventReason.PATCH_FAILED,
    Reason.CONTESTED: EventReason.IMAGE_CONTESTED,
    Reason.ENTRY_UNREADABLE: EventReason.ENTRY_UNREADABLE,
    **dict.fromkeys((*WAITS, Reason.OUT_OF_TOUCH), EventReason.PATCH_WAITING),
}
_BY_REASON: dict[BaseReason, EventReason] = {
    Reason.UNDO_DROPPED_RULES: EventReason.RELEASE_GATED,
    Reason.IN_REVIEW: EventReason.PULL_REQUEST_OPEN,
    **dict.fromkeys(
        (Reason.COMMIT_FAILS, Reason.COMMIT_HAS_NO_EFFECT, Reason.COMMIT_DECLINED), EventReason.COMMIT_FAILED
    ),
}
_BY_STATE = {
    State.UNKNOWN: EventReason.TAG_UNKNOWN,
    State.REFUSED: EventReason.OLDER_IMAGE_REFUSED,
    State.REGISTRY_ERROR: EventReason.REGISTRY_ERROR,
    State.BROKEN: EventReason.TRIGGER_BROKEN,
    State.GATED: EventReason.RELEASE_GATED,
    State.EXPOSED: EventReason.BAD_IMAGE_RUNNING,
}


def event_reason(reason: BaseReason) -> EventReason | None:
    """Return the kind of Event for a decision's reason, or None if that is not worth one."""
    return _BY_REASON.get(reason) or ONLY_A_REACTOR_KNOWS.get(reason) or _BY_STATE.get(reason.state)
