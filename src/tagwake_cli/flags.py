"""The groups of flags that several commands share, and the settings and clients that they stand for.

Each client is imported where it is made, so that a command which needs none starts quickly.
"""

import ipaddress
import os
import re
from contextlib import AbstractAsyncContextManager, aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

import click
from pydantic import AfterValidator, BeforeValidator, PlainValidator, SecretStr, model_validator

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value
from tagwake.model.config import IndexerConfig, check_mapping
from tagwake.model.kinds import Resource, parse_resource, watched
from tagwake.registry.clouds.checks import check_cloud
from tagwake.registry.clouds.hosts import CLOUDS, CloudName
from tagwake.registry.mirrors import Mapping, one_for_each_prefix, parse_mirror, parse_signature_repository
from tagwake.registry.settings import RegistrySettings
from tagwake.rules.gates.signature import KEY_NAME
from tagwake.rules.signing.keys import Keys, SigningKey, read_key
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.topics.kafka.settings import DEFAULT_CLUSTER, DEFAULT_MECHANISM, KafkaSettings
from tagwake_cli.command import Flags, argument, option, setting, several
from tagwake_cli.render.terminal import say_warning

if TYPE_CHECKING:
    from tagwake.kube.client import Cluster
    from tagwake.status.reading.decision_inputs import InputSettings
    from tagwake.status.reading.indexer import IndexerClient
    from tagwake.status.reading.reader import StatusQuery, StatusReader

FILE = click.Path(dir_okay=False, path_type=Path)


