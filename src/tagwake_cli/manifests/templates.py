"""An OpenShift Template's objects with its parameters' defaults, by the rules of library-go's templateprocessing."""

import io
import re
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from tagwake.errors import BadInput, causes, quoted
from tagwake.model.base import Value
from tagwake.model.kinds import Resource, kind_of
from tagwake.model.names import DECISIVE, FOLLOW, PAUSE_LABEL, TRIGGERS
from tagwake.model.workload import Json
from tagwake.model.yaml_limits import MAX_DEPTH, MAX_DOCUMENT_CHARACTERS
from tagwake_cli.manifests.json_documents import json_documents
from tagwake_cli.manifests.objects import is_compared

_AS_TEXT = re.compile(r"\$\{(\w+)\}", re.ASCII)
_AS_JSON = re.compile(r"\$\{\{(\w+)\}\}", re.ASCII)
_IDENTITY = (("metadata",), ("metadata", "name"), ("metadata", "namespace"))

Steps = tuple[str, ...]  # the keys that lead to a value, without positions in lists


class _Parameter(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: str
    value: str | None = None
    generate: str | None = None
    required: bool | None = None

    @property
    def never_empty(self) -> bool:
        return bool(self.required or self.generate)


class _Template(BaseModel):
    model_config = ConfigDict(defer_build=True)

    objects: list[Json] | None = None
    parameters: list[_Parameter] | None = None
    labels: dict[str, str] | None = None


class Processed(Value):
    """The objects that the defaults settle, and the parameters that the others lack."""

    objects: list[Json]
    lacking: list[str]


def is_template(document: Json) -> bool:
    return document.get("kind") == "Template" and document.get("apiVersion") in ("template.openshift.io/v1", "v1")


def process(document: Json, resources: Sequence[Resource], *, whole: bool) -> Processed:
    """Fill a Template's objects with its parameters' defaults.

    With `whole`, every field of a workload matters, and not only those that decide its images.
    """
    try:
        template = _Template.model_validate(document)
    except ValidationError as error:
        raise BadInput(_parameter_fault(document, error) or causes(error)) from None
    filler, objects, lacking = _Filler(template.parameters or ()), [], set[str]()
    for source in template.objects or ():
        filler.unset = []
        filled = filler.fill(_as_instantiated(source, template.labels), ())
        needed = {each.name for path, each in filler.unset if _matters(filled, path, each, resources, whole)}
        lacking |= needed
        if not needed:
            objects.append(filled)
    return Processed(objects, sorted(lacking))


def _parameter_fault(document: Json, error: ValidationError) -> str | None:
    """Return the message for an invalid parameter, by its name. Its value stays out, as it may be a password."""
    fault = error.errors(include_input=False)[0]
    match fault["loc"]:
        case ("parameters", int(position), field) if name := document["parameters"][position].get("name"):
            advice = "; put it in quotes" if fault["type"] == "string_type" else ""
            return f"the Template's parameter {quoted(name)}: {field}: {fault['msg']}{advice}"
    return None


def _as_instantiated(source: Json, labels: dict[str, str] | None) -> Json:
    """Return an object with the namespace and the labels that OpenShift would give it."""
    if not isinstance(metadata := source.get("metadata"), dict):
        return source
    metadata = dict(metadata)
    if not _AS_TEXT.search(str(metadata.get("namespace"))):
        metadata.pop("namespace", None)  # OpenShift drops a namespace that no parameter gives
    if labels and isinstance(own := metadata.get("labels") or {}, dict):
        metadata["labels"] = own | labels
    return source | {"metadata": metadata}


def _matters(filled: Json, path: Steps, parameter: _Parameter, resources: Sequence[Resource], whole: bool) -> bool:
    """Whether an object is unusable without a value for the parameter at this path."""
    if path in (("apiVersion",), ("kind",)):
        return True
    kind = kind_of(str(filled.get("apiVersion")), str(filled.get("kind")), resources)
    if kind.name == "ImageStream":
        return path in _IDENTITY or (not whole and path[:1] == ("status",))
    if path[-1:] in ((FOLLOW,), (TRIGGERS,)):
        return True
    if not (is_compared(kind, resources) or kind.name == "DeploymentConfig"):
        return False
    if path in _IDENTITY or (whole and parameter.never_empty and is_compared(kind, resources)):
        return True
    if path[-2:] in (("containers", "name"), ("initContainers", "name")):
        return True
    decides = path[-1:] in [(name,) for name in (*DECISIVE, PAUSE_LABEL, "image", "reference")]
    metadata = filled.get("metadata")
    annotations = metadata.get("annotations") if isinstance(metadata, dict) else None
    return decides and isinstance(annotations, dict) and (FOLLOW in annotations or TRIGGERS in annotations)


class _Filler:
    """Puts values in place of references, and notes where a parameter had none."""

    def __init__(self, parameters: Sequence[_Parameter]) -> None:
        self._parameters = {each.name: each for each in parameters}
        self._spare = MAX_DOCUMENT_CHARACTERS
        self.unset: list[tuple[Steps, _Parameter]] = []

    def fill(self, value: Any, path: Steps) -> Any:
        if isinstance(value, dict):
            return {self._text(key, (*path, key)): self.fill(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill(item, path) for item in value]
        if not (isinstance(value, str) and "${" in value):
            return value
        if found := _AS_JSON.fullmatch(value):
            text = self._value(found, path)
            parsed = [each for _, each in json_documents(io.StringIO(text), MAX_DEPTH)]
            return parsed[0] if len(parsed) == 1 and not isinstance(parsed[0], BadInput) else text
        return self._text(value, path)

    def _text(self, text: str, path: Steps) -> str:
        return _AS_TEXT.sub(lambda found: self._value(found, path), text) if "${" in text else text

    def _value(self, reference: re.Match[str], path: Steps) -> str:
        if not (parameter := self._parameters.get(reference[1])):
            return reference[0]  # such as a shell's variable
        if parameter.value is None or (parameter.never_empty and not parameter.value):
            self.unset.append((path, parameter))
            return reference[0] if parameter.never_empty else ""
        self._spare -= len(parameter.value)
        if self._spare < 0:
            limit = f"the Template's parameters add more than {MAX_DOCUMENT_CHARACTERS} characters"
            raise BadInput(f"{limit}; shorten {quoted(parameter.name)}, or use it less often")
        return parameter.value
