"""`tagwake admission`."""

from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from typing import Annotated

import structlog

from tagwake.errors import BadInput
from tagwake.kube.client import Cluster
from tagwake.registry.client import Registries
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.runtime.service import serve
from tagwake_admission.certificate import Certificate
from tagwake_admission.service import Admission
from tagwake_cli.command import command, setting
from tagwake_cli.flags import FILE, Address, ConfigFlags, Listen, ProcessFlags, RegistryFlags
from tagwake_cli.process import prepare_process

log = structlog.get_logger()


class AdmissionFlags(RegistryFlags, ConfigFlags, ProcessFlags):
    """The flags of `tagwake admission`."""

    listen: Listen = Address("127.0.0.1", 8443)
    tls_cert: Annotated[Path, setting(type=FILE, help="The serving certificate, as PEM. Reloaded when it changes.")]
    tls_key: Annotated[Path, setting(type=FILE, help="The key of --tls-cert, as PEM.")]
    require_namespace_rules: Annotated[
        bool, setting(is_flag=True, help="Fill in no image where Namespaces may not be read, instead of going on.")
    ] = False


@command(AdmissionFlags)
async def admission(flags: AdmissionFlags) -> int:
    """Serve the optional mutating webhook, at /mutate.

    \b
    Examples:
      tagwake admission --tls-cert tls.crt --tls-key tls.key --listen :8443
    """
    prepare_process(flags, "admission")
    certificate = Certificate(flags.tls_cert, flags.tls_key)
    async with AsyncExitStack() as stack:
        cluster = None
        try:
            cluster = await stack.enter_async_context(Cluster.connect(flags.kubeconfig, flags.context))
        except BadInput as error:
            if flags.kubeconfig or flags.pull_secrets:
                raise
            log.warning("without a cluster, ImageStreams cannot be looked up", cause=str(error))
        registries = Registries(flags.registries, cluster.find if cluster else None)
        await stack.enter_async_context(aclosing(registries))
        service = Admission(
            certificate,
            registries,
            cluster,
            flags.resources,
            flags.config,
            SYSTEM_CLOCK,
            require_namespace_rules=flags.require_namespace_rules,
        )
        await serve([service], (flags.listen.host, flags.listen.port), certificate.context)
    return 0
