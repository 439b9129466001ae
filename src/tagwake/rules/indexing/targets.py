"""Ties an annotation's rules to one workload: which container each means, and which source."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Source, Trigger
from tagwake.model.reference import parse_reference, try_reference
from tagwake.model.release import STREAM_TAG
from tagwake.model.site import Site
from tagwake.model.workload import Container
from tagwake.rules.indexing.annotations import Rule, Selector

_EVERY = Selector("containers")


def bind(rules: Sequence[Rule], containers: Sequence[Container], namespace: str, site: Site) -> Iterator[Trigger]:
    chosen = [None if rule.selector is None else _find(rule.selector, containers) for rule in rules]
    for rule, container in zip(rules, chosen, strict=True):
        if rule.selector == _EVERY:
            # `*` covers the containers that no other rule names.
            rest = (each for each in containers if each.group != "volumes" and each not in chosen)
            yield from (_trigger(rule, each, namespace, site) for each in rest if _can_move(rule, each))
        elif rule.selector and container is None and rule.problem is None:
            missing = _missing(rule.place, rule.selector, containers)
            yield _trigger(rule, None, namespace, site, missing)
        else:
            yield _trigger(rule, container, namespace, site)


def _can_move(rule: Rule, container: Container) -> bool:
    """A container with a digest and no tag names nothing to follow, so `*` leaves it alone."""
    image = try_reference(container.image)
    return bool(rule.name or rule.policy or image is None or image.tag or not image.digest)


def _find(selector: Selector, containers: Sequence[Container]) -> Container | None:
    for each in containers:
        if (each.group, each.index) == (selector.group, selector.index):
            return each
        # As on OpenShift, a name finds a container or an init container, whichever list was written.
        if selector.name and each.name == selector.name and (each.group == "volumes") == (selector.group == "volumes"):
            return each
    return None


def _missing(place: str, selector: Selector, containers: Sequence[Container]) -> str:
    noun = "image volume" if selector.group == "volumes" else "container"
    wanted = f"{selector.group}[{selector.index}]" if selector.name is None else f"{noun} {quoted(selector.name)}"
    *others, last = [quoted(each.label) for each in containers[:10]] or ["missing"]
    present = f"containers are {', '.join(others)} and {last}" if others else f"only container is {last}"
    return f"{place} names {wanted}, but the {present}"


def _trigger(
    rule: Rule, container: Container | None, namespace: str, site: Site, problem: str | None = None
) -> Trigger:
    problem, source = problem or rule.problem, None
    try:
        if rule.kind == "ImageStreamTag":
            source = _stream(rule.namespace or namespace or "default", rule.name or "", site)
        elif rule.kind == "DockerImage" and rule.name is not None:
            source = _registry(rule.name, rule.policy, own=False)
        elif rule.kind == "DockerImage" and container:
            source = _registry(container.image or "", rule.policy, own=True)
        elif rule.kind is not None and not problem:
            raise BadInput(f"from.kind is {quoted(rule.kind)}; use ImageStreamTag or DockerImage")
    except BadInput as error:
        problem = problem or f"{rule.place}: {error}"
    return Trigger(source, container, rule.paused, problem)


@lru_cache(maxsize=4096)
def _stream(namespace: str, name: str, site: Site) -> Source:
    if "/" in name:
        raise BadInput(f"stream {quoted(name)} has a slash: put its namespace in from.namespace")
    if not (found := STREAM_TAG.fullmatch(f"{namespace}/{name}")):
        raise BadInput(f"{quoted(name)} in namespace {quoted(namespace)} is not STREAM:TAG")
    if repository := site.repository_for(f"{found[1]}/{found[2]}"):
        return _registry(f"{repository}:{found[3]}", None, own=False)
    return Source("ImageStreamTag", found[0])


@lru_cache(maxsize=4096)
def _registry(image: str, policy: str | None, *, own: bool) -> Source:
    reference = parse_reference(image)
    if policy:
        return Source("DockerImage", reference.repository, reference.spelling, policy)
    if reference.digest and not (own and reference.tag):
        raise BadInput(f"{quoted(image)} is a digest, which never moves: name a tag")
    return Source("DockerImage", f"{reference.repository}:{reference.tag or 'latest'}", reference.spelling)
