"""The kinds of workload, and where each keeps its pod spec."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value

USUAL_POD_SPEC = "spec.template.spec"
_POD_SPECS = {"cronjobs.batch": "spec.jobTemplate.spec.template.spec", "pods": "spec", "podtemplates": "template.spec"}
BUILT_IN = {
    "deployments.apps": ("deploy", "deployment", "deployments"),
    "statefulsets.apps": ("sts", "statefulset", "statefulsets"),
    "daemonsets.apps": ("ds", "daemonset", "daemonsets"),
    "replicasets.apps": ("rs", "replicaset", "replicasets"),
    "cronjobs.batch": ("cj", "cronjob", "cronjobs"),
    "jobs.batch": ("job", "jobs"),
    "pods": ("po", "pod"),
    "podtemplates": ("podtemplate",),
    "replicationcontrollers": ("rc", "replicationcontroller"),
    "services.serving.knative.dev": ("ksvc",),
    "rollouts.argoproj.io": ("ro", "rollout", "rollouts"),
}
_ALIASES = {alias: name for name, aliases in BUILT_IN.items() for alias in aliases}


class Resource(Value):
    """A kind as `--resource` names it."""

    name: str
    pod_spec: str = USUAL_POD_SPEC


class Kind(Value):
    """A kind as the API server serves it."""

    resource: str
    api_version: str
    name: str
    pod_spec: str = USUAL_POD_SPEC

    def key(self, namespace: str, name: str) -> str:
        return f"{self.resource}/{namespace}/{name}" if namespace else f"{self.resource}/{name}"

    def path(self, namespace: str = "", name: str = "") -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        item = f"/{quote(name, safe='')}" if name else ""
        return f"{root}/{self.api_version}{scope}/{self.resource.partition('.')[0]}{item}"

    def short(self, name: str) -> str:
        """Return a workload's name as it is typed after kubectl: `deploy/web`."""
        return f"{BUILT_IN.get(self.resource, (self.resource,))[0]}/{name}"


class WorkloadKey(NamedTuple):
    """The parts of a workload's key, such as `deployments.apps/shop/web`. `eu:` before it names another cluster."""

    peer: str = ""
    namespace: str = ""
    resource: str = ""
    name: str = ""

    @classmethod
    def parse(cls, text: str) -> "WorkloadKey":
        first, _, place = text.partition("/")
        (peer, _, resource), (namespace, _, name) = first.rpartition(":"), place.rpartition("/")
        return cls(peer, namespace, resource, name)

    @property
    def local(self) -> str:
        """The key as its own cluster has it."""
        return "/".join(filter(None, (self.resource, self.namespace, self.name)))

    @property
    def as_typed(self) -> str:
        """The name that `after` would give it: `eu:shop/deploy/web`."""
        kind = BUILT_IN.get(self.resource, (self.resource,))[0]
        return self._with_peer("/".join(filter(None, (self.namespace, kind, self.name))))

    def __str__(self) -> str:
        return self._with_peer(self.local)

    def _with_peer(self, text: str) -> str:
        return f"{self.peer}:{text}" if self.peer else text


def parse_resource(text: str) -> Resource:
    found = re.fullmatch(r"([a-z0-9.-]+)(?:=\.?(\w+(?:\.\w+)*))?", text.strip(), re.ASCII | re.IGNORECASE)
    if not found:
        raise BadInput(f"{quoted(text)} is not PLURAL.GROUP or PLURAL.GROUP=PATH, such as rollouts.argoproj.io")
    name = _ALIASES.get(found[1].lower(), found[1].lower())
    return Resource(name, found[2] or _POD_SPECS.get(name, USUAL_POD_SPEC))


def watched(extra: Iterable[Resource] = ()) -> tuple[Resource, ...]:
    usual = map(parse_resource, ("deployments", "statefulsets", "daemonsets", "cronjobs"))
    return tuple({resource.name: resource for resource in (*usual, *extra)}.values())


def kind_of(api_version: str, name: str, resources: Iterable[Resource] = ()) -> Kind:
    """Return the kind of an object from a file. Its plural is formed as kubectl forms it offline."""
    singular = name.lower()
    plural = f"{singular}es" if singular.endswith("s") else re.sub(r"(?<![aeiou])y$", "ie", singular) + "s"
    group = api_version.rpartition("/")[0]
    resource = f"{plural}.{group}" if group else plural
    pod_specs = _POD_SPECS | {each.name: each.pod_spec for each in resources}
    return Kind(resource, api_version, name, pod_specs.get(resource, USUAL_POD_SPEC))
