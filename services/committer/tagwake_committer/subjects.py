"""A workload as the committer sees it, and the units in which images are written."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from tagwake.model.base import Value
from tagwake.model.entry import Entry, WorkloadId
from tagwake.model.facts import Facts
from tagwake.model.git import WriteTo
from tagwake.model.group import Group
from tagwake.model.stamp import Intent
from tagwake.model.workload import Container
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.commits import Order, Standing, order_for
from tagwake.rules.deciding.members import group_of
from tagwake.rules.deciding.step import Action, Update, step
from tagwake.rules.gates import frozen
from tagwake.rules.releases.group import group_containers, images_in
from tagwake.rules.releases.memory import as_remembered
from tagwake.rules.releases.proposals import is_image_of, proposal_id, proposals_of
from tagwake.rules.releases.undo import is_undone
from tagwake.rules.tables.tags import TagTable
from tagwake_committer.branch import Sighting
from tagwake_committer.places.commit import Request
from tagwake_committer.placing import Place, git_rules, want_of


class Subject(Value):
    """A workload, its place, and the reactor's step for it."""

    entry: Entry
    place: Place
    action: Action
    group: Group | None
    is_frozen: bool

    @classmethod
    def of(cls, entry: Entry, place: Place, tags: TagTable, facts: Facts, now: datetime) -> "Subject":
        action = step(entry, tags, NO_MEMORY, now, facts)
        return cls(as_remembered(entry), place, action, group_of(entry, facts), frozen.in_force(entry, now))

    @property
    def wants_review(self) -> bool:
        return git_rules(self.entry).write is WriteTo.PULL_REQUEST

    @property
    def proposal_ids(self) -> list[str]:
        entry = self.entry
        return [proposal_id(entry, c, each) for c in entry.observed.images for each in proposals_of(entry, c)]

    @property
    def coming(self) -> dict[Container, str]:
        """The images that wait for a gate, or are about to be proposed."""
        images = ((each.trigger.container, each.gated or each.change) for each in self.action.decisions)
        return {container: each.image for container, each in images if container and each}

    @property
    def about_to_propose(self) -> Intent | None:
        """What the reactor is about to propose. A rejected member's group is about to go back as well."""
        state = self.group.state if self.group else None
        if state and self.entry.rejects_any(state.release.fingerprints):
            return Intent.WAY_BACK
        if not (isinstance(self.action, Update) and self.action.proposes):
            return None
        return Intent.RELEASE if any(each.release for each in self.action.changes) else Intent.WAY_BACK

    @property
    def signature(self) -> object:
        """All that a fetch and a commit depend on. While this stays, only time calls for another."""
        due = [each.proposal for each in self.action.decisions]
        held = [each.gated.image for each in self.action.decisions if each.gated]
        entry, place = self.entry, self.place
        rules = git_rules(entry)
        parts = (entry.observed.images, entry.observed.labels, entry.asked.paused, rules.write, rules.git)
        return parts, self.proposal_ids, due, held, self.is_frozen, place.sources, place.allowed

    def orders(self, sighting: Sighting, landed: Collection[str]) -> dict[Container, Order]:
        if is_undone(self.entry):  # its stamp is an old one, until the reactor has kept the undo
            return {}
        in_git = ((each, sighting.images.get(each.trigger.label or "")) for each in self.action.decisions)
        found = (order_for(self.entry, decision, image, landed) for decision, image in in_git if image is not None)
        by_container: dict[Container, Order] = {}
        for each in filter(None, found):  # of two triggers for one container, only one has what is due
            if each.standing is Standing.DUE or each.container not in by_container:
                by_container[each.container] = each
        return by_container


class Item(Value):
    """One order, with all that is known of its workload."""

    subject: Subject
    sighting: Sighting
    order: Order

    @property
    def entry(self) -> Entry:
        return self.subject.entry

    @property
    def in_git(self) -> str:
        return self.sighting.images[self.order.container.label]


class Unit(Value):
    """Orders that are written together or not at all: one workload's, or a group's."""

    id: WorkloadId
    items: tuple[Item, ...]

    @property
    def is_way_back(self) -> bool:
        return all(each.order.intent is Intent.WAY_BACK for each in self.items)

    @property
    def request(self) -> Request:
        wants = (
            (source, want_of(each.entry, each.subject.place, each.order.container, each.order.image))
            for each in self.items
            if (source := each.sighting.source)
        )
        return Request(f"{self.id.key} {'back' if self.is_way_back else 'on'}", tuple(wants))


def units_of(items: Iterable[Item]) -> list[Unit]:
    """Group the items. A way back is a unit of its own, so that no release can hold it up."""
    found = defaultdict(list)
    for each in items:
        entry, order = each.entry, each.order
        owner = entry.group if entry.group and order.container in group_containers(entry) else entry.workload
        found[owner, order.intent is Intent.WAY_BACK].append(each)
    return [Unit(owner, tuple(some)) for (owner, _), some in found.items()]


def stragglers(unit: Unit, subjects: Mapping[str, Subject], sightings: Mapping[str, Sighting]) -> Iterator[str]:
    """Yield the members that lack a group's next version, both in this unit and in Git."""
    first = next((each for each in unit.items if each.order.group and each.order.intent is Intent.RELEASE), None)
    if first is None or first.order.group is None or (group := first.subject.group) is None:
        return
    release = first.order.group.release
    if group.is_binding and group.state and group.state.release.is_same(release):  # the others have had it
        return
    ordered = {(each.entry.key, each.order.container): each.order.image for each in unit.items}
    for key in group.members:
        if key not in subjects or key not in sightings:
            yield key
            continue
        entry, in_git = subjects[key].entry, sightings[key].images
        images = images_in(entry, release).items()
        if not all(is_image_of(ordered.get((key, each), in_git.get(each.label)), image) for each, image in images):
            yield key


def preview_requests(subjects: Sequence[Subject], sightings: Mapping[str, Sighting]) -> list[Request]:
    """Return a request for each workload's next images, by the workload's key."""
    return [
        Request(each.entry.key, tuple((source, want_of(each.entry, each.place, *pair)) for pair in coming.items()))
        for each in subjects
        if (source := sightings[each.entry.key].source)
        if (coming := {c: image for c, image in each.coming.items() if c in each.entry.observed.images})
    ]
