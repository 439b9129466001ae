import copy

import pytest

from tools.chaos.checker import Checker
from tools.chaos.run import run_chaos
from tools.sandbox.objects import PAUSED, pod_spec, workload

OLD, NEW = "r.example/a:1@old", "r.example/a:1@new"


async def test_a_short_run_keeps_every_promise():
    faults = [
        "kill_reactor",
        "kill_leader",
        "restart_broker",
        "expired_watch",
        "api_500",
        "late_record",
        "unreadable_record",
    ]
    checker = await run_chaos(seed=1, faults=faults, workloads=60)
    assert checker.violations == [], "seed 1"
    assert checker.counts["patches"] > 60


@pytest.mark.parametrize(
    ("images", "labels", "replicas", "expected"),
    [
        ((OLD, NEW), None, None, []),
        ((NEW, OLD), None, None, ["backward move"]),
        ((NEW, NEW), None, None, ["duplicate write"]),
        ((NEW,), {PAUSED: "true"}, None, ["foreign edit overwritten"]),
        ((NEW,), None, 3, ["foreign edit overwritten"]),
    ],
)
def test_the_checker_can_fail(images, labels, replicas, expected):
    checker, thing = Checker(pushes={OLD: 1, NEW: 2}), workload("web", "shop", "web=r.example/a:1", labels=labels)
    thing["metadata"] |= {"uid": "u", "resourceVersion": "1"}
    checker.observe({"type": "ADDED", "object": thing})
    for image in images:
        thing = copy.deepcopy(thing)
        pod_spec(thing)["containers"][0]["image"] = image
        thing["spec"] |= {"replicas": replicas} if replicas else {}
        checker.observe({"type": "MODIFIED", "object": thing})
    assert [kind for kind, _ in checker.violations] == expected
    assert bool(checker.behind({"r.example/a:1": NEW})) == (images[-1] != NEW)
