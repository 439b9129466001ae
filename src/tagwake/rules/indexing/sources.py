"""Which source a rule means. A stream that the site maps to a repository is a source in that registry."""

from collections.abc import Iterator
from functools import lru_cache

from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Entry
from tagwake.model.reference import parse_reference, try_reference
from tagwake.model.site import Site
from tagwake.model.source import REGISTRY, STREAM, STREAM_TAG, Source, SourceKey


@lru_cache(maxsize=4096)
def stream_source(namespace: str, name: str, site: Site) -> Source:
    if "/" in name:
        raise BadInput(f"stream {quoted(name)} has a slash: put its namespace in from.namespace")
    if not STREAM_TAG.fullmatch(f"{namespace}/{name}"):
        raise BadInput(f"{quoted(name)} in namespace {quoted(namespace)} is not STREAM:TAG")
    key = SourceKey.named(f"{namespace}/{name}", STREAM)
    if repository := site.repository_for(key.repository):
        return registry_source(f"{repository}:{key.tag}", None, own=False)
    return Source(key)


@lru_cache(maxsize=4096)
def registry_source(image: str, policy: str | None, *, own: bool) -> Source:
    """`own` says that the image is the container's, which may already be pinned."""
    reference = parse_reference(image)
    if policy:
        return Source(SourceKey(REGISTRY, reference.repository), reference.spelling, policy)
    if reference.digest and not (own and reference.tag):
        raise BadInput(f"{quoted(image)} is a digest, which never moves: name a tag")
    return Source(SourceKey(REGISTRY, reference.repository, reference.tag or "latest"), reference.spelling)


def stamped_mappings(entry: Entry) -> Iterator[str]:
    """The stream mappings that the indexer must have had, to have written this entry's stamp."""
    for trigger in entry.triggers:
        source, applied = trigger.source, entry.applied(trigger.container)
        if source and source.key.is_stream and applied and applied.source.kind == REGISTRY:
            image = try_reference(applied.image)
            if image and image.tag == source.key.tag:
                yield f"{source.key.repository}={image.spelling}"
