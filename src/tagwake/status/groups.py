"""A group's status, from those of its members, and which of its releases a person means."""

from collections.abc import Iterable, Mapping, Sequence

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value
from tagwake.model.entry import WorkloadId
from tagwake.model.group import GROUP, GroupOffer, GroupRelease, GroupState
from tagwake.model.labels import Verdict
from tagwake.model.reference import digest_of
from tagwake.rules.gates import group as group_gate
from tagwake.rules.gates.table import GATE_NAMES, REASONS_BY_NAME, GateName
from tagwake.status.published import UNFINISHED
from tagwake.status.versions import is_abbreviation, short_version, starts_digest
from tagwake.status.workload import GateHold, GroupStatus, WorkloadStatus

_PARTIAL = (group_gate.Reasons.INCOMPLETE, group_gate.Reasons.VERSION_UNREAD, group_gate.Reasons.VERSION_UNREADABLE)


class GroupSummary(Value):
    """One group, as the members that were read show it."""

    id: WorkloadId
    members: Sequence[WorkloadStatus]
    status: GroupStatus  # that of the member which is furthest on

    @classmethod
    def of(cls, members: Sequence[WorkloadStatus]) -> "GroupSummary | None":
        statuses = [each.group for each in members if each.group]
        furthest = max(
            statuses, key=lambda each: (each.state.number if each.state else 0, len(each.members)), default=None
        )
        return cls(furthest.id, members, furthest) if furthest else None

    @property
    def state(self) -> GroupState | None:
        return self.status.state

    @property
    def releases(self) -> list[GroupRelease]:
        """Every release that is known of it, each once: those that wait, the present one and the proven ones."""
        had = (self.state.release, *self.state.proven) if self.state else ()
        known: list[GroupRelease] = []
        for each in filter(None, (self.status.next, *had, *(offer.release for offer in self.status.offers))):
            if not any(each.version == other.version and each.fingerprints <= other.fingerprints for other in known):
                known.append(each)
        return known

    @property
    def newest(self) -> GroupRelease | None:
        """The release that was pushed last, of those that wait and the present one."""
        present = self.status.next or (self.state.release if self.state else None)
        known = filter(None, (*(each.release for each in self.status.offers), present))
        return max(known, key=lambda each: max(image.time for image in each.images), default=None)

    def version_of(self, release: GroupRelease) -> str | None:
        """Return a release's version. Where all follow one tag, that is its image's label, if it has been read."""
        versions = (
            version
            for each in self.members
            for image, version in each.versions.items()
            if digest_of(image) == release.digest
        )
        return release.version or next(filter(None, versions), None)

    def name_of(self, release: GroupRelease) -> str:
        return short_version(self.version_of(release) or release.name)

    def offer_of(self, release: GroupRelease) -> GroupOffer | None:
        return next((each for each in self.status.offers if each.release.is_same(release)), None)

    def rejects(self, release: GroupRelease) -> bool:
        rulings = (each for member in self.members for each in member.verdicts)
        return any(each.verdict is Verdict.REJECTED and each.fingerprint in release.fingerprints for each in rulings)

    def release_meant(self, typed: str) -> GroupRelease | None:
        """Return the release that a version means, or the start of its digest or of a member's. Raises if several."""
        text, known = typed.strip().rpartition("@")[2], self.releases
        versions = [(each, self.version_of(each) or "") for each in known]
        named = [each for each, version in versions if version == text]
        named = named or [each for each, version in versions if is_abbreviation(text, version)]
        by_digest = [each for each in known if starts_digest(text, f"@{each.digest}")]
        by_digest = by_digest or [
            e for e in known if any(starts_digest(text, f"@{image.digest}") for image in e.images)
        ]
        found = {each.digest: each for each in reversed((*named, *by_digest))}
        if len(found) > 1:
            choices = ", ".join(f"{digest} ({self.name_of(each)})" for digest, each in sorted(found.items()))
            raise BadInput(f"{quoted(typed)} could mean several releases of {self.id.short}, so name one: {choices}")
        return next(iter(found.values()), None)

    def in_words(self) -> str:
        """Return where it stands, to follow its name."""
        if (state := self.state) is None:
            return "it has had no version yet"
        if state.is_proven:
            return f"{'back on' if state.left else 'on'} {self.name_of(state.release)}, which is proven"
        unwell = [
            f"{e.workload.short} is {e.health.state}" for e in self.members if e.health and e.health.state in UNFINISHED
        ]
        more = f" and {len(unwell) - 3} more" if len(unwell) > 3 else ""
        return f"on {self.name_of(state.release)}, which is not proven" + (
            f": {', '.join(unwell[:3])}{more}" if unwell else ""
        )


def summaries(statuses: Iterable[WorkloadStatus]) -> Mapping[WorkloadId, GroupSummary]:
    """Return the named groups that these workloads are in."""
    members: dict[WorkloadId, list[WorkloadStatus]] = {}
    for each in statuses:
        if each.group and each.group.id.kind == GROUP:
            members.setdefault(each.group.id, []).append(each)
    return {id: summary for id, some in members.items() if (summary := GroupSummary.of(some))}


def gates_of(offer: GroupOffer) -> tuple[GateHold, ...]:
    gates = (
        GATE_NAMES[REASONS_BY_NAME[e.reason]] if e.reason in REASONS_BY_NAME else GateName.GROUP for e in offer.holds
    )
    return tuple(GateHold(gate, each.message, each.until) for gate, each in zip(gates, offer.holds, strict=True))


def is_partial(offer: GroupOffer) -> bool:
    """Whether some source lacks the version, so that its digests are not all known."""
    return any(REASONS_BY_NAME.get(each.reason) in _PARTIAL for each in offer.holds)
