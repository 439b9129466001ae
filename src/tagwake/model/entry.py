"""The trigger cache entry: all that a decision and its patch need, so that the usual change costs no read.

A new field belongs in one of its four parts, and that choice also says whether a change of it is published.
Beside them it carries `cursor`, which is the leading indexer's place in its history, and which no decision reads.
"""

from collections.abc import Collection, Mapping
from datetime import datetime
from enum import StrEnum

from tagwake.model.approval import Approval
from tagwake.model.base import Value, field, replace
from tagwake.model.config import IndexerConfig
from tagwake.model.group import GROUP
from tagwake.model.health import Health, HealthState
from tagwake.model.identity import identity
from tagwake.model.job import CRON_JOBS
from tagwake.model.kinds import Kind
from tagwake.model.labels import NO_LABELS, Labels, Verdict, fingerprint_of, rulings, verdict_on
from tagwake.model.overrides import Override, Target
from tagwake.model.reference import try_reference
from tagwake.model.rollout import DEFAULT_RULES, NO_NAMESPACE_RULES, Freeze, NamespaceRules, RolloutRules
from tagwake.model.source import Source, SourceKey
from tagwake.model.stamp import Stamp, revision_of
from tagwake.model.workload import Container, PullAccess

_CLEAR_NO = ("", "false", "no", "0", "off")


class Delta(StrEnum):
    """How an entry differs from the one that was published before it."""

    ADDED = "Added"
    UPDATED = "Updated"
    DELETED = "Deleted"
    SYNC = "Sync"


class WorkloadId(Value):
    """Which object is meant. One that is deleted and created again has the same key and another uid."""

    kind: Kind
    namespace: str
    name: str
    uid: str = ""

    @property
    def key(self) -> str:
        return self.kind.key(self.namespace, self.name)

    @property
    def path(self) -> str:
        return self.kind.path(self.namespace, self.name)

    @property
    def short(self) -> str:
        return self.kind.short(self.name)

    @property
    def identity(self) -> str:
        return identity(self.kind.api_version, self.kind.name, self.namespace, self.name)

    def command(self, verb: str, fingerprint: str | None = None) -> str:
        """Return a command about this workload, and about one digest that it remembers if that is given."""
        words = ("tagwake", verb, self.short, self.namespace and f"-n {self.namespace}", (fingerprint or "")[:12])
        return " ".join(filter(None, words))


class Trigger(Value):
    """One container follows one source. Whichever of the two could not be found is None, and `problem` says why."""

    source: Source | None = None
    container: Container | None = None
    paused: bool = False
    problem: str | None = None

    @property
    def label(self) -> str | None:
        return self.container.label if self.container else None

    def could_give(self, image: str) -> bool:
        """Whether this image is of the source that the trigger names now."""
        source, reference = self.source, try_reference(image)
        if source is None or reference is None:
            return False
        if source.key.is_stream:
            return True
        return reference.repository == source.key.repository and bool(source.policy or reference.tag == source.key.tag)


class Asked(Value):
    """What the user asked for, in annotations and labels."""

    triggers: tuple[Trigger, ...] = ()
    overrides: tuple[Override, ...] = ()
    paused: bool = False
    problems: tuple[str, ...] = ()  # of the annotations as a whole
    warnings: tuple[str, ...] = ()  # slips that were read as meant
    rules: RolloutRules | None = None  # its own over its Namespace's
    namespace: NamespaceRules = NO_NAMESPACE_RULES
    freeze: Freeze | None = None
    misspelt: str | None = None  # a name under tagwake.dev/ that is not known, which may have been meant to hold it


class Remembered(Value):
    """What was on a workload before it lost its stamp, as by `kubectl replace` or by being deleted."""

    stamp: Stamp
    verdicts: Labels
    paused: bool
    images: Mapping[str, str]  # the followed ones, by the container's label


class Deletion(Value):
    """When a workload was seen to be gone, and from which Namespace object."""

    time: datetime
    namespace_uid: str = ""


class Observed(Value):
    """What the indexer found."""

    images: Mapping[Container, str | None] = field(default_factory=dict)  # of the triggers that are not paused
    # When a polled trigger, or a digest that someone else wrote, was first seen. Only a later event may change it.
    since: Mapping[Trigger, datetime] = field(default_factory=dict)
    stamp: Stamp = field(default_factory=dict)
    overridden: Mapping[Target, Mapping[str, str]] = field(default_factory=dict)  # the keys that overrides name
    ignored: str | None = None  # why this object is never patched
    copied: bool = False  # its annotations came from another object, so that stamp is left out
    access: PullAccess = field(default_factory=PullAccess)
    config: IndexerConfig = field(default_factory=IndexerConfig)
    labels: Labels = field(default_factory=lambda: NO_LABELS)  # tagwake's own, but for the pause
    health: Health | None = None  # None where nobody has judged it
    # By the container's label, the fingerprint that an undo took it off, where tagwake's labels do not show that.
    undone: Mapping[str, str] = field(default_factory=dict)
    remembered: Remembered | None = None  # until a patch has put it back
    deletion: Deletion | None = None  # only in the record of a deleted workload, which is kept for what it remembers
    # The sources that its own logins cannot read, each with the cause, which is empty until that has been tried.
    withheld: Mapping[SourceKey, str] = field(default_factory=dict)
    approvals: tuple[Approval, ...] = ()  # the oldest first
    applier: str | None = None  # what its metadata says applies it: Application/NAME, or KIND/NAMESPACE/NAME of Flux


