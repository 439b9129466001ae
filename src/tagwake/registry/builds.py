"""Asks when an image was built: in its index or manifest, or else in its config."""

from collections.abc import Collection
from datetime import datetime

from tagwake.model.reference import DIGEST
from tagwake.model.workload import PullAccess
from tagwake.registry.client import Registries
from tagwake.rules.tables.builds import Document, read_document

_MAX_BYTES = 2**22


async def build_time(
    registries: Registries, repository: str, digest: str, access: Collection[PullAccess]
) -> datetime | None:
    """None if it does not say. Raises if the registry gives no answer."""

    async def read(folder: str, wanted: str | None) -> Document:
        if not (wanted and DIGEST.fullmatch(wanted)):
            return Document()
        reply = await registries.fetch("GET", repository, f"{folder}/{wanted}", "", access, _MAX_BYTES, "builds")
        return read_document(reply.body if reply else b"")

    document = await read("manifests", digest)
    if document.platform and not document.time:
        document = await read("manifests", document.platform)
    return document.time or (await read("blobs", document.config)).time
