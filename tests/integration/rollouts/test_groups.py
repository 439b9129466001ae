"""One commit of two services and a migration, on the real controllers."""

import json

import pytest
from aiokafka.partitioner import DefaultPartitioner

from tests.integration.rollouts.pipeline import MEMBERS, Pipeline, commit
from tests.integration.rollouts.support import on_both_logs
from tests.support import ROOT
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import suspended_cron_job
from tools.sandbox.process import until

pytestmark = pytest.mark.pipeline


@pytest.fixture
async def pipeline(fleet, registry):
    made = Pipeline(fleet, registry)
    await made.push(0)
    return made


@pytest.fixture
async def stage(pipeline, fleet, registry, ns):
    made = await pipeline.add_stage(ns)
    await fleet.start(poll=registry.host)
    await pipeline.proves(ns, 0)
    return made


async def spread_over_reactors(fleet, namespace):
    """Returns names for the members, such that on Kafka each is on another reactor."""

    def owner(name):
        key = f"deployments.apps/{namespace}/{name}".encode()
        partition = DefaultPartitioner()(key, list(range(12)), list(range(12)))
        return next(
            n for n, app in enumerate(fleet.apps) if partition in numbers(app.reactor._entry_reader._partitions)
        )

    def numbers(partitions):
        return {getattr(each, "partition", each) for each in partitions}

    if len(fleet.apps) == 1:
        return MEMBERS
    return "api", next(name for n in range(99) if owner(name := f"worker-{n}") != owner("api"))


@on_both_logs
async def test_a_commit_goes_through_three_stages_on_one_approval_and_a_crash_takes_all_back(
    pipeline, fleet, registry, tagwake, ns, log
):
    dev, staging, prod = ns, await fleet.add_namespace("staging"), await fleet.add_namespace("prod")
    await fleet.start(poll=registry.host)
    api, worker = members = await spread_over_reactors(fleet, dev)
    names = (*members, "migrate")
    await pipeline.push(0, {worker} - set(MEMBERS))
    for namespace, rules in ((dev, ""), (staging, f"after: {dev}"), (prod, f"after: {staging}\napproval: required")):
        await pipeline.add_stage(namespace, rules, members)
    for namespace in pipeline.stages:
        await pipeline.proves(namespace, 0)

    await pipeline.push(1, [api])
    await pipeline.stages[dev][api].shows(waitsFor="group", next=commit(1)[:12])
    await pipeline.push(1, names[1:])
    await pipeline.proves(staging, 1)
    await pipeline.stages[prod][worker].shows(waitsFor="approval")
    assert await pipeline.migrations(prod) == []
    approved = await tagwake("approve", "group/core", "-n", prod, commit(1)[:7], "--reason", "it is Friday")
    assert approved.out.startswith(f"group/core in {prod} may take {commit(1)[:12]}")
    waited = await tagwake("wait", "group/core", commit(1)[:7], "-n", prod)
    assert waited.out == f"{commit(1)[:12]} has rolled out; 1 of 1 done: 1 healthy\n"
    await pipeline.proves(prod, 1)
    (approval,) = json.loads((await fleet.cluster.kubectl("get", "approvals", "-n", prod, "-o", "json")).out)["items"]
    assert (approval["spec"]["workload"], approval["status"]["state"]) == ("group/core", "Applied")

    await pipeline.push(2, names, **{worker: Behaviour.CRASH_LOOPING})
    await pipeline.gets(dev, 2)
    await pipeline.gets(dev, 1)
    await tagwake("wait", "group/core", commit(2)[:7], "-n", dev, code=1)
    await tagwake("wait", pipeline.images[api, 2], "-n", dev, code=1)
    assert "has run, and nothing undoes that" in (await pipeline.stages[dev][api].told("RolledBack"))[0]
    await pipeline.push(3, names)
    await pipeline.proves(staging, 3)
    assert [await pipeline.ever_ran(each) for each in pipeline.stages] == [{0, 1, 2, 3}, {0, 1, 3}, {0, 1}]
    assert [await pipeline.migrations(each) for each in pipeline.stages] == [[1, 2, 3], [1, 3], [1]]
    if log == "kafka":
        assert all(any(f"/{dev}/" in key and "cronjobs" not in key for key in app.results) for app in fleet.apps)


async def test_commands_speak_of_the_group_as_one_thing(pipeline, stage, tagwake, ns):
    await pipeline.push(1)
    await pipeline.proves(ns, 1)
    await pipeline.push(2, ["api"])
    await stage["api"].shows(waitsFor="group", next=commit(2)[:12])
    one, two = commit(1)[:12], commit(2)[:12]
    status = (await tagwake("status", "group/core")).out
    assert (status.count("\ndeploy/"), status.count("is held"), "cj/migrate  " in status) == (2, 1, False)
    assert f"{ns} group/core: on {one}, which is proven\n  {two} is held\n    group: the version" in status
    explained = await tagwake("explain", "group/core", "-o", "json")
    assert (explained["release"]["version"], explained["proven"], len(explained["members"])) == (commit(1), True, 2)
    assert f"group/core   {one} -> {two} (group)" in (await tagwake("where", "-n", ns)).out
    assert (await tagwake("where", one, "-n", ns)).out.count("group/core") == 1
    history = (await tagwake("history", "group/core", "--type", "updated")).out
    assert (history.count("group/core"), f"{one}: deploy/api, deploy/worker" in history) == (2, True)
    assert "is not yet in" in (await tagwake("approve", "group/core", two, code=2)).err
    assert "its groups are core" in (await tagwake("pause", "group/cor", code=2)).err


