"""What health costs: a real rollout, on a cluster of its own in which controllers replace the pods."""

import json
import time
from collections.abc import Sequence

from tagwake.model.names import ROLLOUT
from tools.bench.contenders import EMBEDDED, Contender, quiet
from tools.bench.report import ratio, summary, table
from tools.bench.rig import Rig, Samples
from tools.bench.rounds import fresh_digest, rotated
from tools.sandbox.cluster import Cluster, Json, in_parallel
from tools.sandbox.kubelet import Kubelet
from tools.sandbox.objects import STAMP, images_of, install_definitions, workload
from tools.sandbox.process import Sandbox, until

WORKLOADS = 300
_TAG = "registry.example/shop/base:stable"
_RELEASED, _PLAIN, _WITH_RULES = "The last release, without rules", "Without rules", "`onFailure: rollback`"
_COLUMNS = {
    "rolled": ("Until all pods are replaced", " s"),
    "cpu": ("Own CPU per workload", " ms"),
}


async def with_pods(rig: Rig, rounds: int) -> None:
    assert rig.released
    names, samples = [f"web-{n}" for n in range(rig.scaled(WORKLOADS))], Samples(list)
    async with Sandbox() as sandbox:
        cluster, cases = await Cluster.start(sandbox), []
        await install_definitions(cluster)
        await cluster.start_control_plane(sandbox)
        kubelet = await Kubelet.start(sandbox, cluster)
        for number, case in enumerate((_RELEASED, _PLAIN, _WITH_RULES)):
            namespace = await cluster.create_namespace(f"pods-{number}")
            notes = {ROLLOUT: "onFailure: rollback"} if case == _WITH_RULES else {}
            await in_parallel(cluster.create(workload(n, namespace, f"web={_TAG}", annotations=notes)) for n in names)
            contender = Contender(EMBEDDED, cluster, namespace, rig.released if case == _RELEASED else rig.tagwake)
            await contender.start(sandbox, (), ("--poll-interval", 0))
            cases.append((case, contender))
        for turn in range(-1, rounds):  # the first round only warms up
            for case, contender in rotated(cases, turn):
                found = await _rollout(contender, names, has_rules=case == _WITH_RULES)
                for work, value in found.items() if turn >= 0 else ():
                    samples[work, case].append(value)
        kubelet.check()
    rig.tables["pods"] = _table(samples, [case for case, _ in cases])


async def _rollout(contender: Contender, names: Sequence[str], *, has_rules: bool) -> dict[str, float]:
    digest, path = fresh_digest(), f"/apis/apps/v1/namespaces/{contender.namespace}/deployments"

    async def deployments() -> list[Json]:
        listed: list[Json] = (await contender.cluster.request("GET", path))["items"]
        return listed

    async def have_rolled() -> bool:
        return all(_has_rolled(each, digest) for each in await deployments())

    async def are_recorded() -> bool:
        stamps = (json.loads(each["metadata"]["annotations"][STAMP]) for each in await deployments())
        return all(each["web"].get("standing") == "proven" for each in stamps)

    async def have_soaked() -> bool:
        return await contender.reactor.metric("tagwake_workloads", health="healthy") >= len(names)

    async def are_told() -> bool:
        return await contender.events_written() >= expected

    expected = await contender.events_written() + len(names)
    before, started = contender.cpu_seconds(), time.perf_counter()
    await contender.move(_TAG, digest, names)
    await until(have_rolled, "the pods to be replaced", 300, every=0.5)
    rolled = time.perf_counter() - started
    await until(have_soaked, "the soaks to end", 120, every=0.5)
    if has_rules:
        await until(are_recorded, "the health to be recorded", 120, every=0.5)
    await until(are_told, "each patch's Event", 120, every=0.5)
    await quiet(contender.processes, 1.5)  # longer than the last Events are held back
    return {"rolled": rolled, "cpu": 1000 * (contender.cpu_seconds() - before) / len(names)}


def _has_rolled(deployment: Json, digest: str) -> bool:
    status = deployment["status"]
    counts = [status.get(name) for name in ("replicas", "updatedReplicas", "availableReplicas")]
    is_seen = status.get("observedGeneration") == deployment["metadata"]["generation"]
    return images_of(deployment)[0].endswith(digest) and is_seen and counts == [1, 1, 1]


def _table(samples: Samples, cases: Sequence[str]) -> str:
    def cell(work: str, case: str, unit: str) -> str:
        values, base = samples[work, case], samples[work, _RELEASED]
        return summary(values, unit) + ("" if case == _RELEASED else f"<br>{ratio(values, base)}")

    rows = ([case, *(cell(work, case, unit) for work, (_, unit) in _COLUMNS.items())] for case in cases)
    return table(["300 Deployments", *(title for title, _ in _COLUMNS.values())], *rows)
