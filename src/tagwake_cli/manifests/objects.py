"""Checks an object from a file, which no API server has vouched for."""

import re
from collections.abc import Iterator, Sequence

from pydantic import ValidationError

from tagwake.errors import BadInput, causes, quoted
from tagwake.indexing.entries import entry_for
from tagwake.indexing.streams import STREAMS, ImageStream
from tagwake.model.config import IndexerConfig
from tagwake.model.kinds import BUILT_IN, Kind, Resource, kind_of
from tagwake.model.workload import Json, Workload, read_workload
from tagwake_cli.manifests.yaml_documents import Unrendered

_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_NAME = re.compile(r"[a-z0-9]([a-z0-9._-]{0,251}[a-z0-9])?")
_FORMS = {
    "apiVersion": re.compile(r"([a-z0-9.-]+/)?[a-z][a-z0-9]*"),
    "kind": re.compile(r"[A-Z][A-Za-z0-9]*"),
    "metadata.namespace": _LABEL,
    "metadata.name": _NAME,
    "container name": _LABEL,
}


def kind_in(document: object, resources: Sequence[Resource]) -> Kind:
    """Check an object's names, and return its kind.

    A name that the API server would refuse is an error here too, or it would pass for another object.
    """
    if not isinstance(document, dict):
        raise BadInput("it is not a Kubernetes object")
    for field in ("apiVersion", "kind"):
        _check(field, document.get(field))
    metadata = document.get("metadata")
    if not (isinstance(metadata, dict) and (metadata.get("name") or metadata.get("generateName"))):
        raise BadInput("the object's metadata.name is missing")
    # A template leaves `namespace:` empty, and Kubernetes reads null as absent.
    document["metadata"] = {key: value for key, value in metadata.items() if value is not None}
    kind = kind_of(document["apiVersion"], document["kind"], resources)
    if is_compared(kind, resources) or kind.resource == STREAMS.resource:
        for field, value in _names(kind, document):
            _check(field, value)
    return kind


def is_compared(kind: Kind, resources: Sequence[Resource]) -> bool:
    """Whether it is a workload or a ServiceAccount."""
    return kind.resource in (*BUILT_IN, "serviceaccounts", *(each.name for each in resources))


def unwatched(kind: Kind, workload: Workload, resources: Sequence[Resource]) -> str | None:
    """Return the problem of an object that asks to follow a tag though its kind is not watched, or else None."""
    if any(each.name == kind.resource for each in resources):
        return None
    if (entry := entry_for(kind, workload, IndexerConfig())) is None:
        return None
    if kind.api_version == "extensions/v1beta1":
        return "Kubernetes no longer serves extensions/v1beta1; use apps/v1"
    return entry.observed.ignored or f"a {kind.name} is not watched; add --resource {kind.resource}"


def read_stream(document: Json) -> ImageStream:
    try:
        return ImageStream.model_validate(document)
    except ValidationError as error:
        raise BadInput(causes(error)) from None


def _names(kind: Kind, document: Json) -> Iterator[tuple[str, str]]:
    workload = read_workload(document, kind.pod_spec)
    named = [("metadata.namespace", workload.metadata.namespace), ("metadata.name", workload.metadata.name)]
    named += [("container name", each.name or "") for each in workload.images()]
    return ((field, value) for field, value in named if value)


def _check(field: str, value: object) -> None:
    if not (value and isinstance(value, str)):
        raise BadInput(f"the object's {field} is missing, or is not a string")
    if not _FORMS[field].fullmatch(value):
        raise (Unrendered if "{{" in value else BadInput)(f"{quoted(value)} is not a valid {field}")
