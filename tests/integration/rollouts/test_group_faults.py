"""No migration runs twice and no group stays split, whenever the services are killed or the log is lost."""

import asyncio
import random
import shutil

import pytest

from tests.integration.rollouts.pipeline import Pipeline
from tools.sandbox.broker import admin_client
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.process import until
from tools.sandbox.service import Service

pytestmark = [pytest.mark.pipeline, pytest.mark.timeout(400, func_only=True)]
MEMBERS = ("api", "worker", "mail", "search")


@pytest.fixture
def brokers_if_any(request, mode):
    return request.getfixturevalue("brokers") if mode == "kafka" else None


@pytest.mark.parametrize("mode", ["disk", "kafka"])
async def test_kills_and_lost_logs_at_random_points(
    mode, shop, sandbox, cluster, registry, kubelet, ns, tmp_path, brokers_if_any
):
    seeded, pipeline, data = random.Random(9), Pipeline(shop, registry), tmp_path / "data"
    await pipeline.push(0, (*MEMBERS, "migrate"))
    stage = await pipeline.add_stage(ns, members=MEMBERS)
    watching = (
        "-n",
        ns,
        "--poll-interval",
        0.2,
        "--allow-registry",
        registry.host,
        "--insecure-registry",
        registry.host,
    )
    slowly = ("--max-patches-per-minute", 240)  # so that a kill can fall between two members
    if mode == "kafka":
        log = ("--brokers", brokers_if_any, "--cluster", ns)
        commands = [("indexer", *log, *watching), ("reactor", *log, *slowly), ("reactor", *log, *slowly)]
    else:
        commands = [("run", "--data-dir", data, *watching, *slowly)]
    kubeconfig = cluster.write_kubeconfig(namespace=ns)
    services = [await Service.start(sandbox, name, kubeconfig, *flags) for name, *flags in commands]
    shop.app = services[0]
    await pipeline.proves(ns, 0)

    async def has_job(number):
        return len(await pipeline.jobs(ns)) >= number

    async def has_begun(number):
        return any([await each.image() == pipeline.images[name, number] for name, each in stage.items()])

    async def lose_the_log():
        if mode == "kafka":
            async with admin_client(brokers_if_any) as admin:
                await admin.delete_topics([f"tagwake.{ns}.{topic}" for topic in ("triggers", "images", "facts")])
        else:
            shutil.rmtree(data)

    points = [(has_job, False), (has_begun, True), (has_job, True), (has_begun, False)]
    points += [] if mode == "kafka" else seeded.choices(points, k=4)  # there each kill costs a Lease
    for number, (point, loses_log) in enumerate(points, 1):
        await pipeline.push(number, MEMBERS)
        await pipeline.push(number, ["migrate"], migrate=Behaviour.COMPLETES)
        await until(lambda point=point, number=number: point(number), f"{point.__name__} {number}", 90)
        await asyncio.sleep(seeded.uniform(0, 1.5 if point is has_job else 0.2))
        killed = services if loses_log else [services[0] if point is has_job else services[-1]]
        for each in killed:
            each.process.kill()
        if point is has_begun:  # only the stamps now know what the rest are to get
            await pipeline.push(100 + number, MEMBERS[1:])
        if loses_log:
            await lose_the_log()
        for each in killed:
            each.process.start()
        await asyncio.gather(*(each.ready() for each in killed))
        await pipeline.proves(ns, number)
        assert await pipeline.migrations(ns) == list(range(1, number + 1))
    assert await pipeline.ever_ran(ns) == set(range(len(points) + 1))
