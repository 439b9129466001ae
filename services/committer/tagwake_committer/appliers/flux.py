"""Reads Flux's Kustomizations and HelmReleases, and the sources that they name."""

import hashlib
import json

from pydantic import Field

from tagwake.errors import BadInput
from tagwake.model.base import ApiModel, replace
from tagwake.model.git import check_path, flux_applier
from tagwake.model.status import Status
from tagwake.model.workload import Json
from tagwake_committer.appliers import Applier, Lookup, Origin, Resource, Sync, Wake, read
from tagwake_committer.config import same_repository
from tagwake_committer.places import ChartRef, HelmOptions, ObjectId, Source
from tagwake_committer.places.inputs import FETCHED

_LONGEST_RELEASE = 53
_OVERLAY = ("namePrefix", "nameSuffix", "patches", "images", "components")


class _Reference(ApiModel):
    kind: str = ""
    name: str = ""
    namespace: str = ""

    def key(self, beside: Resource) -> str:
        return f"{self.namespace or beside.metadata.namespace}/{self.name}"


class _Spec(ApiModel):
    target_namespace: str = ""
    suspend: bool = False
    kube_config: Json | None = None


class _KustomizationSpec(_Spec):
    source_ref: _Reference
    path: str = "."


class _ChartSpec(ApiModel):
    chart: str
    version: str = ""
    source_ref: _Reference
    values_files: list[str] = Field(default_factory=list)


class _Chart(ApiModel):
    spec: _ChartSpec


class _ReleaseSpec(_Spec):
    chart: _Chart | None = None
    chart_ref: _Reference | None = None
    release_name: str = ""


class _Ref(ApiModel):
    branch: str = "master"
    name: str = ""
    tag: str = ""
    semver: str = ""
    commit: str = ""


class _SourceSpec(ApiModel):
    url: str
    ref: _Ref = Field(default_factory=_Ref)

    @property
    def revision(self) -> str:
        """What it follows. A range of versions is no branch, and no name of one."""
        ref = self.ref
        tag = f"refs/tags/{ref.semver or ref.tag}" if ref.semver or ref.tag else ""
        return ref.commit or ref.name.removeprefix("refs/heads/") or tag or ref.branch


class _Entry(ApiModel):
    id: str


class _Inventory(ApiModel):
    entries: list[_Entry] = Field(default_factory=list)


class _Artifact(ApiModel):
    revision: str = ""


class _Status(Status):
    inventory: _Inventory = Field(default_factory=_Inventory)
    artifact: _Artifact = Field(default_factory=_Artifact)
    last_applied_revision: str = ""
    last_attempted_revision: str = ""
    last_attempted_generation: int = 0

    @property
    def is_reconciling(self) -> bool:
        return self.condition("Reconciling").status == "True"


def read_kustomization(found: Resource, lookup: Lookup) -> tuple[Applier, frozenset[ObjectId]]:
    """Return a Kustomization, and the objects that it applies to this cluster."""
    name = f"Kustomization {found.key}"
    spec, status = read(_KustomizationSpec, found.spec, name), read(_Status, found.status, name)
    if spec.source_ref.kind != "GitRepository":
        raise BadInput(f"{name} takes its files from no GitRepository")
    repository = lookup("GitRepository", spec.source_ref.key(found))
    git = read(_SourceSpec, repository.spec, f"GitRepository {repository.key}")
    overlay = {key: found.spec[key] for key in _OVERLAY if found.spec.get(key)}
    overlay |= {"namespace": spec.target_namespace} if spec.target_namespace else {}
    source = Source(check_path(spec.path or "."), "default", overlay=json.dumps(overlay), is_flux=True)
    sync = Sync(
        _commit(read(_Status, repository.status, name).artifact.revision),
        _commit(status.last_attempted_revision) if status.is_reconciling and not spec.suspend else None,
        _commit(status.last_applied_revision),
        "is suspended" if spec.suspend else "",
    )
    parts = (each.id.split("_") for each in status.inventory.entries if spec.kube_config is None)
    listed = frozenset(ObjectId(each[2], each[3], each[0], each[1]) for each in parts if len(each) == 4)
    return Applier(name, (Origin(git.url, git.revision, source),), Wake("GitRepository", repository.key), sync), listed


def read_helm_release(found: Resource, namespace: str, lookup: Lookup) -> Applier:
    """Return the HelmRelease of a workload in `namespace`. Its values are in Git where the HelmRelease itself is."""
    name, meta = f"HelmRelease {found.key}", found.metadata
    spec, status = read(_ReleaseSpec, found.spec, name), read(_Status, found.status, name)
    if spec.kube_config is not None or (spec.target_namespace or meta.namespace) != namespace:
        raise BadInput(f"{name} installs nothing in this namespace")
    id = ObjectId("helm.toolkit.fluxcd.io", "HelmRelease", meta.namespace, meta.name)
    kind, _, key = (flux_applier(meta.labels or {}) or "").partition("/")
    holder, listed = read_kustomization(lookup(kind, key), lookup) if kind == "Kustomization" else (None, frozenset())
    if holder is None or id not in listed:
        raise BadInput(f"no Kustomization applies {name}, so its values have no place in Git")
    (origin,) = holder.origins
    chart = _chart(found, spec, status, origin, lookup)
    folder = "." if isinstance(chart, str) or chart.is_in_git else FETCHED
    files = tuple(check_path(f"{folder}/{each}") for each in (spec.chart.spec.values_files if spec.chart else ()))
    helm = HelmOptions(_release_name(spec, meta.name), namespace, chart, files, may_lack_files=True, helm_release=id)
    sync = holder.sync
    if spec.suspend:
        sync = Sync(sync.seen, obstacle="is suspended")
    elif status.is_reconciling and status.last_attempted_generation < meta.generation:
        sync = Sync(sync.seen, busy_with=frozenset())
    elif status.observed_generation != meta.generation or status.condition("Ready").status != "True":
        sync = replace(sync, applied=frozenset())
    return Applier(name, (replace(origin, source=replace(origin.source, helm=helm)),), holder.wake, sync)


def _chart(found: Resource, spec: _ReleaseSpec, status: _Status, home: Origin, lookup: Lookup) -> ChartRef | str:
    reference = spec.chart.spec.source_ref if spec.chart else spec.chart_ref
    if reference is None or reference.kind not in ("HelmRepository", "GitRepository", "OCIRepository"):
        raise BadInput(f"HelmRelease {found.key} takes its chart from a kind of source that tagwake does not read")
    holder = lookup(reference.kind, reference.key(found))
    source, version = read(_SourceSpec, holder.spec, holder.key), status.last_attempted_revision
    if spec.chart is None:
        url, _, name = source.url.rpartition("/")
        return ChartRef(url, name, source.ref.tag or version.partition("+")[0])
    if reference.kind == "HelmRepository":
        return ChartRef(source.url, spec.chart.spec.chart, version or spec.chart.spec.version)
    path = check_path(spec.chart.spec.chart)
    is_beside = same_repository(source.url, home.url) and source.revision == home.revision
    return path if is_beside else ChartRef(source.url, path, source.revision, is_in_git=True)


def _release_name(spec: _ReleaseSpec, own: str) -> str:
    """Return the name that Flux gives Helm. It shortens a long one with a hash."""
    name = spec.release_name or (f"{spec.target_namespace}-{own}" if spec.target_namespace else own)
    return name if len(name) <= _LONGEST_RELEASE else f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def _commit(revision: str) -> frozenset[str]:
    """Read `main@sha1:COMMIT`."""
    return frozenset(filter(None, [revision.rpartition(":")[2]]))