class GuardValues(Value):
    """What only feeds guards and displays. It may be out of date, since a failed guard is mended by a read."""

    generation: int = 0
    annotations: Mapping[str, str] = field(default_factory=dict)  # those that the decision reads
    has_labels: bool = False
    pause_label: str | None = None
    paused_images: Mapping[Container, str | None] = field(default_factory=dict)
    rewritten_images: Mapping[Container, str | None] = field(default_factory=dict)  # as a webhook has stored them
    last_order: str | None = None  # the annotation, for history


class HistoryCursor(Value):
    """How far the workload's history has been written. Outcomes take their ids from it, so a retold one repeats."""

    since: datetime | None = None  # when an indexer first saw it
    rollouts: int = 0
    healthy: int = 0  # the last of those that was
    failures: int = 0
    pauses: int = 0  # and resumptions
    freezes: int = 0  # and their ends, so it is odd while there is one
    holds: tuple[str, ...] = ()  # marks of the latest `gated` outcomes


NO_HISTORY = HistoryCursor()


class Entry(Value):
    """One workload that asks to follow tags."""

    workload: WorkloadId
    asked: Asked = field(default_factory=Asked)
    observed: Observed = field(default_factory=Observed)
    guard_values: GuardValues = field(default_factory=GuardValues)
    cursor: HistoryCursor = NO_HISTORY

    @property
    def key(self) -> str:
        return self.workload.key

    @property
    def triggers(self) -> tuple[Trigger, ...]:
        return self.asked.triggers

    def image(self, container: Container | None) -> str | None:
        if container is None:
            return None
        return self.observed.images.get(container, self.guard_values.paused_images.get(container))

    def stored_image(self, container: Container) -> str | None:
        """Return the image as the API server has it, which a webhook may have rewritten."""
        return self.guard_values.rewritten_images.get(container) or self.image(container)

    @property
    def images_by_label(self) -> dict[str, str | None]:
        """The followed images, by their containers' labels."""
        return {container.label: image for container, image in self.observed.images.items()}

    @property
    def revision(self) -> int:
        """The number of tagwake's last patch that changed an image, as the stamp counts them."""
        return revision_of(self.observed.stamp)

    @property
    def rules_or_default(self) -> RolloutRules:
        return self.asked.rules or DEFAULT_RULES

    @property
    def is_gated(self) -> bool:
        """Whether a gate or a freeze may hold its releases, even if none does now."""
        rules = self.asked.rules
        return self.asked.freeze is not None or (rules is not None and (rules.has_gates or bool(rules.problem)))

    @property
    def group(self) -> WorkloadId | None:
        """The group that it moves with. With `before` alone that is itself, unless it is that very CronJob."""
        rules, own = self.asked.rules, self.workload
        if rules is None or not rules.gates or self.observed.ignored:
            return None
        if rules.group:
            return WorkloadId(GROUP, own.namespace, rules.group)
        is_alone = rules.before and own.key != CRON_JOBS.key(own.namespace, rules.before)
        return replace(own, uid="") if is_alone else None

    @property
    def soak_holds_until(self) -> datetime | None:
        """The time until which its next release waits for the verdict on this one, if it does."""
        return self.observed.health.holds_until if self.observed.health else None

    def rejects_any(self, fingerprints: Collection[str]) -> bool:
        ruled = (each.fingerprint for each in rulings(self.observed.labels))
        return any(each in fingerprints and self.rejects(each) for each in ruled)

    def is_rejected(self, image: str | None) -> bool:
        return bool(self.observed.labels) and self.rejects(fingerprint_of(image))

    def rejects(self, fingerprint: str | None) -> bool:
        return verdict_on(self.observed.labels, fingerprint or "") is Verdict.REJECTED

    def has_images_of(self, other: "Entry") -> bool:
        """Whether both are the same object with the same followed images, wherever the containers are in their list."""
        if self.workload != other.workload:
            return False
        return self.observed.images == other.observed.images or self.images_by_label == other.images_by_label

    def continues_rollout_of(self, earlier: "Entry") -> bool:
        """Whether the earlier entry's health is this one's too.

        Images may have been taken back and released again while nobody watched, which only the stamp shows.
        """
        health = earlier.observed.health
        is_settled = health is None or health.state in (HealthState.HEALTHY, HealthState.UNPROVEN)
        return self.has_images_of(earlier) and (is_settled or self.revision == earlier.revision)

    def polls(self, source: Source) -> bool:
        return not (source.key.is_stream or self.observed.ignored) and self.observed.config.polls(source.key.repository)

    def decides_like(self, other: "Entry") -> bool:
        return (self.workload, self.asked, self.observed) == (other.workload, other.asked, other.observed)

    def says_the_same(self, other: "Entry | None") -> bool:
        """Whether both are equal in all but their history cursors."""
        return other is not None and self.decides_like(other) and self.guard_values == other.guard_values

    def with_since(self, since: Mapping[Trigger, datetime]) -> "Entry":
        return replace(self, observed=replace(self.observed, since=since))

    def with_withheld(self, withheld: Mapping[SourceKey, str]) -> "Entry":
        is_same = withheld == self.observed.withheld
        return self if is_same else replace(self, observed=replace(self.observed, withheld=withheld))

    def with_approvals(self, approvals: tuple[Approval, ...]) -> "Entry":
        is_same = approvals == self.observed.approvals
        return self if is_same else replace(self, observed=replace(self.observed, approvals=approvals))

    def with_health(self, health: Health | None) -> "Entry":
        return self if health == self.observed.health else replace(self, observed=replace(self.observed, health=health))


def means_paused(label: str | None) -> bool:
    """Whether a label's text is anything but a clear no. Whoever typed `True` or `yes` wanted rollouts to stop."""
    if label is None:
        return False
    return label.lower() not in _CLEAR_NO
