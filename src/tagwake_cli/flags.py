"""Turns flags and the environment into settings, and names the flag when one is wrong."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import SecretStr

from tagwake.errors import BadInput, quoted
from tagwake.model.kinds import Resource, parse_resource, watched
from tagwake.model.site import Site, check_mapping
from tagwake.registry.settings import RegistrySettings
from tagwake.topics.kafka.settings import KafkaSettings

Flags = Mapping[str, Any]
T = TypeVar("T")


def each(flags: Flags, name: str, parse: Callable[[str], T]) -> tuple[T, ...]:
    try:
        return tuple(map(parse, flags[name]))
    except BadInput as error:
        raise BadInput(f"--{name.replace('_', '-')}: {error}") from None


def secret(variable: str, file: Path | None = None) -> SecretStr | None:
    """Stripped, because `echo` and editors end a secret with a newline."""
    try:
        text = file.read_text(encoding="utf-8-sig") if file else os.environ.get(variable, "")
    except (OSError, UnicodeError) as error:
        raise BadInput(f"cannot read {file} as text ({type(error).__name__})") from None
    return SecretStr(text.strip()) if text.strip() else None


def address(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(\[[0-9a-fA-F:]+\]|[\w.-]*):([0-9]{1,5})", text, re.ASCII)
    if not found or int(found[2]) > 65535:
        raise BadInput(f"{quoted(text)} is not HOST:PORT")
    return found[1].strip("[]") or "0.0.0.0", int(found[2])


def host(text: str) -> str:
    return re.sub(r"^https?://|/+$", "", text.lower())


def resources(flags: Flags) -> tuple[Resource, ...]:
    return watched(each(flags, "resource", parse_resource))


def site(flags: Flags) -> Site:
    return Site(each(flags, "stream_map", check_mapping))


def registry_settings(flags: Flags) -> RegistrySettings:
    config = flags["docker_config"]
    if config and not config.exists():
        raise BadInput(f"--docker-config: there is no file {config}")
    return RegistrySettings(
        allowed=each(flags, "allow_registry", host) or ("*",),
        insecure=each(flags, "insecure_registry", host),
        ca=flags["registry_ca"],
        docker_config=config,
        pull_secrets=flags["pull_secrets"],
    )


def kafka_settings(flags: Flags) -> KafkaSettings:
    each(flags, "brokers", lambda text: address(text if ":" in text else f"{text}:9092"))
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", flags["cluster"]):
        raise BadInput(f"--cluster: {quoted(flags['cluster'])} is not up to 63 lower-case letters, digits and '-'")
    return KafkaSettings(
        brokers=flags["brokers"],
        cluster=flags["cluster"],
        password=secret("TAGWAKE_KAFKA_PASSWORD", flags["kafka_password_file"]),
        **{name: flags[f"kafka_{name}"] for name in ("tls", "ca", "cert", "key", "mechanism", "username")},
    )
