"""Keeps the webhook's path secret and certificate in a Secret, and tells the API server of both.

The manifests hold neither, so they render the same each time and no applier undoes what is written here. Every replica
runs the same loop. Each write names the version that it read, so the first writer wins and the others adopt its work.
"""

import base64
import os
import ssl
from urllib.parse import quote

import structlog
from pydantic import Base64Bytes, Field

from tagwake.delivery.patch import add
from tagwake.errors import BadInput, TagwakeError
from tagwake.kube.client import ApiError, Cluster
from tagwake.model.base import ApiModel
from tagwake.model.workload import Json
from tagwake.runtime.clock import Clock
from tagwake_admission import path
from tagwake_admission.self_signed import Pair, ca_bundle, renewed, to_serve

SYNC_SECONDS = 5
_CONFLICTS = 5
_MANAGER = "tagwake-admission"
_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
_PATH_KEY, _PAIR_KEYS = "path-secret", ("first.pem", "second.pem")

log = structlog.get_logger()


class _Metadata(ApiModel):
    resource_version: str


class _Secret(ApiModel):
    metadata: _Metadata
    data: dict[str, Base64Bytes] = Field(default_factory=dict)


class _Service(ApiModel):
    name: str
    namespace: str
    path: str = ""


class _ClientConfig(ApiModel):
    service: _Service | None = None
    ca_bundle: Base64Bytes = b""


class _Webhook(ApiModel):
    client_config: _ClientConfig


class _Configuration(ApiModel):
    metadata: _Metadata
    webhooks: tuple[_Webhook, ...] = ()


class Keeper:
    """Holds the path secret that all replicas share and, if it is given a TLS context, keeps a certificate in that."""

    def __init__(
        self, cluster: Cluster, secret: str, configuration: str, context: ssl.SSLContext | None, clock: Clock
    ) -> None:
        self._cluster, self._context, self._clock = cluster, context, clock
        self._secret_at = f"/api/v1/namespaces/{quote(cluster.namespace, safe='')}/secrets/{quote(secret, safe='')}"
        self._configuration_at = f"{_CONFIGURATIONS}/{quote(configuration, safe='')}"
        self._path_secret = path.new_secret()  # nobody knows this one, so nobody is answered before the first sync
        self._served: Pair | None = None

    def path_secret(self) -> str:
        return self._path_secret

    async def keep_fresh(self) -> None:
        """Sync for ever. After a failure, warn once and go on with the secret and certificate that are in use."""
        fault = None
        while True:
            await self._clock.sleep(SYNC_SECONDS)
            try:
                await self.sync()
                fault = None
            except TagwakeError as error:
                if str(error) != fault:
                    log.warning("cannot keep the webhook's Secret and configuration up to date", cause=str(error))
                fault = str(error)

    async def sync(self) -> None:
        """Fill or renew the Secret, make the configuration agree with it, and then use what it holds."""
        for _ in range(_CONFLICTS):
            try:
                return await self._sync_once()
            except ApiError as error:
                if error.status != 409:
                    raise
        raise TagwakeError("something else keeps changing the webhook's Secret or configuration")

    async def _sync_once(self) -> None:
        # The configuration is read first, so a replica that read an outdated Secret cannot publish it.
        configuration = _Configuration.model_validate_json(await self._cluster.call("GET", self._configuration_at))
        client = configuration.webhooks[0].client_config if len(configuration.webhooks) == 1 else None
        if client is None or client.service is None:
            raise BadInput("--webhook-configuration must have exactly one webhook, which names a Service")
        secret, pairs = await self._stored(f"{client.service.name}.{client.service.namespace}.svc")

        changes = []
        if client.service.path != path.PREFIX + secret:
            changes.append(add("/webhooks/0/clientConfig/service/path", path.PREFIX + secret))
        if pairs and client.ca_bundle != ca_bundle(pairs):
            changes.append(add("/webhooks/0/clientConfig/caBundle", _encoded(ca_bundle(pairs))))
        if changes:
            await self._write(self._configuration_at, configuration.metadata, changes)
            log.info("updated the webhook's configuration")

        self._path_secret = secret
        if self._context and (pair := to_serve(pairs, self._clock.now())) != self._served:
            _load(self._context, pair)
            self._served = pair
            log.info("loaded the certificate", expires=pair.certificate.not_valid_after_utc.isoformat())

    async def _stored(self, host: str) -> tuple[str, list[Pair]]:
        """Return the Secret's path secret and pairs, after writing any that are missing, spoilt or due."""
        stored = _Secret.model_validate_json(await self._cluster.call("GET", self._secret_at))
        secret = stored.data.get(_PATH_KEY, b"").decode(errors="replace")
        if not path.is_usable(secret):
            secret = path.new_secret()
        data, pairs = stored.data | {_PATH_KEY: secret.encode()}, []
        # Without a context the pairs are left alone: during a rollout, an older replica may still keep them.
        if self._context:
            pairs = renewed((stored.data.get(key, b"") for key in _PAIR_KEYS), host, self._clock.now())
            data = {key: value for key, value in data.items() if key not in _PAIR_KEYS}
            data |= {key: pair.pem for key, pair in zip(_PAIR_KEYS, pairs, strict=False)}
        if data != stored.data:
            encoded = {key: _encoded(value) for key, value in data.items()}
            await self._write(self._secret_at, stored.metadata, [add("/data", encoded)])
            log.info("updated the webhook's Secret")
        return secret, pairs

    async def _write(self, place: str, read: _Metadata, changes: list[Json]) -> None:
        """Patch an object, or raise a 409 if it has changed since it was read."""
        await self._cluster.patch(place, [add("/metadata/resourceVersion", read.resource_version), *changes], _MANAGER)


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _load(context: ssl.SSLContext, pair: Pair) -> None:
    # ssl loads keys only from files. This one is in memory, so the pod needs no writable folder.
    with os.fdopen(os.memfd_create("tls"), "wb", buffering=0) as file:
        file.write(pair.pem)
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