async def test_a_group_is_rejected_approved_rolled_back_and_paused_by_its_name(pipeline, stage, tagwake, ns):
    await pipeline.push(1)
    await pipeline.proves(ns, 1)
    assert "has run, and nothing undoes that" in (await tagwake("reject", "group/core")).out
    await pipeline.proves(ns, 0)
    await tagwake("reject", "group/core")
    await tagwake("approve", "group/core", commit(1)[:7])
    await pipeline.proves(ns, 1)
    await tagwake("rollback", "group/core")
    await pipeline.proves(ns, 0)
    await tagwake("resume", "group/core")
    await pipeline.proves(ns, 1)

    await tagwake("pause", stage["worker"].target)
    await pipeline.push(2)
    await stage["api"].shows(waitsFor="group", next=commit(2)[:12])
    assert "deploy/worker is paused" in (await tagwake("wait", "group/core", "--timeout", "20s", code=1)).out
    await tagwake("resume", "group/core")
    await pipeline.proves(ns, 2)
    await stage["worker"].kubectl("rollout", "undo")
    await pipeline.proves(ns, 1)
    assert await pipeline.migrations(ns) == [1, 2]
    assert (
        "is no known version of group/core, which has"
        in (await tagwake("rollback", "group/core", "--to", commit(9), code=2)).err
    )
    assert "name each member" in (await tagwake("unfollow", "group/core", code=2)).err

    await pipeline.push(2, ["api"])
    await stage["api"].shows(state="broken")
    assert "push a new commit" in (await tagwake("wait", "group/core", "--timeout", "1s", code=1)).out


async def test_a_migration_that_fails_rolls_nothing_until_an_approval_tries_it_again(
    pipeline, stage, kubelet, tagwake, ns
):
    await pipeline.push(1, migrate=Behaviour.CRASH_LOOPING)
    failed = await tagwake("wait", "group/core", commit(1)[:7], code=1)
    (job,) = await pipeline.jobs(ns)
    assert f"kubectl logs job/{job['metadata']['name']} -n {ns}" in failed.out
    await stage["api"].until(stage["api"].rejected, "reject the version")
    assert (await pipeline.ever_ran(ns), "ownerReferences" in job["metadata"]) == ({0}, False)
    assert "failed" in (await tagwake("history", "group/core", "--type", "failed")).out

    kubelet.behave(pipeline.images["migrate", 1], Behaviour.SLOW, 600)
    await until(lambda: approved_again(pipeline, tagwake, ns), "a second attempt", every=1)
    assert "ttlSecondsAfterFinished" not in (await pipeline.jobs(ns))[1]["spec"]
    await until(lambda: has_pods(pipeline, ns, 2), "its pod")
    kubelet.behave(pipeline.images["migrate", 1], Behaviour.COMPLETES, 0.1)
    await pipeline.proves(ns, 1)

    async def have_expiry():
        return all("ttlSecondsAfterFinished" in each["spec"] for each in await pipeline.jobs(ns))

    await until(have_expiry, "both Jobs to get a TTL")
    assert [each["metadata"]["name"][-2:] for each in await pipeline.jobs(ns)] == ["-1", "-2"]


async def approved_again(pipeline, tagwake, namespace):
    """An approval within a second of the Job's start cannot be told from the one that led to it."""
    if len(await pipeline.jobs(namespace)) == 1:
        await tagwake("approve", "group/core", commit(1)[:7])
    return len(await pipeline.jobs(namespace)) == 2


async def has_pods(pipeline, namespace, count):
    return len(await pipeline.migrations(namespace)) == count


async def test_without_the_right_or_the_cron_job_it_holds_and_says_so(
    pipeline, fleet, registry, cluster, own_account, ns
):
    stage = await pipeline.add_stage(ns)
    await fleet.start(poll=registry.host, token=own_account)
    await pipeline.proves(ns, 0)
    await pipeline.push(1)

    async def says(words):
        await fleet.holds(stage["api"], pipeline.images["api", 1], "before", saying=words)

    await says("tagwake may not run Jobs in this namespace")
    await cluster.kubectl("patch", "cronjob/migrate", "-n", ns, "-p", '{"spec": {"suspend": false}}')
    await cluster.kubectl("apply", "-f", ROOT / "k8s/components/jobs/rbac.yaml")
    await cluster.kubectl(
        "create", "rolebinding", "jobs", "-n", ns, "--clusterrole=tagwake-jobs", f"--serviceaccount={ns}:limited"
    )
    await says("is not suspended")
    await cluster.kubectl("delete", "cronjob/migrate", "-n", ns)
    await says("there is no CronJob migrate")
    await cluster.create(suspended_cron_job("migrate", ns, pipeline.tag("migrate"), "*"))
    await pipeline.proves(ns, 1)
