"""Writing to Git: what the rollout rules ask for, and what the committer reports of a workload."""

import posixpath
import re
from collections.abc import Mapping
from enum import StrEnum

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value

REPOSITORY_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")
_BRANCH = re.compile(r"(?!.*(?:\.\.|//|/\.|\.lock(?:/|$)|[./]$))\w[\w./+-]{0,199}")


def check_branch(text: str) -> str:
    if not _BRANCH.fullmatch(name := text.removeprefix("refs/heads/")):
        raise BadInput(f"{quoted(text)} is not a branch's name")
    return name


def check_path(text: str) -> str:
    """Return a path from a repository's root in its shortest form. The root itself is "."."""
    path = posixpath.normpath(text.lstrip("/"))
    if path.partition("/")[0] == ".." or "\\" in path or not path.isprintable():
        raise BadInput(f"{quoted(text)} is not a path within the repository, such as apps/shop")
    return path


class WriteTo(StrEnum):
    """Where a workload's releases are written."""

    CLUSTER = "cluster"
    GIT = "git"
    PULL_REQUEST = "pull-request"


class GitHint(Value):
    """The key `git` of the rollout rules. What it leaves empty is found from Argo CD or Flux."""

    repository: str = ""
    branch: str = ""
    path: str = ""
    file: str = ""
    key: str = ""
    release: str = ""


class LineChange(Value):
    """One run of lines that a commit changes."""

    file: str
    line: int
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()


class Stage(StrEnum):
    """How far the committer has come with a workload's proposals."""

    WAITING = "waiting"  # for the rest of its group, or for the repository's first answer
    FAILING = "failing"  # the repository or its forge gives no answer, or refuses
    NO_EDIT = "no-edit"  # no edit does what is wanted, and nothing else
    IN_REVIEW = "in-review"
    COMMITTED = "committed"
    STUCK = "stuck"  # the applier has seen the commit, and is still busy with an earlier one
    NO_EFFECT = "no-effect"  # the applier has applied the commit, and the image has not changed
    DECLINED = "declined"  # a person has closed its pull request, or taken its image out of Git again


class Progress(Value):
    """What has become of one container's proposal."""

    proposal: str  # its id
    stage: Stage
    detail: str = ""


class GitReport(Value):
    """The fact: a workload as the committer finds it in Git. Maps are by the container's label."""

    repository: str = ""
    branch: str = ""
    path: str = ""
    problem: str | None = None  # why it has no place in Git that may be written
    failure: str | None = None  # why its branch cannot be read now
    images: Mapping[str, str] = {}  # as the branch has them
    serving: Mapping[str, str] = {}  # for a bare tag: the digest that its pods run, or "" if there is not just one
    progress: Mapping[str, Progress] = {}
    landed: tuple[str, ...] = ()  # the ids of its proposals that have been in Git
    pull_request: str | None = None  # the URL of its open one
    changes: tuple[LineChange, ...] = ()  # of the commit that its next release needs
    no_edit: str | None = None  # why that release has none

    @property
    def place(self) -> str:
        return f"{self.repository}, branch {self.branch}" if self.branch else self.repository


def flux_applier(labels: Mapping[str, str]) -> str | None:
    """Return KIND/NAMESPACE/NAME of the object that Flux's labels name."""
    for kind, controller in (("HelmRelease", "helm"), ("Kustomization", "kustomize")):
        if name := labels.get(f"{controller}.toolkit.fluxcd.io/name"):
            return f"{kind}/{labels.get(f'{controller}.toolkit.fluxcd.io/namespace', '')}/{name}"
    return None
