"""`tagwake indexer`, `reactor`, `committer` and `run`, which is all three and the notifier in one process."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated, Self

import click
import structlog
from pydantic import ByteSize, Field, PlainValidator, TypeAdapter, ValidationError, field_validator, model_validator

from tagwake.errors import BadInput, quoted
from tagwake.kube.client import Cluster
from tagwake.kube.cluster_id import identify
from tagwake.model.base import replace
from tagwake.model.cluster import ClusterId
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.runtime.service import Service, serve
from tagwake.topics import Log
from tagwake.topics.memory import MemoryLog
from tagwake.topics.owner import Claim
from tagwake.topics.sqlite import DEFAULT_MAX_BYTES
from tagwake_cli.check_flags import CheckFlags
from tagwake_cli.command import command, setting, several
from tagwake_cli.commands.notifier import NotifyFlags
from tagwake_cli.flags import (
    CLUSTER_NAME,
    ConfigFlags,
    KafkaFlags,
    ProcessFlags,
    RegistryFlags,
    SigningFlags,
    host,
    secret,
)
from tagwake_cli.git_flags import GitFlags
from tagwake_cli.process import prepare_process
from tagwake_indexer.http.vendors import VENDORS
from tagwake_indexer.leader.election import Election
from tagwake_indexer.service import Indexer
from tagwake_indexer.settings import HookSettings, IndexerSettings
from tagwake_notifier.service import Notifier
from tagwake_reactor.service import OwnIndexer, Reactor, ReactorSettings

log = structlog.get_logger()


def _hook_host(text: str) -> tuple[str, str]:
    vendor, _, name = text.partition("=")
    if vendor not in VENDORS or not name:
        raise BadInput(f"{quoted(text)} is not VENDOR=HOST; the vendors are {', '.join(VENDORS)}")
    return vendor, host(name)


def _peer(name: str) -> str:
    if not CLUSTER_NAME.fullmatch(name):
        raise BadInput(f"{quoted(name)} is not a cluster's name: up to 63 lower-case letters, digits and '-'")
    return name


def _size(text: str) -> int:
    """Read a size such as 500MiB, or 500Mi as Kubernetes writes it."""
    with suppress(ValidationError):
        if (size := TypeAdapter(ByteSize).validate_python(f"{text}B" if text.endswith("i") else text)) >= 2**20:
            return size
    raise BadInput(f"{quoted(text)} is not a size of 1MiB or more, such as 500MiB or 4Gi")


class ServiceFlags(KafkaFlags, ProcessFlags):
    """What the indexer and the reactor both have."""


class IndexerFlags(CheckFlags, ConfigFlags, RegistryFlags, SigningFlags, ServiceFlags):
    """The flags of `tagwake indexer`."""

    namespace: Annotated[tuple[str, ...], several("-n", help="Watch only these namespaces.")] = ()
    require_namespace_rules: Annotated[
        bool, setting(is_flag=True, help="Hold releases where Namespaces may not be read, or go on without them.")
    ] = True
    nodes_hold_logins: Annotated[
        bool, setting(is_flag=True, help="Give what one pull secret finds to all followers, as nodes can pull it.")
    ] = False
    poll_interval: Annotated[
        float,
        Field(ge=0),
        setting(type=click.FloatRange(0, 86_400), metavar="SECONDS", help="0: never contact a registry."),
    ] = 60
    hook_host: Annotated[
        tuple[Annotated[tuple[str, str], PlainValidator(_hook_host)], ...],
        several(metavar="VENDOR=HOST", help="The registry host that a vendor's hooks are about."),
    ] = ()
    gar_service_account: Annotated[
        str | None, setting(metavar="EMAIL", help="Accept only this account's OIDC tokens at /hooks/gar.")
    ] = None
    gar_audience: Annotated[str | None, setting(metavar="URL", help="The audience of those tokens.")] = None
    peer: Annotated[
        tuple[Annotated[str, PlainValidator(_peer)], ...],
        several(metavar="NAME", help="Another --cluster on this broker, whose workloads `after` may name."),
    ] = ()
    lease_namespace: Annotated[
        str | None, setting(help="Where its Leases live. By default the pod's or context's namespace.")
    ] = None
    status_lease: Annotated[
        str,
        Field(pattern=r"^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$"),
        setting(metavar="NAME", help="The Lease that tells commands that this installation is running."),
    ] = "tagwake-status"
    adopt_from: Annotated[
        str | None, setting(metavar="ID", help="Take over the state of this cluster, which has been rebuilt.")
    ] = None

    @model_validator(mode="after")
    def _gar_flags_go_together(self) -> Self:
        if bool(self.gar_service_account) != bool(self.gar_audience):
            raise BadInput("--gar-service-account and --gar-audience go together")
        return self

    @model_validator(mode="after")
    def _peers_share_a_broker(self) -> Self:
        if self.peer and not self.brokers:
            raise BadInput("--peer needs --brokers, since it reads the other cluster's topic")
        return self

    @property
    def hooks(self) -> HookSettings:
        """The secrets in the environment. Raises if one that may do less has the value of one that may do more."""
        tokens = {name: secret(name) for name in ("TAGWAKE_TOKEN", "TAGWAKE_READ_TOKEN")}
        shared, own = "TAGWAKE_HOOK_SECRET", {vendor: f"TAGWAKE_HOOK_SECRET_{vendor.upper()}" for vendor in VENDORS}
        for name in ("TAGWAKE_READ_TOKEN", shared, *own.values()):
            for other, token in tokens.items():
                if token and name != other and secret(name) == token:
                    raise BadInput(f"{name} has the value of {other}, and so its rights; give {other} a new value")
        return HookSettings(
            token=tokens["TAGWAKE_TOKEN"],
            read_token=tokens["TAGWAKE_READ_TOKEN"],
            secrets={vendor: found for vendor, name in own.items() if (found := secret(name) or secret(shared))},
            hosts=dict(self.hook_host),
            gar_account=self.gar_service_account,
            gar_audience=self.gar_audience,
        )

    def indexer(self, cluster: Cluster, topics: Log, claim: Claim, clock: Clock) -> Indexer:
        home, is_dry_run = self.lease_namespace or cluster.namespace, isinstance(self, RunFlags) and self.dry_run
        settings = IndexerSettings(
            self.namespace,
            self.resources,
            self.stream_map,
            self.poll_interval,
            self.registries,
            self.hooks,
            require_namespace_rules=self.require_namespace_rules,
            cluster=self.cluster,
            peers=self.peer,
            signing_keys=self.signing_keys,
            nodes_hold_logins=self.nodes_hold_logins,
            prometheus=self.prometheus_settings,
            checks=self.known_checks,
            dry_run=is_dry_run,
            status_lease="" if is_dry_run else f"{home}/{self.status_lease}",
        )
        election = Election(cluster, home, f"tagwake-{self.cluster}", clock)
        return Indexer(
            cluster,
            topics,
            settings,
            election if self.brokers else None,
            replace(claim, adopt_from=self.adopt_from),
            clock,
        )


class ReactorFlags(ServiceFlags):
    """The flags of `tagwake reactor`."""

    concurrency: Annotated[
        int, setting(type=click.IntRange(1, 1000), help="Patches under way at once; more while some hang.")
    ] = 16
    max_patches_per_minute: Annotated[
        float, Field(ge=0), setting(type=click.FloatRange(0), metavar="N", help="For each reactor; 0: no limit.")
    ] = 0
    dry_run: Annotated[
        bool, setting(is_flag=True, help="Log each patch instead of sending it, and never join the reactors' group.")
    ] = False

    def reactor(
        self, cluster: Cluster, topics: Log, claim: Claim, clock: Clock, indexer: OwnIndexer | None = None
    ) -> Reactor:
        settings = ReactorSettings(self.concurrency, self.max_patches_per_minute, self.dry_run)
        return Reactor(cluster, topics, settings, claim, clock, indexer)


class CommitterFlags(GitFlags, ServiceFlags):
    """The flags of `tagwake committer`."""

    git_interval: Annotated[
        float,
        setting(type=click.FloatRange(0.1, 3600), metavar="SECONDS", help="How often Git and pull requests are read."),
    ] = 30

    async def committer(
        self,
        stack: AsyncExitStack,
        cluster: Cluster,
        topics: Log,
        claim: Claim,
        clock: Clock,
        indexer: OwnIndexer | None,
    ) -> Service:
        from tagwake_committer.service import Committer, CommitterSettings
        from tagwake_committer.workspace import Workspace

        settings = CommitterSettings(self.repositories, self.git_interval)
        workspace = await stack.enter_async_context(Workspace.open(cluster, settings.repositories, clock))
        return Committer(cluster, topics, workspace, settings, claim, clock, indexer.started if indexer else None)


class RunFlags(NotifyFlags, CommitterFlags, IndexerFlags, ReactorFlags):
    """The flags of `tagwake run`."""

    data_dir: Annotated[
        Path | None, setting(metavar="DIR", help="Keep state here. By default in a folder under XDG_STATE_HOME.")
    ] = None
    max_data_size: Annotated[
        int,
        PlainValidator(_size),
        setting(type=str, metavar="SIZE", show_default="4GiB", help="Past this size, the oldest history gives way."),
    ] = DEFAULT_MAX_BYTES
    in_memory: Annotated[
        bool, setting(is_flag=True, help="Keep nothing on disk, and so forget tags, ages and history at each restart.")
    ] = False

    @field_validator("data_dir", mode="before")
    @classmethod
    def _names_a_folder(cls, given: object) -> object:
        if given == "":
            raise BadInput("it is empty; name a folder")
        return given

    @model_validator(mode="after")
    def _folder_is_the_only_log(self) -> Self:
        if sum(map(bool, (self.data_dir, self.brokers, self.in_memory))) > 1:
            raise BadInput("--data-dir, --brokers and --in-memory each say where the topics are; give only one")
        if self.data_dir and self.dry_run:
            raise BadInput("--dry-run would change what --data-dir keeps; leave out --data-dir (TAGWAKE_DATA_DIR)")
        return self

    def folder(self, cluster: ClusterId, server: str) -> Path | None:
        """Return the folder that keeps the topics, if one does. A dry run must leave no trace for a real one."""
        if self.brokers or self.in_memory or self.dry_run:
            return None
        from tagwake_cli.state_folder import state_folder

        return self.data_dir or state_folder(cluster, server, self.namespace)


@command(IndexerFlags)
async def indexer(flags: IndexerFlags) -> int:
    """Watch workloads and tags, and publish them to Kafka.

    \b
    Examples:
      TAGWAKE_TOKEN=... tagwake indexer --brokers kafka:9092 --listen :8080
    """
    return await _serve(flags, "indexer")


@command(ReactorFlags)
async def reactor(flags: ReactorFlags) -> int:
    """Read the topics from Kafka, and patch workloads.

    \b
    Examples:
      tagwake reactor --brokers kafka:9092 --max-patches-per-minute 600
    """
    return await _serve(flags, "reactor")


@command(CommitterFlags)
async def committer(flags: CommitterFlags) -> int:
    """Read the topics from Kafka, and write releases to Git.

    \b
    Examples:
      TAGWAKE_GIT_TOKEN_OPS=... tagwake committer --brokers kafka:9092 --git-config git.yaml
    """
    if not flags.git_config:
        raise BadInput("--git-config is required, and names the repositories that may be written")
    return await _serve(flags, "committer")


@command(RunFlags)
async def run(flags: RunFlags) -> int:
    """Run the indexer, the reactor, the notifier and the committer in one process. It needs no broker.

    \b
    Examples:
      tagwake run
      tagwake run -n shop --dry-run
      tagwake run --data-dir /var/lib/tagwake
    """
    return await _serve(flags, "run")


@asynccontextmanager
async def wired(flags: ServiceFlags, clock: Clock) -> AsyncIterator[list[Service]]:
    """Yield the services that these flags are for, connected to their cluster and their log."""
    kafka = flags.kafka_for_service
    _ = isinstance(flags, GitFlags) and flags.repositories  # so that a mistake there needs no cluster to show
    outlets = await flags.outlets(clock, is_alone=False) if isinstance(flags, RunFlags) else []
    async with AsyncExitStack() as stack:
        cluster = await stack.enter_async_context(Cluster.connect(flags.kubeconfig, flags.context, clock))
        own = await identify(cluster, clock)
        topics: Log = MemoryLog(clock)
        claim = Claim(own, f"the topics tagwake.{flags.cluster}.*", "--cluster")
        if flags.brokers:
            from tagwake.topics.kafka.log import KafkaLog

            topics = await stack.enter_async_context(KafkaLog.connect(kafka))
        folder = None
        if isinstance(flags, RunFlags) and (folder := flags.folder(own, cluster.route.base)):
            from tagwake.topics.sqlite.log import SqliteLog

            topics = await stack.enter_async_context(SqliteLog.open(folder, clock, flags.max_data_size))
            claim = Claim(own, f"the topics in {folder}", "--data-dir")
            log.info("keeping state", folder=str(folder))
        services: list[Service] = []
        beside: OwnIndexer | None = None
        if isinstance(flags, IndexerFlags):
            services.append(own_indexer := flags.indexer(cluster, topics, claim, clock))
            # A folder's entries know nothing of a freeze that came while no process ran.
            beside = OwnIndexer(own_indexer.renew if folder else own_indexer.accepted, own_indexer.unpolled)
        if isinstance(flags, ReactorFlags):
            services.append(flags.reactor(cluster, topics, claim, clock, beside))
        if isinstance(flags, CommitterFlags) and flags.git_config and not getattr(flags, "dry_run", False):
            services.append(await flags.committer(stack, cluster, topics, claim, clock, beside))
        if outlets and isinstance(flags, RunFlags) and not flags.dry_run:
            notifier = Notifier(topics.outcomes, outlets, clock, is_alone=False)
            services.append(await stack.enter_async_context(notifier.started()))
        yield services


async def _serve(flags: ServiceFlags, name: str) -> int:
    prepare_process(flags, name)
    if not (flags.brokers or isinstance(flags, RunFlags)):
        raise BadInput("--brokers is required; without a broker, use: tagwake run")
    async with wired(flags, SYSTEM_CLOCK) as services:
        await serve(services, (flags.listen.host, flags.listen.port))
    return 0
