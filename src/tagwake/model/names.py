"""The annotations and the label that tagwake reads and writes."""

PREFIX = "tagwake.dev/"

TRIGGERS = "image.openshift.io/triggers"
FOLLOW = f"{PREFIX}follow"
OVERRIDES = f"{PREFIX}overrides"
STAMP = f"{PREFIX}applied"
IDENTITY = f"{PREFIX}identity"
KAPP_IDENTITY = "kapp.k14s.io/identity"

PAUSE_LABEL = f"{PREFIX}paused"

# Every annotation that a decision reads, and so every one that a patch guards.
DECISIVE = (TRIGGERS, FOLLOW, OVERRIDES, STAMP, IDENTITY, KAPP_IDENTITY)

EVENT_CONTROLLER = f"{PREFIX}reactor"
# On an Event: the decision behind it, for commands to read.
EVENT_REASON = f"{PREFIX}reason"
EVENT_MESSAGE = f"{PREFIX}message"
