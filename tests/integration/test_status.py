"""The filters of `status`, and its watch, against the real API server and a real registry."""

import asyncio
import json
import signal
import subprocess
from datetime import timedelta

import pytest

from tagwake.model.names import FREEZE, ROLLOUT
from tagwake_cli.commands.status import StatusFlags, status, watch
from tools.sandbox.objects import PAUSED, digest, set_image, workload
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy
from tools.sandbox.service import TAGWAKE


@pytest.fixture
async def counted(sandbox, registry):
    return await Proxy.start(sandbox, f"http://{registry.host}")


async def test_filters_come_before_the_registry_and_decide_the_exit_code(cluster, ns, registry, counted, tagwake):
    web, lost = (f"{counted.host}/{ns}/{name}:prod" for name in ("web", "lost"))
    await registry.push(f"{ns}/web", "prod")
    old = {"web": f"{web}@{digest(ns)}"}
    await cluster.create(workload("canary", ns, "*", old))
    made = await cluster.create(
        workload("web", ns, "*", old, labels={"team": "shop"}, annotations={ROLLOUT: "after: deploy/canary"})
    )
    await cluster.create(workload("lost", ns, "*", {"web": lost}))

    def run(*words, **options):
        return tagwake("status", "--insecure-registry", counted.host, *words, **options)

    (row,), of_image, nothing, selector, typo = await asyncio.gather(
        run("-l", "team in (shop,web)", "-o", "json"),
        run("--image", web, "-o", "json"),
        run("--state", "failed"),
        run("-l", "team in shop", code=2),
        run("--state", "gated,faild", code=2),
    )
    assert counted.count("HEAD", "/lost/") == 0
    assert (row["workload"], row["reason"].endswith("canary has not been healthy on it")) == ("deploy/web", True)
    assert (row["writtenAt"], row["nextSince"]) == (made["metadata"]["managedFields"][0]["time"], None)
    assert [each["workload"] for each in of_image] == ["deploy/canary", "deploy/web"]
    assert (nothing.out, nothing.err) == ("", f'No trigger in the namespace {ns} matches --state "failed".\n')
    assert selector.err.startswith('error: -l: "team in shop" is not a label selector')
    assert all(word in typo.err for word in ('"faild"', "registry-error", "soaking"))
    rows = await run("--state", "registry-error,failed", "--state", "gated", "-o", "json", code=1)
    assert [each["workload"] for each in rows] == ["deploy/lost", "deploy/web"]


async def test_a_watch_follows_workloads_tags_and_time_and_outlives_its_connections(
    cluster, ns, api, registry, counted, clock, capsys, sandbox
):
    tag, printed, said = f"{counted.host}/{ns}/web:prod", [], []
    first = f"{tag}@{await registry.push(f'{ns}/web', 'prod')}"
    web = await cluster.create(workload("web", ns, "*", {"web": first}, labels={"team": "shop"}))
    await cluster.create(workload("other", ns, "*", {"web": first}))
    words = ["--kubeconfig", str(cluster.write_kubeconfig(url=api.url, namespace=ns)), "-w", "-o", "json"]
    words += ["-l", "team=shop", "--insecure-registry", counted.host]
    task = asyncio.create_task(watch(StatusFlags.checked(status.make_context("status", words).params), clock))
    sandbox.push_async_callback(asyncio.wait, [task])
    sandbox.callback(task.cancel)

    def read():
        assert not task.done(), task.result()
        out, err = capsys.readouterr()
        printed.extend(map(json.loads, out.splitlines()))
        said.append(err)
        return "".join(said)

    async def shows(**fields):
        def is_last():
            read()
            return printed and printed[-1].items() >= fields.items()

        await until(is_last, f"a row with {fields}")

    await shows(change="added", state="current")
    ends = f"{clock.now() + timedelta(minutes=10):%FT%TZ}"
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns}}
    await cluster.patch(namespace, {"metadata": {"annotations": {FREEZE: json.dumps({"until": ends})}}})
    second = f"{tag}@{await registry.push(f'{ns}/web', 'prod', 'second')}"
    assert counted.count("HEAD") == 1
    clock.skip(30)
    await shows(change="changed", state="gated", next=second)
    clock.skip(600)
    await shows(state="pending")

    async def hang_up(request):
        request.transport.abort()
        await asyncio.Future()

    api.intercept = hang_up
    api.cut()
    await until(lambda: "the rows may be out of date" in read(), "the warning")
    third = f"{tag}@{await registry.push(f'{ns}/web', 'prod', 'third')}"
    await cluster.patch(web, set_image(third))
    api.intercept = None
    await shows(state="current", running=third)
    await cluster.patch(web, {"metadata": {"labels": {"team": None}}})
    await shows(change="removed")

    assert {each["workload"] for each in printed} == {"deploy/web"}
    assert "The rows are up to date again" in read()
    assert counted.count("HEAD") <= 5


@pytest.mark.parametrize("end", ["interrupt", "closed pipe"])
async def test_a_watch_ends_quietly(cluster, ns, end):
    await cluster.create(workload("web", ns, "*", {"web": "127.0.0.1:1/web:prod"}, labels={PAUSED: "true"}))
    command = (TAGWAKE, "status", "-w", "--offline", "--kubeconfig", cluster.write_kubeconfig(namespace=ns))
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            assert (await asyncio.to_thread(child.stdout.readline)).startswith("TIME")
            child.send_signal(signal.SIGINT) if end == "interrupt" else child.stdout.close()
            await until(lambda: child.poll() is not None, "the watch to end")
        finally:
            child.kill()
        assert (child.returncode, child.stderr.read()) == (0, "")
