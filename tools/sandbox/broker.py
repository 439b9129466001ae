"""A single Apache Kafka node in KRaft mode, with a plain listener and two secured ones."""

import contextlib
import secrets
from collections.abc import AsyncIterator
from typing import Any, Self

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.admin import CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest

from tools.sandbox.cluster import Certificates
from tools.sandbox.process import Process, Sandbox, execute, free_port, until
from tools.sandbox.programs import java, kafka_classpath

USER = "tagwake"
# Kafka's codes for the parts of an ACL.
_TOPIC, _GROUP, _CLUSTER = 2, 3, 4
_ALL, _READ, _WRITE, _IDEMPOTENT_WRITE = 2, 3, 4, 12
_DENY, _ALLOW = 2, 3
_LITERAL = 3
# Kafka logs several lines for each new partition. Only the one that says that it has started is needed.
_QUIET = (
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)


@contextlib.asynccontextmanager
async def admin_client(address: str) -> AsyncIterator[Any]:
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback((admin := AIOKafkaAdminClient(bootstrap_servers=address)).close)
        await admin.start()
        yield admin


class Broker:
    """A real broker that a test may stop, restart or make refuse writes."""

    process: Process

    def __init__(self, sandbox: Sandbox) -> None:
        self.folder = sandbox.subfolder("broker")
        self._config = self.folder / "server.properties"
        self.certificates = Certificates(self.folder)
        self.password = secrets.token_hex(8)
        self.address, self.sasl_address, self.mtls_address = (f"127.0.0.1:{free_port()}" for _ in range(3))

    @classmethod
    async def start(cls, sandbox: Sandbox, *, optimised: bool = False) -> Self:
        """Without the JVM's optimising compiler it starts sooner, which suits all but the benchmark."""
        self = cls(sandbox)
        config = self._config
        self._configure(self._settings())
        jvm = (await java(), "-Xmx1g", "-XX:+UseSerialGC", *_QUIET, "-cp", await kafka_classpath())
        await execute(
            *(*jvm, "-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", "--config", config),
            *("--cluster-id", "dGFnd2FrZS1zYW5kYm94IQ"),
            *(f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={self.password}]" for bits in (256, 512)),
        )
        self.process = sandbox.spawn(
            "kafka", *jvm, f"-XX:TieredStopAtLevel={4 if optimised else 1}", "kafka.Kafka", config
        )
        await self.process.wait_for(self._starts)
        return self

    async def restart(self) -> None:
        before = self._starts()
        self.process.kill()
        self._configure({"broker.session.timeout.ms": 3000})  # it may register again only once its old session ends
        self.process.start()
        await self.process.wait_for(lambda: self._starts() > before)

    def deny_writes(self, topic: str) -> contextlib.AbstractAsyncContextManager[None]:
        """Inside the block nobody may write to the topic, which need not exist yet. All else stays allowed."""
        return self._deny(_TOPIC, topic, _WRITE)

    def deny_reads(self, topic: str) -> contextlib.AbstractAsyncContextManager[None]:
        return self._deny(_TOPIC, topic, _READ)

    def deny_group(self, group: str) -> contextlib.AbstractAsyncContextManager[None]:
        return self._deny(_GROUP, group, _ALL)

    def deny_access(self, topic: str) -> contextlib.AbstractAsyncContextManager[None]:
        """Inside the block nobody may even see the topic."""
        return self._deny(_TOPIC, topic, _ALL)

    @contextlib.asynccontextmanager
    async def deny_producers(self) -> AsyncIterator[None]:
        """Inside the block the cluster itself turns new producers away, as it does those that may write nowhere."""
        async with self._deny(_CLUSTER, "kafka-cluster", _IDEMPOTENT_WRITE), self.deny_writes("*"):
            yield

    @contextlib.asynccontextmanager
    async def _deny(self, kind: int, name: str, operation: int) -> AsyncIterator[None]:
        # A resource's first ACL closes it to everyone, so the rest has to be allowed again.
        async with self._acl(kind, name, _ALL, _ALLOW), self._acl(kind, name, operation, _DENY):
            yield

    @contextlib.asynccontextmanager
    async def _acl(self, kind: int, name: str, operation: int, permission: int) -> AsyncIterator[None]:
        acl = (kind, name, _LITERAL, "User:*", "*", operation, permission)

        async def in_force(wanted: bool) -> bool:
            return bool((await self._ask(DescribeAclsRequest(*acl))).resources) == wanted

        await self._ask(CreateAclsRequest(*acl))
        try:
            await until(lambda: in_force(True), f"an ACL on {name}")
            yield
        finally:
            await self._ask(DeleteAclsRequest(*acl))
            await until(lambda: in_force(False), f"an ACL on {name} to go")

    async def _ask(self, request: object) -> Any:
        """aiokafka has the requests for ACLs, but no methods that send them."""
        async with admin_client(self.address) as admin:
            return await admin._send_request(request)

    def _configure(self, settings: dict[str, object]) -> None:
        """Adds settings for the next start. A later line overrides an earlier one."""
        with self._config.open("a") as config:
            config.writelines(f"{name}={value}\n" for name, value in settings.items())

    def _starts(self) -> int:
        return self.process.output().count("Kafka Server started")

    def _settings(self) -> dict[str, object]:
        controller = f"127.0.0.1:{free_port()}"
        listeners = f"PLAINTEXT://{self.address},SASL_SSL://{self.sasl_address},SSL://{self.mtls_address}"
        keystore = self.folder / "keystore.pem"
        keystore.write_bytes(self.certificates.pkcs8_key() + self.certificates.cert.read_bytes())
        security = "org.apache.kafka.common.security"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT",
            "advertised.listeners": listeners,
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            # Outlasts a test's suspension. A fenced node elects every leader again, which stalls the next test.
            "broker.session.timeout.ms": 300_000,
            "broker.heartbeat.interval.ms": 500,
            # Compaction is seen within a test.
            "log.cleaner.backoff.ms": 500,
            "log.cleaner.dedupe.buffer.size": 2**24,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificates.ca,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{security}.plain.PlainLoginModule required user_{USER}="{self.password}";'
            ),
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": f"{security}.scram.ScramLoginModule required;",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{security}.scram.ScramLoginModule required;",
        }
