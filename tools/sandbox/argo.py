"""A real Argo CD: its controller and its repository server, on the sandbox's API server."""

from typing import Self

from tools.sandbox.cluster import Cluster, Json
from tools.sandbox.isolated import check_isolated
from tools.sandbox.objects import install_kind
from tools.sandbox.process import Process, Sandbox, answers, free_port
from tools.sandbox.programs import program, with_renderers

NAMESPACE = "argocd"
API_VERSION = "argoproj.io/v1alpha1"


def application(name: str, namespace: str, *sources: Json, **spec: object) -> Json:
    """One that syncs by itself, and heals."""
    own = {"source": sources[0]} if len(sources) == 1 else {"sources": list(sources)}
    usual = {
        "project": "default",
        "destination": {"server": "https://kubernetes.default.svc", "namespace": namespace},
        "syncPolicy": {"automated": {"selfHeal": True, "prune": True}},
    }
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": API_VERSION, "kind": "Application", "metadata": metadata, "spec": usual | own | spec}


class Argo:
    def __init__(self, cluster: Cluster, processes: list[Process]) -> None:
        self._cluster, self.processes = cluster, processes

    @classmethod
    async def start(cls, sandbox: Sandbox, cluster: Cluster) -> Self:
        check_isolated()
        await _install(cluster)
        folder, argocd = sandbox.subfolder("argo"), await program("argocd")
        cache, server, server_metrics, metrics = (free_port() for _ in range(4))
        env = {"PATH": await with_renderers(), "HOME": str(folder), "ARGOCD_ASK_PASS_SOCK": str(folder / "ask.sock")}
        for name in ("TMPDIR", "ARGOCD_TLS_DATA_PATH", "ARGOCD_SSH_DATA_PATH", "ARGOCD_PLUGINSOCKFILEPATH"):
            env[name] = str(sandbox.subfolder("argo"))
        # With FAKE_IN_CLUSTER, the destination kubernetes.default.svc is only a name for the kubeconfig's server.
        env |= {"ARGOCD_FAKE_IN_CLUSTER": "true", "ARGOCD_GPG_ENABLED": "false", "KUBECONFIG": str(cluster.kubeconfig)}
        valkey = ("--bind", "127.0.0.1", "--port", cache, "--save", "", "--dir", folder)
        sandbox.spawn("valkey", await program("valkey-server"), *valkey)
        repository_server = sandbox.spawn(
            "argo-repo-server",
            *(argocd, f"--redis=127.0.0.1:{cache}", "--address=127.0.0.1", f"--port={server}", "--disable-tls"),
            *("--metrics-address=127.0.0.1", f"--metrics-port={server_metrics}", "--loglevel=warn"),
            env=env | {"ARGOCD_BINARY_NAME": "argocd-repo-server"},
        )
        controller = sandbox.spawn(
            "argo-controller",
            *(argocd, f"--redis=127.0.0.1:{cache}", f"--namespace={NAMESPACE}", f"--kubeconfig={cluster.kubeconfig}"),
            *(f"--repo-server=127.0.0.1:{server}", "--repo-server-plaintext", f"--metrics-port={metrics}"),
            *(f"--commit-server=127.0.0.1:{free_port()}", "--loglevel=warn"),
            env=env | {"ARGOCD_BINARY_NAME": "argocd-application-controller"},
        )
        await repository_server.wait_for(lambda: answers(f"http://127.0.0.1:{server_metrics}/healthz?full=false"))
        await controller.wait_for(lambda: answers(f"http://127.0.0.1:{metrics}/healthz"))
        return cls(cluster, [repository_server, controller])

    async def refresh(self, app: Json) -> None:
        """As the forge's webhook would."""
        await self._cluster.patch(app, {"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}})

    async def is_synced(self, app: Json, commit: str = "") -> bool:
        status = (await self._cluster.get(app)).get("status", {})
        sync, is_busy = status.get("sync", {}), status.get("operationState", {}).get("phase") == "Running"
        revisions = ("", sync.get("revision"), *sync.get("revisions", ()))
        return sync.get("status") == "Synced" and commit in revisions and not is_busy


async def _install(cluster: Cluster) -> None:
    for kind in ("Application", "AppProject", "ApplicationSet"):
        await install_kind(cluster, API_VERSION, kind)
    await cluster.create_namespace(NAMESPACE)

    def own(name: str) -> Json:
        return {"name": name, "namespace": NAMESPACE, "labels": {"app.kubernetes.io/part-of": "argocd"}}

    for name in ("argocd-cm", "argocd-rbac-cm"):
        await cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": own(name)})
    key = {"server.secretkey": "only-for-this-sandbox"}
    await cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": own("argocd-secret"), "stringData": key})
    anything = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
    await cluster.create(
        {"apiVersion": API_VERSION, "kind": "AppProject", "metadata": own("default"), "spec": anything}
    )
