"""What the indexer watches, polls and accepts."""

from pydantic import BaseModel, SecretStr

from tagwake.model.kinds import Resource, watched
from tagwake.model.site import Site
from tagwake.registry.settings import RegistrySettings


class HookSettings(BaseModel, frozen=True):
    token: SecretStr | None = None
    secrets: dict[str, SecretStr] = {}
    hosts: dict[str, str] = {}
    gar_account: str | None = None
    gar_audience: str | None = None


class IndexerSettings(BaseModel, frozen=True):
    namespaces: tuple[str, ...] = ()
    resources: tuple[Resource, ...] = watched()
    stream_map: tuple[str, ...] = ()
    poll_interval: float = 60
    registries: RegistrySettings = RegistrySettings()
    hooks: HookSettings = HookSettings()

    @property
    def site(self) -> Site:
        return Site(self.stream_map, self.registries.allowed if self.poll_interval else ())
