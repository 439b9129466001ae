"""What commands ask for and do, at one size and at ten times that."""

import pstats
import sys

from tools.bench.sizes import NEW, OLD, create_rollouts
from tools.sandbox.objects import images_of, workload
from tools.sandbox.process import execute


async def test_reject_lists_the_revisions_once_for_all_followers(cluster, ns, api, tagwake):
    env = {"KUBECONFIG": str(cluster.write_kubeconfig(url=api.url, namespace=ns))}
    for numbers, flags in ((range(3), ["--dry-run"]), (range(3, 30), [])):
        await create_rollouts(cluster, ns, numbers)
        api.requests.clear()
        await tagwake("reject", "--image", NEW, "-n", ns, *flags, env=env)
        assert (api.count("GET", "/replicasets?"), api.count("PATCH")) == (1, numbers.stop)
    assert images_of(await cluster.get(workload("web-7", ns))) == [OLD]


async def test_status_does_the_same_work_for_each_rollout_in_a_namespace(cluster, ns, tmp_path):
    profiled = (sys.executable, "-m", "cProfile", "-o", tmp_path / "profile", "-m", "tagwake_cli")
    status, calls = ("status", "--offline", "--kubeconfig", cluster.write_kubeconfig(namespace=ns)), []
    for numbers in (range(2), range(2, 22), range(22, 202)):
        await create_rollouts(cluster, ns, numbers)
        assert (await execute(*profiled, *status, check=False)).out.count(" rolling ") >= numbers.stop
        calls.append(pstats.Stats(str(tmp_path / "profile")).total_calls)
    start, small, large = calls
    assert large - start < 12 * (small - start)
