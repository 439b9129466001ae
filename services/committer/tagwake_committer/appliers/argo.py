"""Reads an Argo CD Application."""

import json
import posixpath
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from tagwake.errors import BadInput
from tagwake.model.base import ApiModel
from tagwake.model.git import check_path
from tagwake.model.reference import split_tag
from tagwake.model.workload import Json
from tagwake_committer.appliers import Applier, Origin, Resource, Sync, Wake, read
from tagwake_committer.config import same_repository
from tagwake_committer.places import ChartRef, HelmOptions, ObjectId, Source
from tagwake_committer.places.inputs import FETCHED

KIND = "Application"
_THIS_CLUSTER = ("https://kubernetes.default.svc", "in-cluster")


class _Parameter(ApiModel):
    name: str
    value: str = ""
    force_string: bool = False


class _Helm(ApiModel):
    release_name: str = ""
    namespace: str = ""
    value_files: list[str] = Field(default_factory=list)
    ignore_missing_value_files: bool = False
    values: str = ""
    values_object: Json | None = None
    parameters: list[_Parameter] = Field(default_factory=list)


class _Directory(ApiModel):
    recurse: bool = False
    include: str = ""
    exclude: str = ""


class _Source(ApiModel):
    url: str = Field(alias="repoURL")
    target_revision: str = ""
    path: str = ""
    chart: str = ""
    ref: str = ""
    helm: _Helm = Field(default_factory=_Helm)
    kustomize: Json = Field(default_factory=dict)
    directory: _Directory = Field(default_factory=_Directory)
    plugin: Json | None = None

    @property
    def revision(self) -> str:
        return "" if self.target_revision == "HEAD" else self.target_revision.removeprefix("refs/heads/")

    def is_beside(self, other: "_Source") -> bool:
        return same_repository(self.url, other.url) and self.revision == other.revision


class _Destination(ApiModel):
    server: str = ""
    name: str = ""
    namespace: str = ""


class _Spec(ApiModel):
    source: _Source | None = None
    sources: list[_Source] = Field(default_factory=list)
    destination: _Destination
    sync_policy: Json = Field(default_factory=dict)


class _Revisions(ApiModel):
    revision: str = ""
    revisions: list[str] = Field(default_factory=list)
    status: str = ""

    @property
    def all(self) -> frozenset[str]:
        return frozenset(filter(None, (self.revision, *self.revisions)))


class _Asked(ApiModel):
    sync: _Revisions = Field(default_factory=_Revisions)


class _Operation(ApiModel):
    phase: str = ""
    operation: _Asked = Field(default_factory=_Asked)
    sync_result: _Revisions = Field(default_factory=_Revisions)


class _Listed(ApiModel):
    group: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    status: str = ""
    requires_pruning: bool = False

    @property
    def is_from_git(self) -> bool:
        """Argo CD also lists whatever carries its tracking id: to be pruned, or with no status."""
        return bool(self.status) and not self.requires_pruning


class _Status(ApiModel):
    sync: _Revisions = Field(default_factory=_Revisions)
    operation_state: _Operation = Field(default_factory=_Operation)
    resources: list[_Listed] = Field(default_factory=list)


def is_called(application: Resource, name: str) -> bool:
    """Whether a tracking id names this Application. One outside Argo CD's own namespace is NAMESPACE_NAME there."""
    return name in (application.metadata.name, application.key.replace("/", "_"))


def read_application(application: Resource) -> tuple[Applier, frozenset[ObjectId]]:
    """Return an Application, and the objects that it applies to this cluster."""
    name = f"{KIND} {application.key}"
    spec, status = read(_Spec, application.spec, name), read(_Status, application.status, name)
    sources, origins, problem = spec.sources or [*filter(None, [spec.source])], [], None
    for each in (each for each in sources if each.path or each.chart):
        try:
            origins.append(_origin(each, sources, application.metadata.name, spec.destination.namespace or "default"))
        except BadInput as error:
            problem = f"{name} {error}"
    is_here = (spec.destination.server or spec.destination.name).rstrip("/") in _THIS_CLUSTER
    own = (each for each in status.resources if is_here and each.is_from_git)
    listed = frozenset(ObjectId(each.group, each.kind, each.namespace, each.name) for each in own)
    return Applier(name, tuple(origins), Wake(KIND, application.key), _sync(spec, status), problem), listed


