"""How `after` names a workload, and how a reason names it back."""

import re

from tagwake.errors import BadInput, quoted
from tagwake.model.kinds import BUILT_IN, parse_resource
from tagwake.model.rollout import Upstream

_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"
# For the schema: the plain spellings.
_KIND = "|".join([*BUILT_IN, *(alias for aliases in BUILT_IN.values() for alias in aliases)]).replace(".", r"\.")
PLAIN_UPSTREAM = rf"({_LABEL}:)?({_LABEL}|({_LABEL}/)?({_KIND}|{_LABEL}\.{_NAME})/{_NAME})"
_UPSTREAM = re.compile(rf"(?:({_LABEL}) ?: ?)?(?:({_LABEL})|(?:({_LABEL})/)?({_NAME})/({_NAME}))")


def parse_upstream(text: str) -> Upstream:
    forms = "write NAMESPACE, NAMESPACE/KIND/NAME or KIND/NAME, with CLUSTER: before it for another cluster"
    if not (found := _UPSTREAM.fullmatch(text.strip().lower())):
        raise BadInput(f"{quoted(text)} does not name a workload; {forms}")
    peer, alone, namespace, kind, name = found.groups("")
    resource = parse_resource(kind).name if kind else ""
    if resource and resource not in BUILT_IN and "." not in resource:
        raise BadInput(f"{quoted(kind)} in {quoted(text)} is not a kind, such as deploy; {forms}")
    return Upstream(peer, alone or namespace, resource, name)


def upstream_text(key: str) -> str:
    peer, colon, rest = key.rpartition(":")
    resource, _, place = rest.partition("/")
    namespace, _, name = place.rpartition("/")
    return peer + colon + "/".join(filter(None, (namespace, BUILT_IN.get(resource, (resource,))[0], name)))
