import copy

import pytest

from tools.chaos.checker import Checker
from tools.sandbox.objects import PAUSED, pod_spec, workload

OLD, NEW = "r.example/a:1@old", "r.example/a:1@new"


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
