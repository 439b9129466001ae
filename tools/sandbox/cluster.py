"""A real kube-apiserver on etcd, and a small client that shares no code with tagwake's own."""

import asyncio
import base64
import json
import secrets
import ssl
from collections.abc import AsyncIterator, Awaitable, Iterable
from pathlib import Path
from typing import Any, Self

import aiohttp
import trustme
from cryptography.hazmat.primitives import serialization

from tools.sandbox.process import Process, Result, Sandbox, answers, execute, free_port
from tools.sandbox.programs import program

Json = dict[str, Any]
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_POD_CONTROLLERS = (
    "deployment",
    "replicaset",
    "statefulset",
    "daemonset",
    "cronjob",
    "job",
    "garbagecollector",
    "clusterrole-aggregation",
)


class Certificates:
    """A throwaway CA and one certificate for loopback, as PEM files."""

    def __init__(self, folder: Path) -> None:
        self.ca, self.cert, self.key = folder / "ca.crt", folder / "tls.crt", folder / "tls.key"
        self._authority = trustme.CA()
        self._authority.cert_pem.write_to_path(self.ca)
        self.renew()

    def renew(self) -> None:
        leaf = self._authority.issue_cert("127.0.0.1", "localhost")
        leaf.private_key_pem.write_to_path(self.key)
        leaf.cert_chain_pems[0].write_to_path(self.cert)

    def for_user(self, name: str) -> tuple[bytes, bytes]:
        """A client certificate and its key."""
        leaf = self._authority.issue_cert(f"{name}@localhost", common_name=name)
        return leaf.cert_chain_pems[0].bytes(), leaf.private_key_pem.bytes()

    def pkcs8_key(self) -> bytes:
        """The key in the only PEM form that Java reads."""
        key = serialization.load_pem_private_key(self.key.read_bytes(), None)
        return key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )

    def client_context(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.ca)

    def server_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self.cert, self.key)
        return context


class RequestFailed(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"{status}: {text}")
        self.status = status


def collection(thing: Json) -> str:
    version, namespace = thing["apiVersion"], thing["metadata"].get("namespace")
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    return f"{root}{f'/namespaces/{namespace}' if namespace else ''}/{plural_of(thing['kind'])}"


def plural_of(kind: str) -> str:
    return f"{kind.lower()[:-1]}ies" if kind.endswith("ry") else f"{kind.lower()}s"


def location(thing: Json) -> str:
    return f"{collection(thing)}/{thing['metadata']['name']}"


async def in_parallel(calls: Iterable[Awaitable[object]], width: int = 16) -> None:
    pending = iter(calls)

    async def worker() -> None:
        for call in pending:
            await call

    await asyncio.gather(*(worker() for _ in range(width)))


