"""`tagwake run --data-dir`: what a kill, a full disk and a stop may not change."""

import asyncio
import contextlib
import itertools
import resource

import aiohttp
import pytest

from tagwake.model.release import ImageEvent
from tagwake.model.source import SourceKey
from tagwake.topics import Topic
from tagwake.topics.sqlite.log import SqliteLog
from tagwake.topics.views import image_record
from tests.support import D1, D2, R
from tools.sandbox.objects import PAUSED, digest, images_of, workload
from tools.sandbox.service import Service

TAG, OLD = f"{R}:prod", f"{R}:prod@{D1}"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def log_flags(folder):
    return lambda: ("--data-dir", folder)


@pytest.fixture
async def service(sandbox, cluster, ns, folder):
    flags = ("--namespace", ns, "--poll-interval", 0, "--data-dir", folder)
    return await Service.start(sandbox, "run", cluster.write_kubeconfig(namespace=ns), *flags)


async def known_images(service):
    async with service.session.get(f"{service.url}/v1/images", raise_for_status=True) as response:
        return {f"{each['name']}@{each['image'].partition('@')[2]}" for each in (await response.json())["images"]}


async def test_a_kill_loses_no_acknowledged_announcement_and_frees_the_folder(service, tagwake, folder):
    acknowledged, numbers = set(), itertools.count()

    async def announce():
        with contextlib.suppress(aiohttp.ClientConnectionError):
            for n in numbers:
                acknowledged.add(await service.announce(f"{R}-{n}:prod", digest(n)))
                if len(acknowledged) == 200:
                    service.process.kill()

    second = await tagwake("run", "--data-dir", folder, "--poll-interval", 0, "--listen", service.address, code=2)
    assert second.err.splitlines()[1:] == [
        f"error: another tagwake is using {folder}; stop it, or choose another --data-dir"
    ]
    await asyncio.gather(*(announce() for _ in range(8)))
    service.process.start()
    await service.ready()
    assert len(acknowledged) >= 200
    assert acknowledged <= await known_images(service)


async def test_without_room_nothing_is_acknowledged_and_with_room_all_goes_on(service, cluster, ns, rolled):
    pid = service.process.child.pid
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (100_000, limits[1]))  # which its log stays under
    acknowledged = set()

    async def fill():
        for n in range(1000):
            acknowledged.add(await service.announce(f"{R}-{n}:prod", digest(n)))

    for _ in range(3):
        with pytest.raises(aiohttp.ClientResponseError, match="503"):
            await fill()
    web = await cluster.create(workload("web", ns, f"web={TAG}", {"web": OLD}))
    assert (await service.is_ready(), await service.metric("tagwake_topic_reachable")) == (False, 0)
    assert await known_images(service) == acknowledged

    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    await service.ready()
    await rolled(web, await service.announce(TAG, D2))
    assert await service.process.terminate() == 0
    output = service.process.output()
    assert (output.count("cannot store anything"), "Traceback" in output) == (1, False)


async def test_what_changed_while_it_was_down_holds_from_the_first_moment(cluster, ns, start, tagwake, rolled, folder):
    spaces = {each: await cluster.create_namespace(f"{ns}-{each}") for each in ("frozen", "ruled", "paused", "dropped")}
    flags = [f"--namespace={each}" for each in spaces.values()]
    free, *held = [
        await cluster.create(workload("web", each, f"web={TAG}", {"web": OLD})) for each in (ns, *spaces.values())
    ]
    app = await start(*flags)
    await app.settled()
    await app.stop()

    await tagwake("freeze", "-n", spaces["frozen"])
    await cluster.kubectl("annotate", "namespace", spaces["ruled"], "tagwake.dev/rollout=approval: required")
    await cluster.patch(held[2], {"metadata": {"labels": {PAUSED: "true"}}})
    async with SqliteLog.open(folder) as log:  # as if it was acknowledged just before the end
        await log.append(Topic.IMAGES, [image_record(ImageEvent(SourceKey.named(TAG), f"{R}@{D2}"))])

    app = await start(*flags[:-1])
    await rolled(free, f"{TAG}@{D2}")
    await app.settled()
    assert [images_of(await cluster.get(each)) for each in held] == [[OLD]] * 4
    known = {entry.workload.namespace for entry in app.reactor._entries.cache.entries.values()}
    assert known == {ns, *spaces.values()} - {spaces["dropped"]}
