"""How to reach the broker, and what its topics are called."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, SecretStr

from tagwake.errors import TagwakeError
from tagwake.runtime.tls import client_context
from tagwake.topics import Topic

DEFAULT_CLUSTER = "default"
DEFAULT_MECHANISM = "SCRAM-SHA-512"


class KafkaSettings(BaseModel, frozen=True):
    """The broker's flags, as the topic names and connection options that every client needs."""

    brokers: tuple[str, ...]
    cluster: str = DEFAULT_CLUSTER
    tls: bool = False
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    mechanism: str = DEFAULT_MECHANISM
    username: str | None = None
    password: SecretStr | None = None
    creates_topics: bool = True  # only services do: a command's --cluster may be misspelt

    def topic(self, topic: Topic) -> str:
        return f"tagwake.{self.cluster}.{topic}"

    @property
    def group(self) -> str:
        return f"tagwake.{self.cluster}.reactors"

    def notifier_group(self, name: str) -> str:
        return f"tagwake.{self.cluster}.notifier.{name}"

    @cached_property
    def connection(self) -> dict[str, Any]:
        """The arguments that all of aiokafka's clients share."""
        secure = self.tls or self.ca or self.cert
        options: dict[str, Any] = {
            "bootstrap_servers": list(self.brokers),
            "client_id": "tagwake",
            "request_timeout_ms": 15_000,  # above the rebalance timeout, which a JoinGroup may take
            "security_protocol": ("SASL_" if self.username else "") + ("SSL" if secure else "PLAINTEXT"),
        }
        if self.username:
            if self.password is None:
                raise TagwakeError("--kafka-username needs --kafka-password-file or TAGWAKE_KAFKA_PASSWORD")
            options |= {
                "sasl_mechanism": self.mechanism,
                "sasl_plain_username": self.username,
                "sasl_plain_password": self.password.get_secret_value(),
            }
        if secure:
            try:
                options["ssl_context"] = context = client_context(self.ca.read_bytes() if self.ca else None)
                if self.cert:
                    context.load_cert_chain(self.cert, self.key)
            except OSError as error:
                raise TagwakeError(f"cannot load --kafka-ca, --kafka-cert or --kafka-key as PEM: {error}") from None
        return options