class Address(Value):
    """Where a service listens. An empty host is every address, of IPv4 and IPv6."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


CLUSTER_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


def address(text: str) -> Address:
    found = re.fullmatch(r"(?:\[(.+)\]|([\w.-]*)):([0-9]{1,5})", text, re.ASCII)
    if not found or int(found[3]) > 65535 or (found[1] and not _is_ipv6(found[1])):
        advice = "; write an IPv6 address as [ADDRESS]:PORT" if text.count(":") > 1 and "/" not in text else ""
        raise BadInput(f"{quoted(text)} is not HOST:PORT{advice}")
    return Address(found[1] or found[2], int(found[3]))


def _is_ipv6(text: str) -> bool:
    try:
        ipaddress.IPv6Address(text)
    except ValueError:
        return False
    return True


def host(text: str) -> str:
    """Return a host in lower case, without a scheme or a final slash."""
    return re.sub(r"^https?://|/+$", "", text.lower())


def secret(variable: str, file: Path | None = None) -> SecretStr | None:
    """Read a secret from a file or a variable. It is stripped, because `echo` and editors end it with a newline."""
    try:
        text = file.read_text(encoding="utf-8-sig") if file else os.environ.get(variable, "")
    except (OSError, UnicodeError) as error:
        raise BadInput(f"cannot read {file} as text ({type(error).__name__})") from None
    return SecretStr(text.strip()) if text.strip() else None


def _broker(text: str) -> str:
    has_port = ":" in text and not text.endswith("]")
    if not address(text if has_port else f"{text}:9092").host:
        raise BadInput(f"{quoted(text)} is not HOST:PORT; name the broker's host")
    return text


def _cloud(text: str) -> str:
    if text in CLOUDS:
        return text
    # The flag's name invites a key or a password, so only what could be a misspelt cloud is shown.
    item = quoted(text) if re.fullmatch(r"[A-Za-z]{1,6}", text) else "an item, not shown as it may be a secret,"
    raise BadInput(f"{item} is not one of {', '.join(CLOUDS)}")


Brokers = tuple[Annotated[str, AfterValidator(_broker)], ...]
Hosts = tuple[Annotated[str, AfterValidator(host)], ...]


class KubeFlags(Flags):
    """Which cluster to reach."""

    kubeconfig: Annotated[
        str | None, setting(metavar="FILE", help="By default KUBECONFIG, ~/.kube/config, then the pod's own account.")
    ] = None
    context: Annotated[str | None, setting(help="The kubeconfig context to use.")] = None

    def connect(self) -> AbstractAsyncContextManager["Cluster"]:
        from tagwake.kube.client import Cluster

        return Cluster.connect(self.kubeconfig, self.context)


def _one_namespace(text: str | None) -> str | None:
    if text and "," in text:
        raise BadInput(f"{quoted(text)} is a list; name one namespace")
    return text


class NamespaceFlags(KubeFlags):
    """One namespace of a cluster."""

    namespace: Annotated[
        str | None, AfterValidator(_one_namespace), option("-n", help="By default the context's namespace.")
    ] = None

    def scope(self, default: str) -> str:
        """Return the namespace to look in, which is empty for all."""
        return self.namespace or default


class ScopeFlags(NamespaceFlags):
    """One namespace of a cluster, or all."""

    all_namespaces: Annotated[bool, option("-A", is_flag=True, help="Every namespace.")] = False

    def scope(self, default: str) -> str:
        return "" if self.all_namespaces else super().scope(default)


class OutputFlags(Flags):
    """Whether people or programs will read it."""

    output: Annotated[
        Literal["text", "json", "yaml"],
        option("-o", type=click.Choice(["text", "json", "yaml"]), help="The output format."),
    ] = "text"


class ResourceFlags(Flags):
    """Which kinds are workloads."""

    resource: Annotated[
        tuple[Annotated[Resource, PlainValidator(parse_resource)], ...],
        several(metavar="PLURAL.GROUP[=PATH]", help="Another kind, and where it keeps its pod spec."),
    ] = ()

    @property
    def resources(self) -> tuple[Resource, ...]:
        return watched(self.resource)


class ConfigFlags(ResourceFlags):
    """All that shapes an entry."""

    stream_map: Annotated[
        tuple[Annotated[str, AfterValidator(check_mapping)], ...],
        several(metavar="NS/STREAM=REPO", help="Read streams from a registry: shop/*=ghcr.io/acme/*"),
    ] = ()

    @property
    def config(self) -> IndexerConfig:
        return IndexerConfig(self.stream_map)


class RegistryFlags(Flags):
    """Which registries may be asked, and how."""

    allow_registry: Annotated[
        Hosts, several(metavar="HOST", help="Contact only these registries; * is a wildcard.")
    ] = ()
    insecure_registry: Annotated[Hosts, several(metavar="HOST", help="Use plain HTTP for this registry.")] = ()
    registry_mirror: Annotated[
        tuple[Annotated[Mapping, PlainValidator(parse_mirror)], ...],
        AfterValidator(one_for_each_prefix),
        several(metavar="HOST=MIRROR", help="Ask a mirror in its place: docker.io=mirror.example/dockerhub"),
    ] = ()
    signature_repository: Annotated[
        tuple[Annotated[Mapping, PlainValidator(parse_signature_repository)], ...],
        AfterValidator(one_for_each_prefix),
        several(metavar="[PREFIX=]REPO", help="Also look for signatures here, where COSIGN_REPOSITORY puts them."),
    ] = ()
    registry_ca: Annotated[Path | None, setting(type=FILE, help="More CAs to trust for registries, as PEM.")] = None
    docker_config: Annotated[
        Path | None,
        setting(type=FILE, help="Registry logins. By default Docker's own config.json."),
    ] = None
    pull_secrets: Annotated[
        bool, setting(is_flag=True, help="Also use workloads' pull secrets, which needs the right to read them.")
    ] = False
    cloud_login: Annotated[
        tuple[Annotated[CloudName, BeforeValidator(_cloud)], ...],
        several(metavar="aws|gcp|azure", help="Log in with the pod's workload identity. Needs --allow-registry."),
    ] = ()

    @property
    def registries(self) -> RegistrySettings:
        if self.docker_config and not self.docker_config.exists():
            raise BadInput(f"--docker-config: there is no file {self.docker_config}")
        for name in self.cloud_login:
            check_cloud(CLOUDS[name], self.allow_registry)
        plain_http = (each.target.partition("/")[0] for each in self.registry_mirror if each.is_plain_http)
        return RegistrySettings(
            allowed=self.allow_registry or ("*",),
            insecure=(*self.insecure_registry, *plain_http),
            ca=self.registry_ca,
            docker_config=self.docker_config,
            pull_secrets=self.pull_secrets,
            clouds=self.cloud_login,
            mirrors=self.registry_mirror,
            signature_repositories=self.signature_repository,
        )


def _signing_key(text: str) -> tuple[str, SigningKey]:
    name, _, file = (part.strip() for part in text.partition("="))
    if "-----BEGIN" in text:
        raise BadInput("it takes NAME=FILE, and not the key itself")
    if not (file and KEY_NAME.fullmatch(name)):
        raise BadInput(f"{quoted(text)} is not NAME=FILE, such as release=cosign.pub; NAME is what signedBy says")
    try:
        return name, read_key(Path(file).expanduser().read_bytes())
    except (OSError, RuntimeError) as error:  # the latter for the home of a user that there is not
        raise BadInput(f"cannot read {quoted(file)}: {getattr(error, 'strerror', error)}") from None
    except BadInput as error:
        raise BadInput(f"{quoted(file)} {error}") from None


def _one_for_each_name(keys: tuple[tuple[str, SigningKey], ...]) -> tuple[tuple[str, SigningKey], ...]:
    last = dict(keys)
    for name, key in keys:
        if key.fingerprint != last[name].fingerprint:
            raise BadInput(f"{quoted(name)} names two keys; give each its own name")
    return keys


class SigningFlags(Flags):
    """The keys that `signedBy` may name."""

    signing_key: Annotated[
        tuple[Annotated[tuple[str, SigningKey], PlainValidator(_signing_key)], ...],
        AfterValidator(_one_for_each_name),
        several(metavar="NAME=FILE", help="A cosign public key, and its name for signedBy."),
    ] = ()

    @property
    def signing_keys(self) -> Keys:
        return dict(self.signing_key)


class ServerFlags(Flags):
    """An indexer to talk to."""

    server: Annotated[
        str | None, setting(metavar="URL", help="An indexer's address. Needs TAGWAKE_READ_TOKEN or TAGWAKE_TOKEN.")
    ] = None

    @property
    def indexer(self) -> "IndexerClient | None":
        from tagwake.status.reading.indexer import IndexerClient

        if not self.server:
            return None
        return IndexerClient(self.server, secret("TAGWAKE_TOKEN"), secret("TAGWAKE_READ_TOKEN"))


class DecisionInputFlags(ServerFlags, ConfigFlags, RegistryFlags, SigningFlags, NamespaceFlags):
    """For the commands that show decisions: where to learn of tags, and of what gates ask."""

    offline: Annotated[bool, option(is_flag=True, help="Contact no registry.")] = False

    @property
    def input_settings(self) -> "InputSettings":
        from tagwake.status.reading.decision_inputs import InputSettings

        return InputSettings(
            indexer=self.indexer,
            config=self.config,
            resources=self.resources,
            registries=lambda: self.registries,
            signing_keys=self.signing_keys,
            offline=self.offline,
        )

    def status_reader(
        self, cluster: "Cluster", query: "StatusQuery", clock: Clock = SYSTEM_CLOCK
    ) -> "aclosing[StatusReader]":
        from tagwake.status.reading.reader import StatusReader

        return aclosing(StatusReader(cluster, query, lambda: self.input_settings, say_warning, clock))


class SelectorFlags(Flags):
    """Workloads by their labels."""

    selector: Annotated[str | None, option("-l", metavar="LABELS", help="A label selector, as kubectl takes it.")] = (
        None
    )


class WorkloadFlags(Flags):
    """A workload as kubectl names it, in one word or two."""

    workload: Annotated[tuple[str, ...], argument(nargs=-1, metavar="[KIND/NAME]")] = ()

    @model_validator(mode="after")
    def _is_in_one_namespace(self) -> Self:
        if self.workload and getattr(self, "all_namespaces", False):
            raise BadInput("a workload is named in one namespace, so give -n in place of -A, or leave the name out")
        return self


class KafkaFlags(Flags):
    """How to reach the broker."""

    brokers: Annotated[Brokers, several(metavar="HOST:PORT", help="Kafka's bootstrap servers.")] = ()
    cluster: Annotated[str, setting(metavar="NAME", help="Names the topics, the group and the Lease.")] = (
        DEFAULT_CLUSTER
    )
    kafka_tls: Annotated[bool, setting(is_flag=True, help="Use TLS. Implied by --kafka-ca and --kafka-cert.")] = False
    kafka_ca: Annotated[
        Path | None, setting(type=FILE, help="The CA that signed the brokers' certificates, as PEM.")
    ] = None
    kafka_cert: Annotated[Path | None, setting(type=FILE, help="A client certificate, as PEM.")] = None
    kafka_key: Annotated[Path | None, setting(type=FILE, help="The key of --kafka-cert, as PEM.")] = None
    kafka_username: Annotated[
        str | None, setting(help="Use SASL. The password is TAGWAKE_KAFKA_PASSWORD, or in a file.")
    ] = None
    kafka_password_file: Annotated[Path | None, setting(type=FILE, help="A file that holds the SASL password.")] = None
    kafka_mechanism: Annotated[
        str, setting(type=click.Choice(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]), help="The SASL mechanism.")
    ] = DEFAULT_MECHANISM

    @property
    def kafka(self) -> KafkaSettings:
        """The settings for a command, with which no topic is created."""
        # Only here, since a TAGWAKE_CLUSTER that is not used must not stop a command.
        if not CLUSTER_NAME.fullmatch(self.cluster):
            raise BadInput(f"--cluster: {quoted(self.cluster)} is not up to 63 lower-case letters, digits and '-'")
        return KafkaSettings(
            brokers=self.brokers,
            cluster=self.cluster,
            tls=self.kafka_tls,
            ca=self.kafka_ca,
            cert=self.kafka_cert,
            key=self.kafka_key,
            mechanism=self.kafka_mechanism,
            username=self.kafka_username,
            password=secret("TAGWAKE_KAFKA_PASSWORD", self.kafka_password_file),
            creates_topics=False,
        )

    @property
    def kafka_for_service(self) -> KafkaSettings:
        return self.kafka.model_copy(update={"creates_topics": True})


Listen = Annotated[
    Address,
    PlainValidator(address),
    setting(type=str, metavar="HOST:PORT", help="Where to serve HTTP. :PORT is every address, of IPv4 and IPv6."),
]


class ListenerFlags(Flags):
    """What every long-running command has."""

    listen: Listen = Address("127.0.0.1", 8080)
    log_level: Annotated[
        str,
        setting(
            type=click.Choice(["debug", "info", "warning", "error"]),
            help="What to log. debug adds each wait for a registry, and the Kafka client's own errors.",
        ),
    ] = "info"


class ProcessFlags(ListenerFlags, KubeFlags):
    """A long-running command that reaches a cluster."""
