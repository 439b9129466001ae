"""The record of the images topic that says which cluster the topics belong to."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tagwake.errors import BadInput, causes
from tagwake.model.cluster import ClusterId

OWNER_KEY = "Cluster/owner"


class StoredOwner(BaseModel):
    """The cluster whose workloads the topics describe."""

    model_config = ConfigDict(defer_build=True)

    version: Literal[1] = 1
    kind: Literal["Cluster"] = "Cluster"
    uid: str = Field(default="", description="Of its Namespace kube-system, if that may be read; or `replay`.")
    authorities: tuple[str, ...] = Field(default=(), description="Hashes of its API server's CAs, or of its address.")


def encode_owner(owner: ClusterId) -> bytes:
    return StoredOwner(uid=owner.uid, authorities=owner.authorities).model_dump_json().encode()


def decode_owner(value: bytes) -> ClusterId:
    try:
        stored = StoredOwner.model_validate_json(value)
    except ValidationError as error:
        raise BadInput(causes(error)) from None
    if not (stored.uid or stored.authorities):
        raise BadInput("it has neither a uid nor an authority")
    return ClusterId(stored.uid, stored.authorities)
