"""What Followers cost: their writes during a release and at rest, and `status` on a large cluster."""

import asyncio
import time
from collections.abc import Sequence

from tagwake.model.follower import RECENT_OUTCOMES
from tagwake.model.names import ROLLOUT
from tools.bench.contenders import quiet
from tools.bench.crowd import settle
from tools.bench.report import ratio, summary, table
from tools.bench.rig import Rig
from tools.bench.rounds import fresh_digest
from tools.bench.sizes import cpu_of
from tools.sandbox.cluster import Cluster, Json, in_parallel
from tools.sandbox.kubelet import Kubelet
from tools.sandbox.objects import install_definitions, workload
from tools.sandbox.process import Sandbox, execute, until
from tools.sandbox.programs import program
from tools.sandbox.service import IN_MEMORY, Service

NAMESPACES, IN_EACH, WITH_PODS = 100, 100, 20
_TAG = "registry.example/shop/base:stable"
_REST_SECONDS = 60
_RULES = {"plain": "", "approved": "approval: required\nonFailure: rollback"}


async def followers(rig: Rig, rounds: int) -> None:
    rows = [*await _writes(rig), *await _reads(rig, rounds)]
    rig.tables["followers"] = table(["Work", "Measured", "Against"], *rows)


async def _start(rig: Rig, sandbox: Sandbox, cluster: Cluster) -> Service:
    return await Service.start(
        sandbox, "run", cluster.kubeconfig, "--poll-interval", 0, env=IN_MEMORY, program=[rig.tagwake]
    )


async def _listed(cluster: Cluster, namespace: str) -> list[Json]:
    listed: list[Json] = (await cluster.request("GET", f"/apis/tagwake.dev/v1/namespaces/{namespace}/followers"))[
        "items"
    ]
    return listed


async def _all_show(cluster: Cluster, namespace: str, count: int, **words: str) -> None:
    async def do() -> bool:
        return sum(words.items() <= each["status"].items() for each in await _listed(cluster, namespace)) == count

    await until(do, f"the Followers in {namespace} to say {words}", 600, every=0.5)


async def _writes(rig: Rig) -> list[list[str]]:
    """Counts by each Follower's generation, on a cluster in which pods are replaced."""
    async with Sandbox() as sandbox:
        cluster = await Cluster.start(sandbox)
        await install_definitions(cluster)
        await cluster.start_control_plane(sandbox)
        await Kubelet.start(sandbox, cluster)
        service = await _start(rig, sandbox, cluster)
        first = await service.announce(_TAG, fresh_digest())
        for namespace, rules in _RULES.items():
            await cluster.create_namespace(namespace)
            notes = {ROLLOUT: rules} if rules else {}
            things = (workload(f"web-{n}", namespace, "*", {"web": first}, annotations=notes) for n in range(WITH_PODS))
            await in_parallel(map(cluster.create, things))

        async def generations(digest: str) -> dict[str, list[int]]:
            for namespace in _RULES:
                await _all_show(cluster, namespace, WITH_PODS, health="healthy", version=digest[7:19])
            await quiet([service.process], 4)
            return {name: [each["metadata"]["generation"] for each in await _listed(cluster, name)] for name in _RULES}

        before = await generations(first.partition("@")[2])
        image = await service.announce(_TAG, digest := fresh_digest())
        await _all_show(cluster, "approved", WITH_PODS, waitsFor="approval")
        await execute(rig.tagwake, "approve", "--image", image, "-n", "approved", "--kubeconfig", cluster.kubeconfig)
        after = await generations(digest)
        await asyncio.sleep(_REST_SECONDS)
        rested = await generations(digest)

    def most(earlier: dict[str, list[int]], later: dict[str, list[int]], *names: str) -> str:
        return str(max(new - old for name in names for old, new in zip(earlier[name], later[name], strict=True)))

    return [
        ["Most writes of one Follower, for a plain release", most(before, after, "plain"), "3 phases"],
        ["The same, for a release that waits for approval", most(before, after, "approved"), "4 phases"],
        ["The same, in a minute at rest", most(after, rested, *_RULES), ""],
    ]


async def _reads(rig: Rig, rounds: int) -> list[list[str]]:
    async with Sandbox() as sandbox:
        cluster, image = await Cluster.start(sandbox), f"{_TAG}@{fresh_digest()}"
        await install_definitions(cluster)
        namespaces = [await cluster.create_namespace(f"team-{n}") for n in range(rig.scaled(NAMESPACES))]

        async def create(namespace: str, number: int) -> None:
            await settle(cluster, await cluster.create(workload(f"web-{number}", namespace, "*", {"web": image})))

        await in_parallel(create(namespace, number) for namespace in namespaces for number in range(IN_EACH))
        service = await _start(rig, sandbox, cluster)
        await service.announce(_TAG, digest := fresh_digest())
        for namespace in namespaces:
            await _all_show(cluster, namespace, IN_EACH, state="current", version=digest[7:19])
        for namespace in namespaces:
            deployments = await cluster.request("GET", f"/apis/apps/v1/namespaces/{namespace}/deployments")
            await in_parallel(settle(cluster, each) for each in deployments["items"])
        for namespace in namespaces:
            await _all_show(cluster, namespace, IN_EACH, health="healthy")
        rows = await _time_status(rig, cluster, service, namespaces, rounds, "after one release")
        for namespace in namespaces:
            listed = await _listed(cluster, namespace)
            await in_parallel(cluster.patch(each, {"outcomes": _filled(each["outcomes"])}) for each in listed)
        return rows + await _time_status(rig, cluster, service, namespaces, rounds, "with 20 outcomes each")


def _filled(outcomes: list[Json]) -> list[Json]:
    return (outcomes * RECENT_OUTCOMES)[:RECENT_OUTCOMES]


async def _time_status(
    rig: Rig, cluster: Cluster, service: Service, namespaces: Sequence[str], rounds: int, case: str
) -> list[list[str]]:
    async def seconds(*command: object) -> float:
        started = time.perf_counter()
        result = await execute(*command, "--kubeconfig", cluster.kubeconfig)
        took = time.perf_counter() - started
        assert (len(result.out.splitlines()), result.err) == (len(namespaces) * IN_EACH + 1, ""), result.err
        return took

    await quiet([service.process, cluster.apiserver], 3)
    kubectl = (await program("kubectl"), "get", "deploy", "-A", f"--cache-dir={cluster.folder / 'kubectl'}")
    one, ours, theirs = [], [], []
    for _ in range(rounds + 1):  # the first only warms up
        one.append(await cpu_of(rig.tagwake, "status", "-n", namespaces[0], "--kubeconfig", cluster.kubeconfig))
        ours.append(await seconds(rig.tagwake, "status", "-A"))
        theirs.append(await seconds(*kubectl))
    against = f"`kubectl get deploy -A`: {summary(theirs[1:], ' s')}<br>{ratio(ours[1:], theirs[1:])}"
    return [
        [f"CPU of `status`, for a namespace of 100, {case}", summary(one[1:], " ms"), ""],
        [f"`status -A` at 10,000, {case}", summary(ours[1:], " s"), against],
    ]
