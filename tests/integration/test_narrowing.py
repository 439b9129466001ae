"""An indexer on Kafka that is told to watch less than the one before it."""

import asyncio
import json

from tagwake.indexing.streams import STREAMS
from tagwake.model.names import ROLLOUT
from tests.support import D1, D2, R
from tools.sandbox.objects import images_of, workload
from tools.sandbox.process import until
from tools.sandbox.service import Service

TAG = f"{R}:prod"
RULE = f"web={TAG}"


async def test_what_is_no_longer_watched_gets_no_release_until_it_is_again(
    sandbox, cluster, ns, brokers, rolled, account, custom_kind
):
    await custom_kind(STREAMS.api_version, STREAMS.name)
    other = await cluster.create_namespace(f"{ns}-other")
    kafka, admin = ("--brokers", brokers, "--cluster", ns), cluster.write_kubeconfig(namespace=ns)
    wide = ("-n", ns, "-n", other, "--resource", "podtemplates")
    inside = [await cluster.create(workload("web", ns, RULE, kind=kind)) for kind in ("Deployment", "StatefulSet")]
    gated = workload("web", other, RULE, annotations={ROLLOUT: "minAge: 1s"})
    outside = [await cluster.create(each) for each in (gated, workload("web", ns, RULE, kind="PodTemplate"))]
    tags = [{"tag": "prod", "items": [{"dockerImageReference": f"{R}@{D1}", "image": D1}]}]
    for namespace in (ns, other):
        stream = {"apiVersion": STREAMS.api_version, "kind": STREAMS.name, "status": {"tags": tags}}
        await cluster.create(stream | {"metadata": {"name": "web", "namespace": namespace}})

    def indexer(kubeconfig, *flags):
        return Service.start(sandbox, "indexer", kubeconfig, *kafka, "--poll-interval", 0, *flags)

    async def has_facts(service, wanted):
        async with service.session.get(f"{service.url}/v1/facts", raise_for_status=True) as response:
            return (TAG in await response.text()) == wanted

    async def follows(count):
        return await reactor.metric("tagwake_triggers") == count

    first, reactor = await asyncio.gather(indexer(admin, *wide), Service.start(sandbox, "reactor", admin, *kafka))
    old = await first.announce(TAG, D1)
    for each in inside + outside:
        await rolled(each, old)
    await until(lambda: has_facts(first, True), "the gated workload's facts")

    # It may not list StatefulSets, which is no reason to forget one.
    token = await account(
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create", "update"]},
    )
    narrow = await indexer(cluster.write_kubeconfig(token, namespace=ns), "-n", ns)
    assert (await follows(4), "no longer watched" in narrow.process.output()) == (True, False)  # it only stands by
    await first.process.terminate()
    await until(lambda: follows(2), "the reactor to forget two workloads")
    await until(lambda: has_facts(narrow, False), "the facts to go")
    (line,) = (json.loads(each) for each in narrow.process.output().splitlines() if "no longer watched" in each)
    assert (line["workloads"], line["stream_tags"]) == (2, 1)
    new = await narrow.announce(TAG, D2)
    for each in inside:
        await rolled(each, new)
    assert [images_of(await cluster.get(each)) for each in outside] == [[old], [old]]

    await narrow.process.terminate()
    last = await indexer(admin, *wide, "-n", "mistyped")
    for each in outside:
        await rolled(each, new)
    (line,) = (json.loads(each) for each in last.process.output().splitlines() if "does not exist" in each)
    assert (line["level"], line["namespace"]) == ("warning", "mistyped")
