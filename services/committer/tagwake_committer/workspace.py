"""The configured repositories, their default branches and the cluster's appliers: all that places a workload."""

import asyncio
import contextlib
import shutil
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path
from typing import Self

import structlog
from pydantic import BaseModel

from tagwake.errors import TagwakeError, Unavailable
from tagwake.kube.client import Cluster
from tagwake.model.base import ApiModel
from tagwake.model.entry import Entry
from tagwake.runtime.backoff import retrying, wait_backoff
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together
from tagwake_committer.appliers.store import Appliers, NotListedYet
from tagwake_committer.branch import Branch
from tagwake_committer.config import Repositories, Repository
from tagwake_committer.git.remote import Remote
from tagwake_committer.places import Source
from tagwake_committer.placing import Place, place_of, sources_on
from tagwake_committer.programs import scratch_folder
from tagwake_committer.renderer import Capabilities

_LONGEST_RETRY_SECONDS = 15

log = structlog.get_logger()


class _Version(ApiModel):
    git_version: str


class _Served(ApiModel):
    group_version: str


class _Group(BaseModel):
    versions: list[_Served]


class _Groups(BaseModel):
    groups: list[_Group]


class Workspace:
    """While `run` runs, it calls `changed` whenever `place` may have another answer."""

    def __init__(
        self, cluster: Cluster, repositories: Repositories, scratch: Path, capabilities: Capabilities, clock: Clock
    ) -> None:
        self._repositories, self._scratch, self._capabilities, self._clock = repositories, scratch, capabilities, clock
        self.changed: Callable[[], None] = lambda: None
        self.appliers = Appliers(cluster, clock, lambda: self.changed())
        self._remotes = {name: Remote(each, scratch, clock) for name, each in repositories.items()}
        self._wanted = {name: asyncio.Event() for name in repositories}
        self._default_branches: dict[str, str] = {}
        self.failures: dict[str, str] = {}  # why a repository's default branch is not known
        self._branches: list[Branch] = []

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, cluster: Cluster, repositories: Repositories, clock: Clock) -> AsyncIterator[Self]:
        version = _Version.model_validate_json(await cluster.call("GET", "/version")).git_version
        groups = _Groups.model_validate_json(await cluster.call("GET", "/apis")).groups
        served = tuple(each.group_version for group in groups for each in group.versions)
        with scratch_folder() as scratch:
            self = cls(cluster, repositories, scratch, Capabilities(version, served), clock)
            try:
                yield self
            finally:
                for branch in self._branches:
                    branch.close()
                await asyncio.gather(*(each.aclose() for each in self._remotes.values()))

    async def run(self) -> None:
        await together(self.appliers.run(), *map(self._find_default_branch, self._remotes))

    def place(self, entry: Entry) -> Place:
        """Raises BadInput if it has none, Unavailable if its repository gives no answer, and NotListedYet."""
        return place_of(entry, self._repositories, self.appliers.find, self._default_branch)

    def branch(self, repository: str, name: str) -> Branch:
        remote = self._remotes[repository]
        self._branches.append(Branch(remote, name, self._remotes, self._scratch, self._capabilities, self._clock))
        return self._branches[-1]

    def sources_on(self, branch: Branch) -> set[Source]:
        repository = branch.remote.repository
        return sources_on(repository, branch.name, self._default_branches[repository.name], self.appliers.known())

    def _default_branch(self, repository: Repository) -> str:
        self._wanted[repository.name].set()
        if (found := self._default_branches.get(repository.name)) is None:
            raise Unavailable(self.failures[repository.name]) if repository.name in self.failures else NotListedYet
        return found

    async def _find_default_branch(self, name: str) -> None:
        await self._wanted[name].wait()
        clone, wait = self._remotes[name].clone(), wait_backoff(0.5, _LONGEST_RETRY_SECONDS)
        ask = retrying(self._clock.sleep, TagwakeError, wait, partial(self._failed, name))
        self._default_branches[name] = await ask(clone.default_branch)
        shutil.rmtree(clone.folder)
        self.failures.pop(name, None)
        self.changed()

    def _failed(self, name: str, error: TagwakeError, attempt: int) -> None:
        if self.failures.get(name) != str(error):
            log.warning("cannot read from Git", repository=name, cause=str(error))
            self.failures[name] = str(error)
            self.changed()
