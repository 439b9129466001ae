"""OpenShift's `image.openshift.io/triggers`. Common slips are read as meant, with a warning."""

import json
import re
from functools import lru_cache
from typing import Any, cast

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from tagwake.annotations.triggers import MAX_TRIGGERS, Parsed, Rule, Selector
from tagwake.errors import BadInput, causes, quoted
from tagwake.model.names import TRIGGERS
from tagwake.model.text import stray_character
from tagwake.model.workload import Group, Json

_KEYS = {key.lower(): key for key in ("apiVersion", "fieldPath")}
_PATH = re.compile(r"(containers|initContainers|volumes)\[([^\]]*)\]\.?(.*)", re.DOTALL)
_NAME_FILTER = re.compile(r"""\s*\?\s*\(\s*@\.name\s*==?\s*(["'])([^"']*)\1\s*\)\s*""")


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class From(_Model):
    """What a trigger follows."""

    kind: str = Field(default="", description="ImageStreamTag or DockerImage.")
    name: str = Field(default="", description="STREAM:TAG, or REPOSITORY:TAG for a DockerImage.")
    namespace: str = Field(default="", description="The stream's namespace; by default the workload's.")
    api_version: str = ""


class ObjectFieldTrigger(_Model):
    """One item of the annotation: a source, and the field that follows it."""

    source: From = Field(default=From(), alias="from")
    field_path: str = Field(default="", description='Such as spec.template.spec.containers[?(@.name=="web")].image')
    paused: bool = False


TRIGGER_LIST = TypeAdapter(list[ObjectFieldTrigger])


def read_triggers(text: str) -> tuple[list[ObjectFieldTrigger], list[str]]:
    """Return the annotation's items, and a warning for each that OpenShift reads otherwise."""
    items = _decode(text)
    if not isinstance(items, list):
        raise BadInput("it must be a list: put [ ] around it")
    if len(items) > MAX_TRIGGERS:
        raise BadInput(f"it has {len(items)} triggers, and the limit is {MAX_TRIGGERS}")
    triggers, warnings = [], []
    for number, item in enumerate(items, 1):
        item = {} if item is None else item
        if not isinstance(item, dict):
            raise BadInput(f"trigger {number} must be an object")
        if isinstance(item.get("paused"), str):
            warnings.append(f"trigger {number}: paused is a string, so OpenShift would reject the whole annotation")
        if "pause" in item and "paused" not in item:
            warnings.append(f'trigger {number}: "pause" is read as "paused"; OpenShift ignores it')
            item["paused"] = item["pause"]
        try:
            triggers.append(ObjectFieldTrigger.model_validate(item))
        except ValidationError as error:
            raise BadInput(f"trigger {number}: {causes(error)}") from None
    paths = [trigger.field_path for trigger in triggers]
    if repeated := [path for path in paths if paths.count(path) > 1]:
        raise BadInput(f"two triggers have the fieldPath {quoted(repeated[0])}")
    return triggers, warnings


@lru_cache(maxsize=1024)
def parse_triggers(text: str, pod_spec: str) -> Parsed:
    try:
        triggers, warnings = read_triggers(text)
    except BadInput as error:
        return Parsed(problems=(f"{TRIGGERS}: {error}",))
    rules = tuple(_rule(f"trigger {n}", trigger, pod_spec, warnings) for n, trigger in enumerate(triggers, 1))
    return Parsed(rules, warnings=tuple(warnings))


def _decode(text: str) -> object:
    def as_go_reads_it(pairs: list[tuple[str, Any]]) -> Json:
        return {_KEYS.get(key.lower(), key.lower()): value for key, value in pairs if value is not None}

    try:
        items = json.loads(text, object_pairs_hook=as_go_reads_it)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise BadInput(f"invalid JSON at {place}: {_likely_cause(text) or error.msg}") from None
    except (RecursionError, ValueError):
        raise BadInput("it is nested too deeply, or holds an enormous number") from None
    return [] if items is None else items


def _likely_cause(text: str) -> str | None:
    if not text.strip():
        return "it is empty; write [] for no triggers"
    if re.search(r"\{\s*'", text):
        return "JSON needs double quotes around keys and strings, not single ones"
    if stray := stray_character(text):
        return stray
    if re.search(r'name\s*==?\s*"', text):
        return r"escape the quotes inside fieldPath, as in [?(@.name==\"web\")]"
    return None


def _rule(place: str, trigger: ObjectFieldTrigger, pod_spec: str, warnings: list[str]) -> Rule:
    source, path = trigger.source, trigger.field_path
    if not path.startswith(f"{pod_spec}."):
        problem = f"{place} has the fieldPath {quoted(path)}, but this kind keeps its containers under {pod_spec}"
        return Rule(place, kind=None, paused=trigger.paused, problem=problem)
    name = source.name
    if source.kind == "ImageStreamTag" and name and not name.partition(":")[2]:
        warnings.append(f"{place}: {quoted(name)} has no tag, so it follows latest; OpenShift would never resolve it")
        name = f"{name.removesuffix(':')}:latest"
    found = _PATH.fullmatch(path.removeprefix(f"{pod_spec}."))
    selector = _selector(place, cast(Group, found[1]), found[2], warnings) if found else None
    tail = "image.reference" if selector and selector.group == "volumes" else "image"
    fault = None
    if not (found and selector and found[3] == tail):
        fault = f'{place} has the fieldPath {quoted(path)}; write {pod_spec}.containers[?(@.name=="NAME")].image'
    return Rule(place, selector, source.kind, name, source.namespace, paused=trigger.paused, problem=fault)


def _selector(place: str, group: Group, text: str, warnings: list[str]) -> Selector | None:
    if index := re.fullmatch(r"\s*([0-9]{1,6})\s*", text):
        selector, exact = Selector(group, index=int(index[1])), index[1]
    elif name := _NAME_FILTER.fullmatch(text):
        selector, exact = Selector(group, name=name[2]), f'?(@.name=="{name[2]}")'
    else:
        return None
    if text != exact:
        warnings.append(f"{place}: {quoted(text)} is read as {quoted(exact)}; OpenShift would not find the container")
    return selector
