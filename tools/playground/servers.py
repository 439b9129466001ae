"""The servers of a playground. All are real but the kubelet, and all listen on loopback."""

import hashlib
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from tools.sandbox.broker import Broker
from tools.sandbox.checkout import Checkout
from tools.sandbox.cluster import Cluster
from tools.sandbox.kubelet import Behaviour, Kubelet
from tools.sandbox.objects import install_definitions
from tools.sandbox.process import Sandbox
from tools.sandbox.programs import with_renderers
from tools.sandbox.prometheus import Prometheus
from tools.sandbox.registry import Registry, digest_of
from tools.sandbox.service import AS_HOOK, HOOK_SECRET, TAGWAKE, TOKEN, Service


@dataclass
class Playground:
    cluster: Cluster
    kubelet: Kubelet
    registry: Registry
    indexer: Service
    settings: dict[str, str]  # the whole environment of a program that is to reach these servers and no others
    prometheus: Prometheus | None = None
    checkout: Checkout | None = None
    _builds: Iterator[int] = field(default_factory=itertools.count)

    @classmethod
    async def start(
        cls, sandbox: Sandbox, *, kafka: bool = False, with_prometheus: bool = False, with_git: bool = False
    ) -> Self:
        cluster, registry = await Cluster.start(sandbox), await Registry.start(sandbox)
        await install_definitions(cluster)
        await _let_everyone_get_the_lease(cluster)
        await cluster.start_control_plane(sandbox)
        kubelet = await Kubelet.start(sandbox, cluster)
        if kafka:
            topics = ("--brokers", (await Broker.start(sandbox)).address)
        else:
            topics = ("--data-dir", str(sandbox.subfolder("data")))
        settings = {
            "HOME": str(sandbox.subfolder("home")),  # so there is no ~/.kube and no ~/.docker
            "KUBECONFIG": str(cluster.kubeconfig),
            "TAGWAKE_ALLOW_REGISTRY": registry.host,
            "TAGWAKE_INSECURE_REGISTRY": registry.host,
            "TAGWAKE_HOOK_SECRET": HOOK_SECRET,
            "TAGWAKE_TOKEN": TOKEN,
        }
        checkout = await Checkout.of(sandbox) if with_git else None
        if checkout:
            settings |= await _with_repository(sandbox, checkout)

        async def start(command: str, *flags: object) -> Service:
            return await Service.start(sandbox, command, None, *topics, *flags, program=(*only(settings), TAGWAKE))

        prometheus = await Prometheus.start(sandbox, kubelet) if with_prometheus else None
        indexer = await start(
            "indexer" if kafka else "run", "--poll-interval", 1, *(prometheus.flags if prometheus else ())
        )
        if kafka:
            await start("reactor")
        return cls(
            cluster, kubelet, registry, indexer, settings | {"TAGWAKE_SERVER": indexer.url}, prometheus, checkout
        )

    async def push(
        self,
        path: str,
        tag: str,
        *,
        crashing: bool = False,
        erroring: bool = False,
        commit: str = "",
        hook: bool = True,
    ) -> str:
        """A new image. They are numbered, so the same pushes give the same digests in every playground."""
        content = f"build {next(self._builds)}"
        commit = commit or hashlib.sha1(content.encode()).hexdigest()  # as CI would label it
        manifest = await self.registry.build(path, content, revision=commit)
        digest = digest_of(json.dumps(manifest).encode())  # the stand-ins must know it before any pod can have it
        if crashing:
            self.kubelet.behave(digest, Behaviour.CRASH_LOOPING)
        if erroring and self.prometheus:
            self.prometheus.erroring.add(digest)
        await self.registry.put_manifest(path, tag, manifest)
        if hook:
            await self._call_hook(path, tag, digest)
        return digest

    async def _call_hook(self, path: str, tag: str, digest: str) -> None:
        """As a registry would. The playground's own sends none."""
        target = {"repository": path, "tag": tag, "digest": digest}
        hook = {"events": [{"action": "push", "target": target, "request": {"host": self.registry.host}}]}
        url = f"{self.indexer.url}/hooks/distribution"
        async with self.indexer.session.post(url, json=hook, headers=AS_HOOK) as response:
            response.raise_for_status()


async def _with_repository(sandbox: Sandbox, checkout: Checkout) -> dict[str, str]:
    """Returns the settings for the repository `ops`, in which any namespace may change anything."""
    await checkout.commit({"README": "The sandbox's repository.\n"}, "Start")
    for key, value in (("user.name", "you"), ("user.email", "you@localhost"), ("pull.rebase", "true")):
        await checkout.git("config", key, value)
    await checkout.git("branch", "--set-upstream-to=origin/main")
    config = sandbox.subfolder("git") / "git.yaml"
    config.write_text(json.dumps({"ops": {"url": checkout.url, "paths": {"*": ["."]}}}))
    return {"TAGWAKE_GIT_CONFIG": str(config), "TAGWAKE_GIT_INTERVAL": "1", "PATH": await with_renderers()}


async def _let_everyone_get_the_lease(cluster: Cluster) -> None:
    """As the manifests do, so that `kubectl --as` and a kubeconfig of another user work as in a real cluster."""
    name = "tagwake-status-reader"
    await cluster.kubectl("create", "role", name, "--verb=get", "--resource=leases", "--resource-name=tagwake-status")
    await cluster.kubectl("create", "rolebinding", name, "--role", name, "--group=system:authenticated")


def only(settings: dict[str, str]) -> list[str]:
    """Put before a command, this hides the user's own variables from it: clusters, brokers, proxies and logins."""
    return ["env", "-i", *(f"{name}={value}" for name, value in settings.items())]
