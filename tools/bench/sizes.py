"""Work that once cost the square of its input, at a small size and at a large one."""

import itertools
import resource
from collections.abc import Awaitable, Callable

from tools.bench.contenders import exact_cpu_seconds, quiet
from tools.bench.crowd import CROWD, Follower, serve_crowd
from tools.bench.report import figure, summary, table
from tools.bench.rig import Rig
from tools.bench.rounds import fresh_digest
from tools.sandbox.cluster import Cluster, Json, in_parallel
from tools.sandbox.objects import digest, workload
from tools.sandbox.process import Sandbox, execute
from tools.sandbox.service import IN_MEMORY, Service

REPOSITORY = "127.0.0.1:1/shop/web"
OLD, NEW = (f"{REPOSITORY}:prod@{digest(each)}" for each in ("old", "new"))

_Measure = Callable[[Rig, int, int], Awaitable[list[float]]]  # by the size and the rounds, in milliseconds of CPU


async def create_rollouts(cluster: Cluster, namespace: str, numbers: range) -> None:
    """Deployments that CI has just moved from OLD to NEW, each with a pod of either ReplicaSet."""

    def owned(thing: Json, owner: Json, number: int) -> Json:
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
        thing["metadata"] |= {
            "ownerReferences": [reference | {key: owner["metadata"][key] for key in ("name", "uid")}],
            "annotations": {"deployment.kubernetes.io/revision": str(number)},
        }
        return thing

    async def create(name: str) -> None:
        deployment = await cluster.create(workload(name, namespace, "*", {"web": NEW}))
        for number, image in enumerate((OLD, NEW), 1):
            replica_set, pod = (
                workload(f"{name}-{number}", namespace, None, {"web": image}, kind=kind, labels={"app": name})
                for kind in ("ReplicaSet", "Pod")
            )
            await cluster.create(owned(pod, await cluster.create(owned(replica_set, deployment, number)), number))

    await in_parallel(create(f"web-{number}") for number in numbers)


def _command(*words: str) -> _Measure:
    async def measure(rig: Rig, size: int, rounds: int) -> list[float]:
        await create_rollouts(rig.cluster, namespace := await rig.namespace(), range(size))
        command = (rig.tagwake, *words, "-n", namespace, "--kubeconfig", rig.cluster.kubeconfig)
        return [await cpu_of(*command) for _ in range(rounds)]

    return measure


async def _junk(rig: Rig, size: int, rounds: int) -> list[float]:
    return [await cpu_of(rig.tagwake, "replay", "-", stdin="junk\n" * size) for _ in range(rounds)]


async def cpu_of(*command: object, stdin: str = "") -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = await execute(*command, stdin=stdin, check=False)
    assert result.code in (0, 1), result.err
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


async def _chain(rig: Rig, size: int, rounds: int) -> list[float]:
    tag = f"{REPOSITORY}:prod"
    rules = ["approval: required", *(f"after: deploy/service-{number}" for number in range(size - 1))]
    return await _pushes(rig, [Follower(tag, rules=each) for each in rules], [tag], lambda: [tag], rounds)


async def _versions(rig: Rig, size: int, rounds: int) -> list[float]:
    tags = (f"{REPOSITORY}:1.0.{number}" for number in itertools.count())
    known = list(itertools.islice(tags, size))
    follower = Follower(known[-1], "semver:1.x", "approval: required")
    return await _pushes(rig, [follower], known[::-1], lambda: [next(tags), next(tags)], rounds)


async def _pushes(
    rig: Rig, followers: list[Follower], known: list[str], pushed: Callable[[], list[str]], rounds: int
) -> list[float]:
    """The CPU of `tagwake run` for pushes that a gate holds, until their outcomes and Events are written."""
    async with Sandbox() as sandbox:
        config, flags = await serve_crowd(sandbox, rig.cluster, followers), ("-n", CROWD, "--poll-interval", 0)
        service = await Service.start(sandbox, "run", config, *flags, env=IN_MEMORY, program=[rig.tagwake])
        await in_parallel(service.announce(tag, digest(tag)) for tag in known)
        samples = []
        for _ in range(rounds + 1):
            before = exact_cpu_seconds(service.process)
            for tag in pushed():
                await service.announce(tag, fresh_digest())
            await quiet([service.process], 1.5)
            samples.append(1000 * (exact_cpu_seconds(service.process) - before))
        return samples[1:]  # the first only warms up


_WORKS: dict[str, tuple[_Measure, int, int]] = {
    "`reject --image`, by Deployments": (_command("reject", "--image", NEW, "--dry-run"), 30, 300),
    "`status`, by rollouts in one namespace": (_command("status", "--offline"), 120, 1_200),
    "A held push, by workloads in a chain of `after`": (_chain, 40, 400),
    "Two held pushes, by known versions": (_versions, 500, 4_000),
    "`replay`, by lines of junk": (_junk, 50_000, 500_000),
}


async def sizes(rig: Rig, rounds: int) -> None:
    rows = []
    for title, (measure, *counts) in _WORKS.items():
        small, large = [await measure(rig, rig.scaled(count), rounds) for count in counts]
        cells = (f"{count:,}: {summary(each, ' ms')}" for count, each in zip(counts, (small, large), strict=True))
        rows.append([title, *cells, f"**{figure(sorted(large)[rounds // 2] / sorted(small)[rounds // 2])}×**"])
    rig.tables["sizes"] = table(["CPU of", "Small", "Large", "Ratio"], *rows)
