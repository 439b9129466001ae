"""What the indexer watches, polls and accepts. The command's flags hold the defaults."""

from collections.abc import Mapping

from pydantic import SecretStr

from tagwake.model.base import Value, field
from tagwake.model.checks import Checks
from tagwake.model.config import IndexerConfig
from tagwake.model.kinds import Resource
from tagwake.prometheus import PrometheusSettings
from tagwake.registry.settings import RegistrySettings
from tagwake.rules.signing.keys import Keys


class HookSettings(Value):
    """The secrets and hosts by which hooks and announcements are accepted."""

    token: SecretStr | None
    read_token: SecretStr | None
    secrets: Mapping[str, SecretStr]  # by vendor: its own, or else the one that all share
    hosts: Mapping[str, str]  # by vendor
    gar_account: str | None
    gar_audience: str | None


class IndexerSettings(Value):
    """An indexer's flags."""

    namespaces: tuple[str, ...]  # none means all
    resources: tuple[Resource, ...]
    stream_map: tuple[str, ...]
    poll_interval: float
    registries: RegistrySettings
    hooks: HookSettings
    require_namespace_rules: bool = True
    cluster: str = ""  # its name on the broker
    peers: tuple[str, ...] = ()
    signing_keys: Keys = field(default_factory=dict)
    nodes_hold_logins: bool = False
    prometheus: PrometheusSettings | None = None
    checks: Checks = field(default_factory=Checks)
    dry_run: bool = False
    status_lease: str = ""  # NAMESPACE/NAME. Without one, as in a dry run, Followers and Approvals are left alone

    @property
    def config(self) -> IndexerConfig:
        if not self.poll_interval:
            return IndexerConfig(self.stream_map)
        own_logins = self.registries.pull_secrets and not self.nodes_hold_logins
        return IndexerConfig(self.stream_map, self.registries.allowed, own_logins)
