"""Releases through Gitea and Argo CD: from a push to the applied Deployment, and to one commit for many workloads."""

import asyncio
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import yaml

from tagwake.model.names import ROLLOUT
from tools.bench.contenders import quiet
from tools.bench.crowd import settle
from tools.bench.report import summary, table
from tools.bench.rig import Rig
from tools.bench.rounds import fresh_digest, stopwatch
from tools.sandbox.argo import Argo, application
from tools.sandbox.checkout import Checkout
from tools.sandbox.cluster import Cluster, Json, collection, in_parallel
from tools.sandbox.gitea import Gitea
from tools.sandbox.isolated import isolated
from tools.sandbox.objects import images_of, install_definitions, workload
from tools.sandbox.process import Sandbox, execute, run_tool, until
from tools.sandbox.programs import with_renderers
from tools.sandbox.service import IN_MEMORY, Service

_REPOSITORY = "registry.example/shop/web"
_TAG = f"{_REPOSITORY}:prod"
_Files = dict[str, str]


def _manifest(name: str, image: str) -> str:
    made = workload(name, "", f"web={_TAG}", {"web": image}, annotations={ROLLOUT: "write: git\nsoak: 0"})
    del made["metadata"]["namespace"]
    return yaml.safe_dump(made)


def _plain(count: int, digest: str) -> _Files:
    return {f"apps/web/web-{n}.yaml": _manifest(f"web-{n}", f"{_TAG}@{digest}") for n in range(count)}


def _overlays(count: int, digest: str) -> _Files:
    own = {"resources": ["../../base"], "images": [{"name": _REPOSITORY, "newTag": "prod", "digest": digest}]}
    overlays = {f"apps/{n}/kustomization.yaml": yaml.safe_dump(own | {"nameSuffix": f"-{n}"}) for n in range(count)}
    return overlays | {"base/web.yaml": _manifest("web", _TAG), "base/kustomization.yaml": "resources: [web.yaml]\n"}


def _chart(_count: int, digest: str) -> _Files:
    return {
        "apps/web/Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n",
        "apps/web/values.yaml": yaml.safe_dump({"image": {"repository": _REPOSITORY, "tag": f"prod@{digest}"}}),
        "apps/web/templates/web.yaml": _manifest("web", "{{ .Values.image.repository }}:{{ .Values.image.tag }}"),
    }


class _Case(NamedTuple):
    title: str
    files: Callable[[int, str], _Files]
    workloads: int


_CASES = (
    _Case("One Deployment in plain YAML", _plain, 1),
    _Case("One in a kustomize overlay", _overlays, 1),
    _Case("One in a Helm chart", _chart, 1),
    _Case("100 overlays, each an Application", _overlays, 100),
    _Case("1,000 in plain YAML, in one Application", _plain, 1_000),
)


async def git(rig: Rig, rounds: int) -> None:
    command = await isolated([sys.executable, "-m", __name__, rounds, rig.scale, rig.tagwake])
    rig.tables["git"] = (await execute(*command)).out.strip()


async def _main(rounds: int, scale: float, program: Path) -> int:
    async with Sandbox() as sandbox:
        cluster, gitea = await asyncio.gather(Cluster.start(sandbox), Gitea.start(sandbox))
        await install_definitions(cluster)
        argo, rig = await Argo.start(sandbox, cluster), Rig(cluster, "", program, scale=scale)
        rows = [await _measure(rig, gitea, argo, each, rounds) for each in _CASES]
    print(table(["From a push", "To the commit", "To the applied Deployment", "Commits for each push"], *rows))
    return 0


async def _measure(rig: Rig, gitea: Gitea, argo: Argo, case: _Case, rounds: int) -> list[str]:
    count, rounds = (1, 3 * rounds) if case.workloads == 1 else (rig.scaled(case.workloads), rounds)
    cluster, namespace, first = rig.cluster, await rig.namespace(), fresh_digest()
    committed, applied, files = [], [], case.files(count, first)
    async with Sandbox() as sandbox:
        checkout = await Checkout.of(sandbox, await gitea.create(namespace), gitea.token)
        await checkout.commit(files)
        folders = sorted({"/".join(path.split("/")[:2]) for path in files if path.startswith("apps/")})
        sources = ({"repoURL": checkout.url, "targetRevision": "main", "path": each} for each in folders)
        apps = [application(f"{namespace}-{n}", namespace, each) for n, each in enumerate(sources)]
        await in_parallel(map(cluster.create, apps))

        async def all_run(digest: str) -> None:
            async def have_it() -> list[Json] | None:
                listed = (await cluster.request("GET", collection(workload("any", namespace))))["items"]
                return listed if sum(digest in images_of(each)[0] for each in listed) == count else None

            await in_parallel(settle(cluster, each) for each in await until(have_it, "the sync", 900, every=1))
            for app in apps:
                await until(partial(argo.is_synced, app), "Argo CD to rest", 900, every=0.2)

        await all_run(first)
        service = await _start(sandbox, rig, namespace, checkout.url, gitea.token)
        await service.announce(_TAG, first)
        async with stopwatch(cluster) as watch:
            for _ in range(rounds):
                await quiet([service.process, gitea.process, *argo.processes], 1.2)
                digest, before = fresh_digest(), await _pushed(service)
                arrived, started = watch.expect(f'"image":"{_TAG}@{digest}"', 1), time.perf_counter()
                await service.announce(_TAG, digest)
                await until(partial(_has_pushed, service, before), "the commit", 300, every=0.05)
                committed.append(time.perf_counter() - started)
                if count == 1:
                    applied.append(await asyncio.wait_for(arrived, 300) - started)
                await all_run(digest)
        commits = len(await checkout.subjects()) / rounds
    await in_parallel(map(cluster.delete, apps))
    return [case.title, summary(committed, " s"), summary(applied, " s") if applied else "", f"{commits:g}"]


async def _start(sandbox: Sandbox, rig: Rig, namespace: str, url: str, token: str) -> Service:
    config = sandbox.subfolder("config") / "git.yaml"
    config.write_text(json.dumps({"ops": {"url": url, "paths": {"*": ["apps"]}}}))
    flags = ("--namespace", namespace, "--poll-interval", 0, "--git-config", config)
    env = IN_MEMORY | {"TAGWAKE_GIT_TOKEN_OPS": token, "PATH": await with_renderers()}
    return await Service.start(sandbox, "run", rig.cluster.kubeconfig, *flags, env=env, program=[rig.tagwake])


async def _pushed(service: Service) -> float:
    return await service.metric("tagwake_commits_total", outcome="pushed")


async def _has_pushed(service: Service, before: float) -> bool:
    return await _pushed(service) > before


if __name__ == "__main__":
    run_tool(_main(int(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3])))
