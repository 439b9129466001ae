"""Argo CD and Flux: where they take a workload from, how far they have come with a commit, and how to wake them."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import ValidationError

from tagwake.errors import BadInput, causes
from tagwake.model.base import ApiModel, Value
from tagwake.model.workload import Json, Object
from tagwake_committer.places import Source

M = TypeVar("M", bound=ApiModel)


class Resource(Object):
    """An object of Argo CD or Flux. Its parts are read when they are needed, so an odd one spoils no list."""

    spec: Any = None
    status: Any = None

    @property
    def key(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"


def read(model: type[M], part: Json | None, whose: str) -> M:
    try:
        return model.model_validate(part or {})
    except ValidationError as error:
        raise BadInput(f"{whose} cannot be read: {causes(error)}") from None


class Origin(Value):
    """One source, and the revision of the repository that holds it."""

    url: str
    revision: str  # a branch, a tag or a commit. Empty for the default branch
    source: Source


class Wake(Value):
    """The object to annotate, so that the applier looks at Git now."""

    kind: str
    key: str


class Sync(Value):
    """Which commits an applier has come to."""

    seen: frozenset[str] = frozenset()
    busy_with: frozenset[str] | None = None  # those of a sync that has not ended
    applied: frozenset[str] = frozenset()  # the cluster is as these say
    obstacle: str = ""  # completes "it ...", where it will not apply a commit by itself


class Applier(Value):
    """An Application, a Kustomization or a HelmRelease."""

    name: str  # such as Application argocd/shop
    origins: tuple[Origin, ...]
    wake: Wake
    sync: Sync
    problem: str | None = None  # why one of its sources is not among the origins


Lookup = Callable[[str, str], Resource]  # by kind and NAMESPACE/NAME. It raises BadInput if there is none
