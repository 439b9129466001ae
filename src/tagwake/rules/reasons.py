"""Why a trigger acts or does not. The log, Events, metrics and commands all show these, so they cannot disagree."""

from datetime import UTC, datetime
from enum import Enum, StrEnum, auto, unique

from tagwake.model.base import Value


class State(StrEnum):
    """A trigger's condition in one word. Users' scripts and alerts match these."""

    CURRENT = "current"
    PENDING = "pending"
    PAUSED = "paused"
    UNKNOWN = "unknown"
    WAITING = "waiting"
    REFUSED = "refused"
    REGISTRY_ERROR = "registry-error"
    BROKEN = "broken"
    HELD = "held"
    IGNORED = "ignored"
    FAILING = "failing"
    CONTESTED = "contested"
    GATED = "gated"
    EXPOSED = "exposed"
    PROPOSED = "proposed"
    COMMITTED = "committed"


class Outlook(Enum):
    """What a gate's hold needs, before the release can pass."""

    PATIENCE = auto()  # time, or whatever the gate waits for
    A_FACT = auto()  # one that the indexer has yet to report. It may be on its way, so people are not told at once
    MENDING = auto()  # someone must correct the rules or the setup, so its Event is a warning
    HOPELESS = auto()  # this release will never pass


class BaseReason(Enum):
    """A cause of a state, with its sentence. `Reason` has most, and each gate has its own."""

    def __init__(self, state: State, sentence: str, outlook: Outlook = Outlook.PATIENCE) -> None:
        self.state, self.sentence, self.outlook = state, sentence, outlook

    def format(self, **details: object) -> "Why":
        return Why(self, self.sentence.format(**details))


class GateReason(BaseReason):
    """Why a gate holds. The sentence follows "IMAGE is held:", beside those of the other gates that hold it."""

    def __init__(self, sentence: str, outlook: Outlook = Outlook.PATIENCE) -> None:
        super().__init__(State.GATED, sentence, outlook)


