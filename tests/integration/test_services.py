"""The services as their own processes, on the real broker."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiokafka import AIOKafkaProducer

from tagwake import __version__
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake.topics.kafka.topics import ensure_topics
from tests.support import D1, D2, ROOT, R
from tools.sandbox.broker import USER, admin_client
from tools.sandbox.objects import FOLLOW, images_of, pod_spec, workload
from tools.sandbox.process import answers, execute, free_port, until
from tools.sandbox.service import AS_HOOK, Service

TAG = f"{R}:prod"
RULE = f"web={TAG}"


@pytest.fixture
def kafka(brokers, ns):
    return "--brokers", brokers, "--cluster", ns


@pytest.fixture
def service(sandbox, cluster, ns, kafka):
    async def service(command, *flags, kubeconfig=None, **options):
        own = ("--namespace", ns, "--poll-interval", 0) if command == "indexer" else ()
        config = kubeconfig or cluster.write_kubeconfig(namespace=ns)
        return await Service.start(sandbox, command, config, *kafka, *own, *flags, **options)

    return service


async def test_a_recording_replayed_through_the_broker_rolls_real_objects(
    cluster, ns, kafka, service, tagwake, rolled, tmp_path
):
    lines = [
        json.loads(line)
        for line in (ROOT / "examples/shop.jsonl").read_text().replace('"shop"', f'"{ns}"').splitlines()
    ]
    live = {}
    for line in lines:
        if (thing := line.get("object")) and thing["kind"] != "ImageStream":
            name = thing["metadata"]["name"]
            if name not in live:
                live[name] = await cluster.create(thing | {"metadata": thing["metadata"] | {"resourceVersion": ""}})
            thing["metadata"]["uid"] = live[name]["metadata"]["uid"]
            if line["type"] == "DELETED":  # the two topics are not ordered, so an image may overtake its tombstone
                await cluster.delete(thing)
    recording = tmp_path / "shop.jsonl"
    recording.write_text("".join(json.dumps(line) + "\n" for line in lines))
    offline = [json.loads(line) for line in (await tagwake("replay", recording, "-o", "json")).out.splitlines()]
    expected = {each["key"].rpartition("/")[2]: each["images"] for each in offline if "images" in each}

    reactor = await service("reactor")
    published = await tagwake("replay", recording, "-o", "json", *kafka)
    assert list(map(json.loads, published.out.splitlines())) == [each for each in offline if "delta" in each]
    web = await rolled(live["web"], expected["web"]["web"], "registry.example/acme/proxy:2")
    assert pod_spec(web)["initContainers"][0]["image"] == expected["web"]["migrate"]
    await rolled(live["worker"], expected["worker"]["worker"])
    await rolled(live["report"], expected["report"]["report"])
    for name in ("cache", "canary"):
        assert (await cluster.get(live[name]))["metadata"]["generation"] == 1
    assert await reactor.process.terminate() == 0


async def test_what_happened_while_the_indexer_was_down_is_swept_up(cluster, ns, kafka, service, rolled, tagwake):
    deleted, stripped, kept = [
        await cluster.create(workload(name, ns, RULE)) for name in ("deleted", "stripped", "kept")
    ]
    await (await service("indexer")).process.terminate()
    await cluster.delete(deleted)
    await cluster.patch(stripped, {"metadata": {"annotations": {FOLLOW: None}}})
    indexer = await service("indexer")
    assert [await indexer.metric("tagwake_deltas_total", type=each) for each in ("Deleted", "Added")] == [2, 0]

    await tagwake("announce", f"{TAG}@{D2}", *kafka)
    reactor = await service("reactor")
    await rolled(kept, f"{TAG}@{D2}")
    assert await reactor.metric("tagwake_triggers") == 1
    assert images_of(await cluster.get(stripped)) == ["placeholder"]


async def test_unreadable_records_are_skipped_counted_and_logged(cluster, ns, brokers, service, rolled):
    thing = await cluster.create(workload("web", ns, RULE))
    await service("indexer")
    reactor = await service("reactor")
    event = {"version": 1, "kind": "DockerImage", "name": TAG, "image": f"{R}@{D1}", "added later": True}
    async with AIOKafkaProducer(bootstrap_servers=brokers, compression_type="zstd") as producer:
        for topic in ("triggers", "images"):
            for value in (b"\xff", b"[]", json.dumps(event | {"version": 2}).encode()):
                await producer.send_and_wait(f"tagwake.{ns}.{topic}", value, b"\xffkey")
        await producer.send_and_wait(f"tagwake.{ns}.images", json.dumps(event).encode(), b"any key")
    await rolled(thing, f"{TAG}@{D1}")

    async def counted():
        return await reactor.metric("tagwake_unreadable_records_total") == 6

    await until(counted, "six skipped records")
    skipped = [line for line in map(json.loads, reactor.process.output().splitlines()) if "unreadable" in line["event"]]
    assert len(skipped) == 6
    assert all({"topic", "partition", "offset", "cause"} <= line.keys() for line in skipped)


async def test_a_dry_run_never_joins_the_group(cluster, ns, brokers, service):
    await cluster.create(workload("web", ns, RULE))
    indexer, reactor = await service("indexer"), await service("reactor", "--dry-run")
    await indexer.announce(TAG, D1)
    await until(lambda: "would patch" in reactor.process.output(), "the dry run's report")
    async with admin_client(brokers) as admin:
        assert not [group for group in await admin.list_consumer_groups() if ns in group[0]]


@pytest.mark.chaos
async def test_a_standby_takes_events_and_takes_over_a_released_lease(cluster, ns, service, rolled):
    leader, standby, _ = await service("indexer"), await service("indexer"), await service("reactor")
    assert [await each.metric("tagwake_leader") for each in (leader, standby)] == [1, 0]
    image = await standby.announce(TAG, D1)
    await rolled(await cluster.create(workload("a", ns, RULE)), image)
    lease = {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": f"tagwake-{ns}", "namespace": ns},
    }
    holder = (await cluster.get(lease))["spec"]["holderIdentity"]
    assert await leader.process.terminate() == 0
    assert (await cluster.get(lease))["spec"].get("holderIdentity") != holder
    await rolled(await cluster.create(workload("b", ns, RULE)), image)


@pytest.mark.chaos
async def test_a_leader_that_cannot_renew_stops_before_another_starts(cluster, ns, api, service):
    leader = await service("indexer", kubeconfig=cluster.write_kubeconfig(url=api.url, namespace=ns))
    standby = await service("indexer")

    async def no_lease(request):
        return web.Response(status=500) if "/leases" in request.path else None

    api.intercept = no_lease
    await until(lambda: standby.metric("tagwake_leader"), "the takeover", 60)
    assert "no longer leading" in leader.process.output()
    assert (await leader.metric("tagwake_leader"), await leader.is_ready()) == (0, True)


@pytest.mark.chaos
async def test_a_hook_gets_503_while_the_broker_is_away(sandbox, cluster, ns, broker):
    flags = ("--brokers", broker.address, "--cluster", ns, "--namespace", ns, "--poll-interval", 0)
    indexer = await Service.start(sandbox, "indexer", cluster.write_kubeconfig(namespace=ns), *flags)
    event = {
        "action": "push",
        "target": {"repository": "a", "tag": "b", "digest": D1},
        "request": {"host": "reg.example"},
    }

    async def status():
        async with indexer.session.post(f"{indexer.url}/hooks/acr", json=event, headers=AS_HOOK) as response:
            return response.status

    async def accepted():
        return await status() == 200

    broker.process.suspend()
    try:
        assert await status() == 503
    finally:
        broker.process.resume()
    await until(accepted, "the broker to be used again", 60)


async def test_the_services_connect_over_tls_with_scram(sandbox, cluster, ns, broker, rolled, tmp_path):
    (tmp_path / "password").write_text(broker.password + "\n")
    flags = (
        "--brokers",
        broker.sasl_address,
        "--cluster",
        ns,
        "--kafka-ca",
        broker.certificates.ca,
        "--kafka-username",
        USER,
    )
    config = cluster.write_kubeconfig(namespace=ns)
    own = ("--kafka-password-file", tmp_path / "password", "--namespace", ns, "--poll-interval", 0)
    indexer = await Service.start(sandbox, "indexer", config, *flags, *own)
    env = {"TAGWAKE_KAFKA_PASSWORD": broker.password, "TAGWAKE_KAFKA_MECHANISM": "SCRAM-SHA-256"}
    reactor = await Service.start(sandbox, "reactor", config, *flags, env=env)
    await rolled(await cluster.create(workload("web", ns, RULE)), await indexer.announce(TAG, D1))
    assert broker.password not in indexer.process.output() + reactor.process.output()


async def test_sasl_plain_client_certificates_and_a_wrong_password(broker, ns, tagwake):
    await ensure_topics(KafkaSettings(brokers=(broker.address,), cluster=ns))
    tls, announce = (
        broker.certificates,
        ("announce", f"{TAG}@{D1}", "--cluster", ns, "--kafka-ca", broker.certificates.ca),
    )
    plain = (*announce, "--brokers", broker.sasl_address, "--kafka-username", USER, "--kafka-mechanism", "PLAIN")
    await tagwake(*plain, env={"TAGWAKE_KAFKA_PASSWORD": broker.password})
    await tagwake(*announce, "--brokers", broker.mtls_address, "--kafka-cert", tls.cert, "--kafka-key", tls.key)
    (line,) = (await tagwake(*plain, env={"TAGWAKE_KAFKA_PASSWORD": "hunter2"}, code=2)).err.splitlines()
    assert "refuses the login by PLAIN" in line
    assert "--kafka-mechanism" in line
    assert "hunter2" not in line


async def test_what_cannot_be_reached_or_is_not_allowed_gives_the_version_and_one_line(
    cluster, ns, kafka, tagwake, account
):
    closed, listen = f"127.0.0.1:{free_port()}", ("--listen", f"127.0.0.1:{free_port()}", "--log-level", "error")
    powerless = cluster.write_kubeconfig(await account(), namespace=ns)
    for arguments, advice in (
        (("run", "--kubeconfig", cluster.write_kubeconfig(url=f"https://{closed}")), "cannot reach the API server at"),
        (("run", "--kubeconfig", cluster.write_kubeconfig("expired")), "renew the credentials"),
        (("run", "--kubeconfig", "missing"), "there is no kubeconfig"),
        (("reactor", "--brokers", closed), "check --brokers"),
        (("notifier",), "--brokers is required"),
        (("admission", "--tls-cert", cluster.kubeconfig, "--tls-key", cluster.kubeconfig), "error: "),
        (("indexer", "--kubeconfig", powerless, *kafka), 'cannot get resource "leases"'),
    ):
        first, line = (await tagwake(*arguments, *listen, code=2)).err.splitlines()
        assert advice in line
        assert json.loads(first).items() >= {"service": arguments[0], "version": __version__}.items()


async def test_sigterm_finishes_the_rollout_under_way(sandbox, cluster, ns):
    things = [await cluster.create(workload(f"web-{n}", ns, RULE)) for n in range(20)]
    flags = ("--namespace", ns, "--poll-interval", 0, "--max-patches-per-minute", 1200)
    app = await Service.start(sandbox, "run", cluster.kubeconfig, *flags)
    assert await app.metric("tagwake_build_info", version=__version__) == 1
    assert await answers(f"{app.url}/healthz")
    image = await app.announce(TAG, D1)
    assert await app.process.terminate() == 0
    assert [images_of(await cluster.get(each)) for each in things] == [[image]] * 20


@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_installed_outside_the_checkout_it_rolls_a_workload(sandbox, cluster, ns, rolled, tmp_path, source):
    uv, copy, venv = Path(sys.executable).with_name("uv"), tmp_path / "copy", tmp_path / "venv"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    if source == "wheel":
        await execute(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=copy)
        (wanted,) = (copy / "dist").glob("*.whl")
    else:
        for step in (
            ("init",),
            ("add", "."),
            ("-c", "user.name=test", "-c", "user.email=test@example.test", "commit", "-m", "Copy"),
        ):
            await execute("git", *step, cwd=copy)
        wanted = f"git+{copy.as_uri()}"
    await execute(uv, "venv", "--python", sys.executable, venv)
    # Offline: the dependencies are in uv's cache from setting up these tests.
    await execute(uv, "pip", "install", "--offline", "--python", venv, "-r", ROOT / "requirements/runtime.txt")
    await execute(uv, "pip", "install", "--offline", "--python", venv, wanted)
    shutil.rmtree(copy)
    app = await Service.start(
        sandbox, "run", cluster.kubeconfig, "-n", ns, "--poll-interval", 0, program=[venv / "bin/tagwake"]
    )
    await rolled(await cluster.create(workload("web", ns, RULE)), await app.announce(TAG, D1))
