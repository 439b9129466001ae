"""Ties an annotation's rules to one workload: which container each means, and which source."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache

from tagwake.annotations.triggers import Rule, Selector
from tagwake.errors import BadInput, quoted
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Entry, Trigger
from tagwake.model.reference import parse_reference, same_content, try_reference, without_digest
from tagwake.model.source import REGISTRY, STREAM, STREAM_TAG, Source, SourceKey
from tagwake.model.stamp import Stamp
from tagwake.model.workload import Container
from tagwake.rules.releases.container import ContainerReleases, releases_of

_EVERY = Selector("containers")
_INJECTED = "auto"  # Istio puts its proxy's image in each pod, in place of this


def bind(
    rules: Sequence[Rule], images: Mapping[Container, str | None], namespace: str, config: IndexerConfig
) -> Iterator[Trigger]:
    def trigger(rule: Rule, container: Container | None, problem: str | None) -> Trigger:
        own_image = (images[container] or "") if container else None
        try:
            return Trigger(_source(rule, own_image, namespace, config), container, rule.paused, problem)
        except BadInput as error:
            return Trigger(None, container, rule.paused, problem or f"{rule.place}: {error}")

    chosen = [None if rule.selector is None else _find(rule.selector, images) for rule in rules]
    for rule, container in zip(rules, chosen, strict=True):
        if rule.selector == _EVERY:
            # `*` covers the containers that no other rule names.
            rest = (each for each in images if each.group != "volumes" and each not in chosen)
            yield from (trigger(rule, each, rule.problem) for each in rest if _can_move(rule, images[each]))
        elif rule.selector and container is None and rule.problem is None:
            yield trigger(rule, None, _missing(rule.place, rule.selector, list(images)))
        else:
            yield trigger(rule, container, rule.problem)


def why_nothing_to_follow(images: Mapping[Container, str | None], stamp: Stamp) -> str:
    """Explain a `*` that has found no container."""
    for container, image in images.items():
        if (applied := ContainerReleases(image, stamp.get(container.label)).applied) and same_content(image, applied):
            return (
                f"* finds no tag to follow, as {quoted(applied, 300)} was stored as {quoted(image, 300)}, "
                f"perhaps by a policy webhook; name the source: {container.label}={without_digest(applied)}"
            )
    first = next(iter(images)).label
    return f"* finds no tag to follow, as no container's image has one; name the source: {first}=REPOSITORY:TAG"


def _can_move(rule: Rule, text: str | None) -> bool:
    """Whether `*` follows this image. A digest with no tag and a mesh's placeholder name nothing to follow."""
    image = try_reference(text)
    return text != _INJECTED and bool(rule.name or rule.policy or image is None or image.tag or not image.digest)


def _find(selector: Selector, containers: Collection[Container]) -> Container | None:
    for each in containers:
        if (each.group, each.position) == (selector.group, selector.index):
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


def _source(rule: Rule, own_image: str | None, namespace: str, config: IndexerConfig) -> Source | None:
    if rule.kind is None:
        return None
    if rule.kind == STREAM:
        return stream_source(rule.namespace or namespace or "default", rule.name or "", config)
    if rule.kind != REGISTRY:
        raise BadInput(f"from.kind is {quoted(rule.kind)}; use ImageStreamTag or DockerImage")
    if rule.name is not None:
        return registry_source(rule.name, rule.policy, own=False)
    return None if own_image is None else registry_source(own_image, rule.policy, own=True)


@lru_cache(maxsize=4096)
def stream_source(namespace: str, name: str, config: IndexerConfig) -> Source:
    if "/" in name:
        raise BadInput(f"stream {quoted(name)} has a slash: put its namespace in from.namespace")
    if not STREAM_TAG.fullmatch(f"{namespace}/{name}"):
        raise BadInput(f"{quoted(name)} in namespace {quoted(namespace)} is not STREAM:TAG")
    key = SourceKey.named(f"{namespace}/{name}", STREAM)
    if repository := config.repository_for(key.repository):
        return registry_source(f"{repository}:{key.tag}", None, own=False)
    return Source(key)


@lru_cache(maxsize=4096)
def registry_source(image: str, policy: str | None, *, own: bool) -> Source:
    """Return the source that an image names. `own` says that it is the container's, which may be pinned already."""
    reference = parse_reference(image)
    if policy:
        return Source(SourceKey(REGISTRY, reference.repository), reference.spelling, policy)
    if reference.digest and not (own and reference.tag):
        raise BadInput(f"{quoted(image)} is a digest, which never moves: name a tag")
    return Source(SourceKey(REGISTRY, reference.repository, reference.tag or "latest"), reference.spelling)


def stamped_mappings(entry: Entry) -> Iterator[str]:
    """Yield the stream mappings that the indexer must have had, to have written this entry's stamp."""
    for trigger in entry.triggers:
        source, releases = trigger.source, releases_of(entry, trigger.container)
        if source and source.key.is_stream and releases.source and releases.source.kind == REGISTRY:
            image = try_reference(releases.applied)
            if image and image.tag == source.key.tag:
                yield f"{source.key.repository}={image.spelling}"
