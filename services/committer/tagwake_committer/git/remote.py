"""One configured repository, with the clients that its branches share."""

from pathlib import Path

from tagwake.runtime.clock import Clock
from tagwake_committer.config import Repository
from tagwake_committer.git.clone import Clone
from tagwake_committer.git.forges import FORGES
from tagwake_committer.git.http import ForgeApi
from tagwake_committer.git.logins import Login


class Remote:
    """It contacts nobody until it is used."""

    def __init__(self, repository: Repository, scratch: Path, clock: Clock) -> None:
        self.repository, self._scratch = repository, scratch
        self._api = ForgeApi(repository)
        self._login = Login(repository, self._api, clock)
        self.forge = FORGES[repository.forge](repository, self._api, self._login) if repository.forge else None

    def clone(self) -> Clone:
        return Clone(self.repository, self._login, self._scratch)

    async def aclose(self) -> None:
        await self._api.aclose()
