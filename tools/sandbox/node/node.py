"""The node's servers: a registry, a control plane, containerd and the kubelet. Every pod needs `hostNetwork`."""

import json
import resource
import socket
from pathlib import Path
from typing import Self

from tools.sandbox.cluster import RequestFailed
from tools.sandbox.node.control_plane import NODE_ADDRESS, SERVICE_ADDRESS, ControlPlane
from tools.sandbox.node.images import Release, ReleaseRegistry
from tools.sandbox.node.needs import runtime_path
from tools.sandbox.process import Process, Sandbox, execute, until
from tools.sandbox.programs import SandboxError, program

_NAME = "tagwake-node"  # the host name that namespaces.sh sets
_SOCKET = Path("/run/containerd/containerd.sock")
_CONTAINERD_CONFIG = """
version = 2
disabled_plugins = [
  "io.containerd.internal.v1.opt",  # it would make /opt/containerd
  "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true  # no pod ranks above the machine's other processes when memory runs out
disable_apparmor = true  # its profile would be loaded for the whole machine
[plugins."io.containerd.grpc.v1.cri".cni]
conf_dir = "{folder}"
bin_dir = "{folder}"
"""
_EVICTION_SIGNALS = (
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
)


class Node:
    """A running node, with its registry and its cluster."""

    def __init__(self, registry: ReleaseRegistry, cluster: ControlPlane, idle_image: str) -> None:
        self.registry, self.cluster, self.idle_image = registry, cluster, idle_image

    @classmethod
    async def start(cls, sandbox: Sandbox) -> Self:
        if socket.gethostname() != _NAME or not Path("/run/node-resolv.conf").exists():
            raise SandboxError("the node starts only in its own namespaces; run `make test-node`")
        for address in (NODE_ADDRESS, SERVICE_ADDRESS):
            await execute("ip", "address", "add", f"{address}/32", "dev", "lo")
        registry = await ReleaseRegistry.start(sandbox)
        idle = await registry.push_release("idle", "1", Release("trap 'exit 0' TERM; sleep 99999 & wait"))
        await _start_containerd(sandbox, pause=idle.partition("@")[0])
        self = cls(registry, await ControlPlane.start(sandbox), idle)
        kubelet = await _start_kubelet(sandbox, self.cluster)
        await kubelet.wait_for(self._takes_pods)
        return self

    async def create_namespace(self, name: str) -> str:
        """Returns once pods can be made in it."""
        await self.cluster.create_namespace(name)

        async def has_account() -> bool:
            return bool((await self.cluster.request("GET", f"/api/v1/namespaces/{name}/serviceaccounts"))["items"])

        await until(has_account, f"the default ServiceAccount of {name}", 60, every=0.2)
        return name

    async def _takes_pods(self) -> bool:
        try:
            node = await self.cluster.request("GET", f"/api/v1/nodes/{_NAME}")
        except RequestFailed:
            return False
        conditions = {each["type"]: each["status"] for each in node["status"].get("conditions", [])}
        return conditions.get("Ready") == "True" and not node["spec"].get("taints")


async def _start_containerd(sandbox: Sandbox, pause: str) -> None:
    folder = sandbox.subfolder("containerd-config")
    # It is never used, but without a network the Node is not Ready.
    network = {"cniVersion": "0.3.1", "name": "lo", "plugins": [{"type": "loopback"}]}
    (folder / "lo.conflist").write_text(json.dumps(network))
    (config := folder / "config.toml").write_text(_CONTAINERD_CONFIG.format(pause=pause, folder=folder))
    containerd = sandbox.spawn("containerd", "containerd", f"--config={config}", env={"PATH": runtime_path()})
    await containerd.wait_for(_SOCKET.exists)


async def _start_kubelet(sandbox: Sandbox, cluster: ControlPlane) -> Process:
    """Starts it with the usual timings for restarts, probes and statistics, which are what the tests are about."""
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{_SOCKET}",
        "enableServer": False,
        "cgroupDriver": "cgroupfs",
        "cgroupRoot": "/pods",
        "enforceNodeAllocatable": [],
        # It may change nothing of the machine's.
        "featureGates": {"KubeletInUserNamespace": True},
        "makeIPTablesUtilChains": False,
        "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
        "oomScoreAdj": 0,
        "resolvConf": "",
        "volumePluginDir": str(cluster.folder / "volume-plugins"),
        # Neither a full machine nor another test's pull may affect a pod.
        "evictionHard": dict.fromkeys(_EVICTION_SIGNALS, "0%"),
        "failSwapOn": False,
        "imageGCHighThresholdPercent": 100,
        "registryPullQPS": 0,
        "serializeImagePulls": False,
    }
    (config := cluster.folder / "kubelet.json").write_text(json.dumps(settings))
    flags = (f"--config={config}", f"--kubeconfig={cluster.kubeconfig}", f"--node-ip={NODE_ADDRESS}")
    return sandbox.spawn("kubelet", await program("kubelet"), *flags)
