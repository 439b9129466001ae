"""The annotations and labels that tagwake reads and writes."""

PREFIX = "tagwake.dev/"

TRIGGERS = "image.openshift.io/triggers"
FOLLOW = f"{PREFIX}follow"
OVERRIDES = f"{PREFIX}overrides"
ROLLOUT = f"{PREFIX}rollout"
FREEZE = f"{PREFIX}freeze"  # on a Namespace
STAMP = f"{PREFIX}applied"
IDENTITY = f"{PREFIX}identity"
LAST_ORDER = f"{PREFIX}last-order"  # on a workload or a Namespace
KAPP_IDENTITY = "kapp.k14s.io/identity"

PAUSE_LABEL = f"{PREFIX}paused"
# These are labels because `kubectl rollout undo` rewinds a Deployment's annotations, and leaves its labels.
REVISION_LABEL = f"{PREFIX}revision"
OWN_RULES_LABEL = f"{REVISION_LABEL}-rules"  # a hash of its own rules, where an undo must not lose them
APPLIED_LABELS = f"applied.{PREFIX}"  # and a container's name
VERDICT_LABELS = f"digest.{PREFIX}"  # and a digest's fingerprint

# On the Jobs that tagwake makes.
JOB_ROLE_LABEL = f"{PREFIX}job"
JOB_SOURCE_LABEL = f"{PREFIX}cronjob"
JOB_DIGEST_LABEL = f"{PREFIX}digest"

# The field managers that patches are sent as.
REACTOR_MANAGER = "tagwake"
COMMAND_MANAGER = "tagwake-cli"
MANAGERS = (REACTOR_MANAGER, COMMAND_MANAGER)

# Every annotation that a decision reads, and so every one that a patch guards.
DECISIVE = (TRIGGERS, FOLLOW, OVERRIDES, ROLLOUT, STAMP, IDENTITY, KAPP_IDENTITY)

EVENT_CONTROLLER = f"{PREFIX}reactor"
# On an Event: the decision behind it, for users' programs.
EVENT_REASON = f"{PREFIX}reason"
EVENT_MESSAGE = f"{PREFIX}message"
# On a ReleaseGated Event: the image that waits, for which container, and the fingerprint of what that had then.
EVENT_WAITING = f"{PREFIX}waiting"
EVENT_CONTAINER = f"{PREFIX}container"
EVENT_RUNNING = f"{PREFIX}running"
EVENT_BEFORE = f"{PREFIX}before"


def is_own_key(key: str) -> bool:
    """Whether a label or an annotation is in tagwake's domain, or in one under it."""
    return key.startswith(PREFIX) or f".{PREFIX}" in key