class Cluster:
    apiserver: Process
    session: aiohttp.ClientSession

    def __init__(self, sandbox: Sandbox) -> None:
        self.folder = sandbox.subfolder("cluster")
        self.certificates = Certificates(self.folder)
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(16)
        self.guest_token = secrets.token_hex(16)  # of a user with no roles
        self.kubeconfig = self.write_kubeconfig()

    @classmethod
    async def start(cls, sandbox: Sandbox) -> Self:
        self = cls(sandbox)
        etcd = await start_etcd(sandbox, self.folder)
        tokens, tls = self.folder / "tokens.csv", self.certificates
        tokens.write_text(f"{self.token},admin,admin,system:masters\n{self.guest_token},guest,guest\n")
        self.apiserver = sandbox.spawn(
            "kube-apiserver",
            await program("kube-apiserver"),
            *(f"--etcd-servers={etcd}", f"--tls-cert-file={tls.cert}", f"--tls-private-key-file={tls.key}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={self.port}"),
            *("--endpoint-reconciler-type=none", f"--token-auth-file={tokens}", "--authorization-mode=RBAC"),
            *(f"--service-account-key-file={tls.key}", f"--service-account-signing-key-file={tls.key}"),
            *(f"--service-account-issuer={self.url}", "--service-cluster-ip-range=10.0.0.0/24"),
            f"--client-ca-file={tls.ca}",
            # Without a controller manager no namespace gets the default ServiceAccount that this plugin wants.
            "--disable-admission-plugins=ServiceAccount",
        )
        self.session = await sandbox.enter_async_context(
            aiohttp.ClientSession(
                self.url,
                connector=aiohttp.TCPConnector(ssl=tls.client_context()),
                headers={"Authorization": f"Bearer {self.token}"},
                timeout=aiohttp.ClientTimeout(None),
                read_bufsize=2**21,
            )
        )
        await self.ready(self.apiserver, self.url)
        return self

    async def ready(self, apiserver: Process, url: str) -> None:
        context = self.certificates.client_context()
        await apiserver.wait_for(lambda: answers(f"{url}/readyz", ssl=context))

    async def start_controllers(self, sandbox: Sandbox, controllers: Iterable[str] = ("deployment",)) -> None:
        manager = await program("kube-controller-manager")
        sandbox.spawn("kube-controller-manager", manager, *self._as_client(), f"--controllers={','.join(controllers)}")

    async def start_control_plane(self, sandbox: Sandbox) -> None:
        """All that makes pods and places them. They start once there is a `Kubelet`."""
        await self.start_controllers(sandbox, _POD_CONTROLLERS)
        sandbox.spawn("kube-scheduler", await program("kube-scheduler"), *self._as_client())

    def _as_client(self) -> tuple[str, ...]:
        rates = ("--kube-api-qps=500", "--kube-api-burst=1000")  # by default, many rollouts at once would queue
        return f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0", *rates

    def write_kubeconfig(self, token: str = "", url: str = "", namespace: str = "default") -> Path:
        path = self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        server = {"server": url or self.url, "certificate-authority": str(self.certificates.ca)}
        context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": server}],
            "users": [{"name": "sandbox", "user": {"token": token or self.token}}],
            "contexts": [{"name": "sandbox", "context": context}],
            "current-context": "sandbox",
        }
        path.write_text(json.dumps(config))
        return path

    def kubeconfig_of(self, user: str, namespace: str) -> Path:
        """For a person, who has a certificate and only the roles that are bound to that name."""
        path = self.write_kubeconfig(namespace=namespace)
        config, (cert, key) = json.loads(path.read_text()), self.certificates.for_user(user)
        pems = {"client-certificate-data": cert, "client-key-data": key}
        config["users"][0]["user"] = {name: base64.b64encode(pem).decode() for name, pem in pems.items()}
        path.write_text(json.dumps(config))
        return path

    async def kubectl(self, *arguments: object, stdin: str = "", check: bool = True) -> Result:
        options = (f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'kubectl'}")
        return await execute(await program("kubectl"), *options, *arguments, stdin=stdin, check=check)

    async def request(self, method: str, path: str, body: object = None, headers: Json | None = None) -> Json:
        async with self.session.request(method, path, json=body, headers=headers) as response:
            if response.status >= 400:
                raise RequestFailed(response.status, await response.text())
            reply: Json = await response.json()
            return reply

    async def create(self, thing: Json) -> Json:
        return await self.request("POST", collection(thing), thing)

    async def create_namespace(self, name: str) -> str:
        await self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        return name

    async def get(self, thing: Json) -> Json:
        return await self.request("GET", location(thing))

    async def delete(self, thing: Json) -> Json:
        return await self.request("DELETE", location(thing))

    async def patch(self, thing: Json, patch: Json | list[Json], manager: str = "someone") -> Json:
        kind = JSON_PATCH if isinstance(patch, list) else MERGE_PATCH
        return await self.request("PATCH", f"{location(thing)}?fieldManager={manager}", patch, {"Content-Type": kind})

    async def watch(self, path: str, version: str) -> AsyncIterator[Json]:
        async with self.session.get(path, params={"watch": "1", "resourceVersion": version}) as response:
            response.raise_for_status()
            async for line in response.content:
                yield json.loads(line)


async def start_etcd(sandbox: Sandbox, folder: Path) -> str:
    """Returns its URL."""
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    sandbox.spawn(
        "etcd",
        await program("etcd"),
        *(f"--data-dir={folder / 'etcd'}", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
        *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
        f"--initial-cluster=default={peer}",
    )
    return etcd
