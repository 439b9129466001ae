"""The node's control plane. Unlike the sandbox's usual one, it runs every controller, and pods can reach it."""

from typing import Self

import aiohttp

from tools.sandbox.cluster import Cluster, start_etcd
from tools.sandbox.process import Sandbox
from tools.sandbox.programs import program

# Both are put on the node's own loopback. Kubernetes refuses 127.0.0.1 for either.
NODE_ADDRESS = "192.0.2.100"
SERVICE_ADDRESS = "192.0.2.1"
_SERVICE_RANGE = "192.0.2.0/26"


class ControlPlane(Cluster):
    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(sandbox)
        # At the `kubernetes` Service's own address and port, so that pods need no kube-proxy.
        self.port, self.url = 443, f"https://{SERVICE_ADDRESS}"
        self.kubeconfig = self.write_kubeconfig()
        leaf = self.certificates._authority.issue_cert(SERVICE_ADDRESS)
        leaf.private_key_pem.write_to_path(self.certificates.key)
        leaf.cert_chain_pems[0].write_to_path(self.certificates.cert)

    @classmethod
    async def start(cls, sandbox: Sandbox) -> Self:
        self = cls(sandbox)
        await self._start_apiserver(sandbox)
        self.session = await sandbox.enter_async_context(
            aiohttp.ClientSession(
                self.url,
                connector=aiohttp.TCPConnector(ssl=self.certificates.client_context()),
                headers={"Authorization": f"Bearer {self.token}"},
                timeout=aiohttp.ClientTimeout(None),
            )
        )
        sandbox.spawn(
            "kube-controller-manager",
            await program("kube-controller-manager"),
            *self._as_client(),
            f"--root-ca-file={self.certificates.ca}",
            f"--service-account-private-key-file={self.certificates.key}",
            f"--flex-volume-plugin-dir={self.folder / 'volume-plugins'}",  # or it makes one under /usr
        )
        sandbox.spawn("kube-scheduler", await program("kube-scheduler"), *self._as_client())
        return self

    async def _start_apiserver(self, sandbox: Sandbox) -> None:
        etcd = await start_etcd(sandbox, self.folder)
        tokens, tls = self.folder / "tokens.csv", self.certificates
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        self.apiserver = sandbox.spawn(
            "kube-apiserver",
            await program("kube-apiserver"),
            *(f"--etcd-servers={etcd}", f"--tls-cert-file={tls.cert}", f"--tls-private-key-file={tls.key}"),
            *(f"--bind-address={SERVICE_ADDRESS}", f"--advertise-address={NODE_ADDRESS}", f"--secure-port={self.port}"),
            *("--endpoint-reconciler-type=none", f"--token-auth-file={tokens}", "--authorization-mode=RBAC"),
            *(f"--service-account-key-file={tls.key}", f"--service-account-signing-key-file={tls.key}"),
            *(f"--service-account-issuer={self.url}", f"--service-cluster-ip-range={_SERVICE_RANGE}"),
        )
        await self.ready(self.apiserver, self.url)
