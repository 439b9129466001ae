"""`tagwake admission`."""

import ssl
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from typing import Annotated, Self

import structlog
from pydantic import model_validator

from tagwake.errors import BadInput
from tagwake.kube.client import Cluster
from tagwake.registry.client import Registries
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.runtime.service import serve
from tagwake_admission import path
from tagwake_admission.certificate import Certificate
from tagwake_admission.keeper import Keeper
from tagwake_admission.service import Admission, Upkeep
from tagwake_cli.command import command, setting
from tagwake_cli.flags import FILE, Address, ConfigFlags, Listen, ProcessFlags, RegistryFlags, secret
from tagwake_cli.process import prepare_process

_SECRET = "TAGWAKE_ADMISSION_SECRET"

log = structlog.get_logger()


class AdmissionFlags(RegistryFlags, ConfigFlags, ProcessFlags):
    """The flags of `tagwake admission`."""

    listen: Listen = Address("127.0.0.1", 8443)
    webhook_configuration: Annotated[
        str | None, setting(help="The MutatingWebhookConfiguration to give the secret path and the certificate to.")
    ] = None
    keep_in: Annotated[
        str | None, setting(help="The name of the Secret, in the webhook's namespace, where it keeps those two.")
    ] = None
    admission_secret_file: Annotated[
        Path | None, setting(type=FILE, help=f"A file that holds a path secret of your own, as {_SECRET} does.")
    ] = None
    tls_cert: Annotated[
        Path | None, setting(type=FILE, help="A serving certificate of your own, as PEM. Reloaded when it changes.")
    ] = None
    tls_key: Annotated[Path | None, setting(type=FILE, help="The key of --tls-cert, as PEM.")] = None
    require_namespace_rules: Annotated[
        bool, setting(is_flag=True, help="Fill in no image where Namespaces may not be read.")
    ] = True
    dry_run: Annotated[bool, setting(is_flag=True, help="Let every write through as it is.")] = False

    @model_validator(mode="after")
    def _flags_fit_together(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("--tls-cert and --tls-key go together")
        if bool(self.keep_in) != bool(self.webhook_configuration):
            raise ValueError("--keep-in and --webhook-configuration go together")
        if not (self.tls_cert or self.keep_in):
            raise ValueError("the webhook needs a certificate: give --keep-in, or --tls-cert and --tls-key")
        if self.keep_in and secret(_SECRET, self.admission_secret_file):
            raise ValueError(f"{_SECRET} and --keep-in each give the path secret; set only one")
        return self


@command(AdmissionFlags)
async def admission(flags: AdmissionFlags) -> int:
    """Serve the mutating webhook, at /mutate/SECRET.

    With --keep-in it makes that secret and its certificate itself. Otherwise the secret is TAGWAKE_ADMISSION_SECRET.

    \b
    Examples:
      tagwake admission --keep-in tagwake-admission --webhook-configuration tagwake.tagwake --listen :10250
      tagwake admission --admission-secret-file secret --tls-cert tls.crt --tls-key tls.key
    """
    prepare_process(flags, "admission")
    certificate = Certificate(flags.tls_cert, flags.tls_key) if flags.tls_cert and flags.tls_key else None
    context = certificate.context if certificate else ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    upkeep: list[Upkeep] = [certificate.keep_fresh] if certificate else []
    async with AsyncExitStack() as stack:
        cluster: Cluster | None
        path_secret: Callable[[], str]
        if flags.keep_in and flags.webhook_configuration:
            cluster = await stack.enter_async_context(Cluster.connect(flags.kubeconfig, flags.context))
            own_context = None if certificate else context
            keeper = Keeper(cluster, flags.keep_in, flags.webhook_configuration, own_context, SYSTEM_CLOCK)
            await keeper.sync()
            path_secret = keeper.path_secret
            upkeep.append(keeper.keep_fresh)
        else:
            path_secret = _given_secret(flags)
            cluster = await _cluster_if_any(flags, stack)
        registries = Registries(flags.registries, cluster.find if cluster else None)
        await stack.enter_async_context(aclosing(registries))
        service = Admission(
            path_secret,
            upkeep,
            registries,
            cluster,
            flags.resources,
            flags.config,
            SYSTEM_CLOCK,
            require_namespace_rules=flags.require_namespace_rules,
            dry_run=flags.dry_run,
        )
        await serve([service], (flags.listen.host, flags.listen.port), context)
    return 0


def _given_secret(flags: AdmissionFlags) -> Callable[[], str]:
    """Return what gives the path secret from the environment or its file. Raises if there is no usable one."""
    if (given := secret(_SECRET, flags.admission_secret_file)) is None:
        raise BadInput(
            "the webhook answers only at a secret path, and has no secret. To upgrade, apply this version's chart "
            f"or kustomize files. With manifests of your own, set {_SECRET} to the output of "
            f"`openssl rand -hex 32`, and the webhook configuration's path to {path.PREFIX}SECRET"
        )
    if not path.is_usable(given.get_secret_value()):
        raise BadInput(f"{_SECRET} must be 32 to 253 digits and small letters, as from `openssl rand -hex 32`")
    return given.get_secret_value


async def _cluster_if_any(flags: AdmissionFlags, stack: AsyncExitStack) -> Cluster | None:
    """Return the cluster, or None if there is none and no flag needs one."""
    try:
        return await stack.enter_async_context(Cluster.connect(flags.kubeconfig, flags.context))
    except BadInput as error:
        if flags.kubeconfig or flags.pull_secrets:
            raise
        log.warning("without a cluster, ImageStreams and Namespaces cannot be looked up", cause=str(error))
        return None
