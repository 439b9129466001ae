"""Wires services to their cluster, log and listener."""

import asyncio
import gc
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from typing import Any

import structlog

from tagwake.errors import BadInput, quoted
from tagwake.kube.client import Cluster
from tagwake.runtime.logs import configure_logs
from tagwake.runtime.service import Service, serve
from tagwake.topics import Log
from tagwake.topics.memory import MemoryLog
from tagwake_cli.flags import Flags, address, each, host, kafka_settings, registry_settings, resources, secret, site

log = structlog.get_logger()


def launch(work: Coroutine[Any, Any, None], log_level: str) -> None:
    configure_logs(log_level)
    # Entries hold no cycles, and by default the collector would scan them all again and again while they load.
    gc.set_threshold(50_000)
    asyncio.run(work)


async def run_services(flags: Flags, *, index: bool, react: bool) -> None:
    listen = address(flags["listen"])
    async with wired(flags, index=index, react=react) as services:
        await serve(services, listen)


@asynccontextmanager
async def wired(flags: Flags, *, index: bool, react: bool) -> AsyncIterator[list[Service]]:
    kafka = kafka_settings(flags)
    async with AsyncExitStack() as stack:
        cluster = await stack.enter_async_context(Cluster.connect(flags["kubeconfig"], flags["context"]))
        topics: Log = MemoryLog()
        if kafka.brokers:
            from tagwake.topics.kafka.log import KafkaLog

            topics = await stack.enter_async_context(KafkaLog.connect(kafka))
        yield [make(cluster, topics, flags) for make, wanted in ((_indexer, index), (_reactor, react)) if wanted]


async def run_admission(flags: Flags) -> None:
    from tagwake.registry.client import Registries
    from tagwake_admission.certificate import Certificate
    from tagwake_admission.service import Admission

    listen, certificate = address(flags["listen"]), Certificate(flags["tls_cert"], flags["tls_key"])
    async with AsyncExitStack() as stack:
        cluster = None
        try:
            cluster = await stack.enter_async_context(Cluster.connect(flags["kubeconfig"], flags["context"]))
        except BadInput as error:
            if flags["kubeconfig"] or flags["pull_secrets"]:
                raise
            log.warning("without a cluster, ImageStreams cannot be looked up", cause=str(error))
        registries = await stack.enter_async_context(aclosing(Registries(registry_settings(flags), cluster)))
        admission = Admission(certificate, registries, cluster, resources(flags), site(flags))
        await serve([admission], listen, certificate.context)


def _indexer(cluster: Cluster, topics: Log, flags: Flags) -> Service:
    from tagwake_indexer.election import Election
    from tagwake_indexer.hooks.vendors import VENDORS
    from tagwake_indexer.service import Indexer
    from tagwake_indexer.settings import HookSettings, IndexerSettings

    def hook_host(text: str) -> tuple[str, str]:
        vendor, _, name = text.partition("=")
        if vendor not in VENDORS or not name:
            raise BadInput(f"{quoted(text)} is not VENDOR=HOST; the vendors are {', '.join(VENDORS)}")
        return vendor, host(name)

    if bool(flags["gar_service_account"]) != bool(flags["gar_audience"]):
        raise BadInput("--gar-service-account and --gar-audience go together")
    hooks = HookSettings(
        token=secret("TAGWAKE_TOKEN"),
        secrets={vendor: own for vendor in VENDORS if (own := secret(f"TAGWAKE_HOOK_SECRET_{vendor.upper()}"))},
        hosts=dict(each(flags, "hook_host", hook_host)),
        gar_account=flags["gar_service_account"],
        gar_audience=flags["gar_audience"],
    )
    settings = IndexerSettings(
        namespaces=flags["namespace"],
        resources=resources(flags),
        stream_map=site(flags).stream_map,
        poll_interval=flags["poll_interval"],
        registries=registry_settings(flags),
        hooks=hooks,
    )
    lease = flags["lease_namespace"] or cluster.namespace, f"tagwake-{flags['cluster']}"
    return Indexer(cluster, topics, settings, Election(cluster, *lease) if flags["brokers"] else None)


def _reactor(cluster: Cluster, topics: Log, flags: Flags) -> Service:
    from tagwake_reactor.service import Reactor, ReactorSettings

    return Reactor(cluster, topics, ReactorSettings.model_validate(flags))
