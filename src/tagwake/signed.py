"""Asks a registry who has signed a release, for the indexer and for the commands that have no indexer to ask."""

from collections.abc import Collection, Iterable

from tagwake.model.facts import Signature
from tagwake.model.reference import try_reference
from tagwake.model.release import Release
from tagwake.model.workload import PullAccess
from tagwake.registry.client import Registries
from tagwake.registry.signatures import SignatureSearch
from tagwake.rules.signing.keys import Keys


async def signature_of(
    release: Release, access: Iterable[PullAccess], keys: Keys, registries: Registries, wanted: Collection[str]
) -> Signature:
    """The fact for `FactKey.signature(release.source, release.digest)`. A registry's failure is its `problem`.

    `wanted` has the names that `signedBy` gives. If none of them is among the keys, nothing is asked.
    """
    return await SignatureSearch(registries, repository_of(release), release.digest, keys).ask(access, wanted)


def repository_of(release: Release) -> str:
    """Where its signatures are. A stream's are beside the image that it points at."""
    image = try_reference(release.event.image) if release.source.is_stream else None
    return image.repository if image else release.source.repository