@unique
class Reason(BaseReason):
    """Each cause of a state, but for the gates'."""

    UP_TO_DATE = State.CURRENT, "it has the newest known image"
    NOTHING_APPEARED = (
        State.CURRENT,
        "no tag that matches {policy} has appeared since {looked}, when tagwake first looked",
    )

    TAG_MOVED = State.PENDING, "{tag} points at another image"
    KEEPS_OUT = State.PENDING, "it would run an image that is rejected, so it is set back to {image}"
    SET_BACK_WHILE_HELD = State.PENDING, "its next release is held, so it is set back to {image}"
    ROLLS_BACK = State.PENDING, "its rollout has failed, so it goes back to {image}"
    GOES_BACK_WITH_GROUP = State.PENDING, "{group} goes back, so it goes back to {image}"
    MOVES_WITH_GROUP = State.PENDING, "{group} moves to {version}"
    PACED = State.PENDING, "the patch waits its turn under --max-patches-per-minute"
    THROTTLED = State.PENDING, "the API server answered 429, so the patch waits for as long as it asked"
    QUEUED = State.PENDING, "the patch waits its turn behind others, under --concurrency"
    NAMESPACE_THROTTLED = State.PENDING, "patches in this namespace are throttled, so this one waits: {error}"
    NAMESPACE_TROUBLED = (
        State.PENDING,
        "patches in this namespace are slow or failing, so only a few go at once, and this one waits its turn",
    )

    STANDS = State.CURRENT, "someone else has written its image, which stands until the next push"
    PINS_RUNNING = State.PENDING, "Git has its bare tag, so the digest that it runs is committed first"
    PINS_AGAIN = State.PENDING, "it has its bare tag again, so {image} is committed"
    AWAITS_PODS = (
        State.PENDING,
        "Git has its bare tag, and the committer has yet to say which digest its pods run; "
        "if this lasts, check that one runs, with --git-config",
    )
    PROPOSED = State.PROPOSED, "{image} waits for the committer; if this lasts, check that one runs, with --git-config"
    COMMIT_WAITS = State.PROPOSED, "{image} is not committed yet, as {detail}"
    IN_REVIEW = State.PROPOSED, "{image} is in the pull request {detail}"
    COMMITTED = State.COMMITTED, "{image} is committed, and {detail}"
    COMMIT_FAILS = State.FAILING, "{image} cannot be committed now, and tagwake keeps trying: {detail}"
    COMMIT_HAS_NO_EFFECT = State.FAILING, "{image} is committed, but {detail}"
    COMMIT_DECLINED = State.REFUSED, "{image} is not committed, as {detail}"
    NO_EDIT = State.BROKEN, "{image} cannot be committed: {detail}"
    NO_PLACE = State.BROKEN, "it cannot be written to Git: {problem}"
    BAD_IMAGE_STAYS = State.EXPOSED, "it still runs {running}, which it is to leave: {detail}"

    PAUSED_BY_LABEL = State.PAUSED, "the workload has the label {label}; lift it with: {resume}"
    PAUSED_BY_TRIGGER = State.PAUSED, 'the trigger has "paused": true'

    REJECTED = State.GATED, "{image} is rejected for this workload; push another image, or run: {approve}"

    RUNS_REJECTED = (
        State.EXPOSED,
        "it may be running {image}, which is rejected, and no earlier image is known; "
        "push another, or run: {rollback} --to IMAGE",
    )
    ROLLBACK_UNDONE = (
        State.EXPOSED,
        "it is paused, and someone has replaced the image that it went back to, so the bad one may be running; "
        "run: {reject}",
    )
    PAUSE_UNDONE = (
        State.EXPOSED,
        "it is paused, and someone has replaced its digest with the bare tag, so new pods pull the latest push; "
        "to pin it again, run: {rollback}",
    )

    NO_STREAM = State.UNKNOWN, "no watched ImageStream has {name}; create it, or map it to a registry with --stream-map"
    NO_MATCH = State.UNKNOWN, "no known tag of {name} matches {policy}"
    AWAITS_A_TAG = (
        State.UNKNOWN,
        "it waits for a new tag that matches {policy}; those from before {looked} are never taken",
    )
    OWN_TAG_NOT_FOLLOWED = (
        State.UNKNOWN,
        "it waits for a new tag that matches {policy}, and takes no push of its own tag, {tag}; "
        "to follow that tag, remove the policy",
    )
    NOT_SEEN_APPEARING = (
        State.UNKNOWN,
        "no tag of {name} that matches {policy} is known to have appeared; only a running indexer sees that, "
        "so a command needs --server",
    )
    NOT_REPORTED = (
        State.UNKNOWN,
        "no poll, hook or announcement has reported {name} yet; if it should be polled, check --allow-registry "
        "and --poll-interval",
    )

    FIRST_ANSWER = State.WAITING, "it waits for the registry's first answer for {name}"
    FRESH_ANSWER = (
        State.WAITING,
        "the trigger or its image is newer than the last event, so it waits for the registry's answer",
    )
    SIBLING_WAITS = State.WAITING, "it waits for the registry's answer for {name}, so that both change in one rollout"

    LOWER_VERSION = State.REFUSED, "the newest known version, {offered}, is below the running {running}"
    EARLIER_TAG = State.REFUSED, "the newest known tag, {offered}, appeared before {given}, which it has been given"
    OWN_TAG_MOVED = (
        State.REFUSED,
        "its own tag, {tag}, has moved to {digest}, but {policy} takes only new tags; "
        "to follow that tag, remove the policy",
    )
    CANNOT_COMPARE = State.REFUSED, "{obstacle}"
    OLDER_EVENT = State.REFUSED, "the newest known event, of {time:%FT%T%z}, is older than the applied one"

    REGISTRY_FAILS = State.REGISTRY_ERROR, "{failure}"
    NO_FRESH_ANSWER = (
        State.REGISTRY_ERROR,
        "the trigger or its image is newer than the last event, so it waits for the registry's answer: {failure}",
    )

    BROKEN = State.BROKEN, "{problem}"
    SIBLING_BROKEN = State.HELD, "another trigger must be mended first: {problem}"
    RULES_BROKEN = State.HELD, "its rollout rules must be mended first: {problem}"
    UNDO_DROPPED_RULES = (
        State.HELD,
        "kubectl rollout undo took its rollout rules away, or rewound them; "
        "put them back to keep the undo, or remove the label {label}",
    )

    NEVER_PATCHED = State.IGNORED, "{cause}"
    OVERRIDDEN = State.IGNORED, "a later trigger sets the same container"

    # Only a reactor finds these. It notes them on the workload's Follower.
    PATCH_FAILS = State.FAILING, "{error}"
    CONTESTED = (
        State.CONTESTED,
        "field manager {managers} keeps changing this image, so tagwake backs off; "
        "make it ignore the image, or run: {pause}",
    )
    OUT_OF_TOUCH = State.HELD, "the reactor has lost the broker, and cannot know whether a gate has closed since"
    ENTRY_UNREADABLE = (
        State.HELD,
        "the reactor cannot read this workload's record on the triggers topic, so it leaves the workload alone; "
        "if the indexer is newer, upgrade the reactor ({cause})",
    )


class Why(Value):
    """A reason, with its sentence filled in."""

    reason: BaseReason
    message: str


class Hold(Value):
    """A closed gate. Without `until`, only a new entry or a new fact opens it."""

    why: Why
    until: datetime | None = None


def time_in_words(time: datetime) -> str:
    return f"{time.astimezone(UTC):%FT%TZ}"