def _sync(spec: _Spec, status: _Status) -> Sync:
    operation, automated = status.operation_state, spec.sync_policy.get("automated")
    revisions = operation.sync_result.all or operation.operation.sync.all
    obstacle = ""
    if not isinstance(automated, dict) or automated.get("enabled") is False:
        obstacle = "has no automatic sync, so someone must sync it"
    elif operation.phase in ("Failed", "Error") and revisions == status.sync.all:
        obstacle = "has failed to sync"
    return Sync(
        status.sync.all,
        revisions if operation.phase in ("Running", "Terminating") else None,
        status.sync.all if status.sync.status == "Synced" else frozenset(),
        obstacle,
    )


def _origin(own: _Source, sources: list[_Source], application: str, namespace: str) -> Origin:
    """Return a source in the repository where its image can be written. For a chart, that is where its values are."""
    if own.plugin is not None:
        raise BadInput("is rendered by a plugin, and tagwake runs none")
    by_ref, helm = {f"${each.ref}": each for each in sources if each.ref}, own.helm
    referred = [by_ref[first] for each in helm.value_files if (first := each.partition("/")[0]) in by_ref]
    is_packed = bool(own.chart) or own.url.startswith("oci://")
    if is_packed and not referred:
        raise BadInput("has no values file in Git; give it one, by a second source with a ref")
    home = referred[-1] if referred else own
    if not all(map(home.is_beside, referred)):
        raise BadInput("has values files in several repositories or revisions")
    path = check_path(own.path or ".")
    chart: ChartRef | str = path if referred else ""
    if is_packed:
        url, _, name = f"{own.url.rstrip('/')}/{own.chart}".rstrip("/").rpartition("/")
        chart = ChartRef(url if "://" in url else f"oci://{url}", name, own.target_revision)
    elif not home.is_beside(own):
        chart = ChartRef(own.url, path, own.target_revision or "HEAD", is_in_git=True)
    files = tuple(_value_files(helm.value_files, by_ref, FETCHED if isinstance(chart, ChartRef) else path))
    options = HelmOptions(
        release=helm.release_name or application,
        namespace=helm.namespace,
        chart=chart,
        value_files=files,
        may_lack_files=helm.ignore_missing_value_files,
        values=json.dumps(helm.values_object) if helm.values_object else helm.values,
        parameters=tuple(
            ("--set-string" if each.force_string else "--set", each.name + "=" + each.value.replace(",", r"\,"))
            for each in helm.parameters
        ),
    )
    if isinstance(chart, ChartRef):
        path = posixpath.dirname([each for each in files if not each.startswith(FETCHED)][-1]) or "."
    directory, overlay = own.directory, json.dumps(_overlay(own.kustomize))
    source = Source(path, namespace, directory.recurse, directory.include, directory.exclude, overlay, helm=options)
    return Origin(home.url, home.revision, source)


def _value_files(listed: list[str], by_ref: dict[str, _Source], chart: str) -> Iterator[str]:
    for each in listed:
        first, _, rest = each.partition("/")
        if "://" in each:
            raise BadInput("has a values file at an address, and tagwake reads only those in Git")
        yield check_path(rest if first in by_ref else posixpath.join(chart, each))


def _overlay(options: Json) -> dict[str, Any]:
    """Return what Argo CD sets in a kustomization before it builds."""
    fields = {
        key: options[key]
        for key in ("namespace", "namePrefix", "nameSuffix", "patches", "components")
        if options.get(key)
    }
    if images := [_image_entry(str(each)) for each in options.get("images") or ()]:
        fields["images"] = images
    return fields


def _image_entry(text: str) -> dict[str, str]:
    """Read `[NAME=]IMAGE`, as `kustomize edit set image` takes it."""
    name, _, image = text.rpartition("=")
    (repository, tag), digest = split_tag(image.partition("@")[0]), image.partition("@")[2]
    fields = {"name": name or repository, "newName": name and repository, "newTag": tag, "digest": digest}
    return {key: value for key, value in fields.items() if value}
