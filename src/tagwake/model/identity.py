"""Tells an object from a copy of it, by an annotation in the format of Carvel's kapp."""

from collections.abc import Mapping

from tagwake.model.names import IDENTITY, KAPP_IDENTITY


def identity(api_version: str, kind: str, namespace: str, name: str, generate_name: str = "") -> str:
    group = api_version.rpartition("/")[0]
    return f"v1;{namespace}/{group}/{kind}/{name or generate_name + '*'};{api_version}"


def names_same_object(found: str, own: str) -> bool:
    """Whether two identities name one object. The API version, which is the third piece, may differ."""
    pieces = found.split(";")
    return len(pieces) == 3 and pieces[:2] == own.rpartition(";")[0].split(";", 1)


def foreign_identity(annotations: Mapping[str, str], own: str) -> str | None:
    """Return the identity of the object that these annotations were copied from, if they were.

    Ours counts before kapp's, as each patch rewrites ours.
    """
    found = annotations.get(IDENTITY) or annotations.get(KAPP_IDENTITY)
    return found if found and not names_same_object(found, own) else None
