"""The release that a trigger's source offers now, and what is known against it."""

from functools import lru_cache

from tagwake.model.arrivals import Arrivals
from tagwake.model.base import Value
from tagwake.model.entry import Entry, Trigger
from tagwake.model.reference import Reference, path_and_name, same_image, try_reference
from tagwake.model.release import Change, Release
from tagwake.model.source import Source, SourceKey
from tagwake.model.workload import Container
from tagwake.rules.policies import Policy, make_policy, pick
from tagwake.rules.releases.container import releases_of
from tagwake.rules.tables.tags import TagTable


class Candidate(Value):
    """A release, and the image that a container would get from it."""

    release: Release
    image: str
    is_gone: bool  # the registry says that its tag no longer exists


def find_candidate(source: Source, policy: Policy | None, tags: TagTable) -> Candidate | None:
    release = tags.followed(source.key, policy)
    return candidate_of(source, release, tags) if release else None


def candidate_of(source: Source, release: Release, tags: TagTable) -> Candidate:
    if source.key.is_stream:
        return Candidate(release, release.event.image, is_gone=False)
    problem = tags.problem(release.source)
    # A registry event gives only its digest, so a forged one cannot point a workload at another repository.
    image = f"{source.spelling}:{release.tag}@{release.digest}"
    return Candidate(release, image, is_gone=problem is not None and problem.missing)


def change_to(entry: Entry, container: Container, candidate: Candidate) -> Change:
    set_back = same_image(releases_of(entry, container).applied, candidate.image)
    return Change(container, candidate.image, candidate.release, set_back)


def registry_failure(source: SourceKey, policy: Policy | None, tags: TagTable) -> str | None:
    """Return why the registry gave no answer for the source, or for the tag that its policy would rather have."""
    problem = tags.problem(source)
    if policy and not problem:
        best = tags.best(source, policy)
        wanted = best.tag if best else None
        if not policy.goes_by_arrival and (missing := tags.missing(source)):
            wanted = pick(policy, (*missing, wanted or ""))
        if wanted:
            problem = tags.problem(source.with_tag(wanted))
    return problem.message if problem else None


def policy_of(entry: Entry, trigger: Trigger) -> Policy | None:
    """Return a trigger's policy, if it has one. Raise BadInput if that needs a running version, and there is none."""
    if trigger.source is None or not trigger.source.policy:
        return None
    return make_policy(trigger.source.policy, running_tags(entry, trigger))


def running_tags(entry: Entry, trigger: Trigger) -> tuple[str, ...]:
    """Return the tag that the container has, then the one that it was last given. With no tag at all, its digest."""
    releases = releases_of(entry, trigger.container)
    return _tags_in(trigger.source, releases.running, releases.applied)


@lru_cache(maxsize=1024)  # one step asks many times
def _tags_in(source: Source | None, running: str | None, applied: str | None) -> tuple[str, ...]:
    images = _of_source(source, running, applied)
    return tuple(image.tag for image in images if image.tag) or tuple(image.digest for image in images if image.digest)


def stamped_tag(entry: Entry, trigger: Trigger) -> str | None:
    applied = releases_of(entry, trigger.container).applied
    return next((image.tag for image in _of_source(trigger.source, applied)), None)


def _of_source(source: Source | None, *images: str | None) -> list[Reference]:
    """Return the images that are of the source's repository, or of a mirror with the same last name."""
    name = path_and_name(source.key.repository)[1] if source else None
    return [each for each in map(try_reference, images) if each and path_and_name(each.path)[1] == name]


def arrivals_for(trigger: Trigger, policy: Policy | None, tags: TagTable) -> Arrivals | None:
    if not (trigger.source and policy and policy.goes_by_arrival):
        return None
    return tags.arrivals_of(trigger.source.key, policy)
