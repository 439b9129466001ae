"""Which registries may be asked, and how."""

from pathlib import Path

from pydantic import BaseModel

from tagwake.registry.clouds.hosts import CloudName
from tagwake.registry.mirrors import Mapping


class RegistrySettings(BaseModel, frozen=True):
    """The flags for registries. Hosts are patterns, in which `*` is a wildcard."""

    allowed: tuple[str, ...] = ("*",)
    insecure: tuple[str, ...] = ()
    ca: Path | None = None
    docker_config: Path | None = None
    pull_secrets: bool = False
    clouds: tuple[CloudName, ...] = ()
    mirrors: tuple[Mapping, ...] = ()
    signature_repositories: tuple[Mapping, ...] = ()
