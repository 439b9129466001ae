"""Each sequence that a real kubelet reported, played at its own speed against the default rules."""

import json

import pytest

from tagwake.model.pod import Pod
from tests.support import DATA, at
from tests.unit.rules.health.support import NEW, ROLLS_BACK, Court, counts, owned, stamp_of
from tools.sandbox.pod_status import Step, timeline
from tools.sandbox.sequences import recorded

CASES = {case["name"]: case for case in json.loads((DATA / "cases/kubelet.json").read_text())["cases"]}
each_case = pytest.mark.parametrize("name", CASES)


def played(name, *, is_watched, rules=ROLLS_BACK):
    """The court once the sequence and a deadline have passed, and the second at which it first failed."""
    web, main = {"name": "web", "image": NEW}, {"name": "main", "image": "pause"}
    spec = {"nodeName": "node-1", "containers": [web]}
    if "init container" in name or "sidecar" in name:
        spec |= {
            "initContainers": [web | ({"restartPolicy": "Always"} if "sidecar" in name else {})],
            "containers": [main],
        }
    metadata = {"name": "web-1", "namespace": "shop", "uid": "1", "creationTimestamp": at(0), **owned()}
    document, has_been_ready, failed_at = {"metadata": metadata, "spec": spec}, False, None
    court = Court([], rules=rules, stamp=stamp_of())
    court.sees(counts(2, 1, 1))
    for moment, status in timeline(document, {"web": recorded(name), "main": (Step(ready=True),)}, at(0)):
        court.waits(moment - court.now)
        court.pods = [pod := Pod.model_validate(document | {"status": status})]
        if is_watched:
            court.hears_of(pod)
        has_been_ready |= pod.is_ready
        if court.sees(counts(1, 1, int(pod.is_ready)) if has_been_ready else counts(2, 1, 1)) == "failed":
            return court, moment
    court.waits(700)
    return court, failed_at


@each_case
@pytest.mark.parametrize("is_watched", [True, False], ids=["watched", "past the limit on watches"])
def test_each_gets_its_right_verdict(name, is_watched):
    court, _ = played(name, is_watched=is_watched)
    is_good = CASES[name]["right"] == "healthy"
    assert court.verdict == (("healthy", False) if is_good else ("failed", True))
    assert ("healthy" in court.published) == is_good
    assert ("failed" in court.published) != is_good


@pytest.mark.parametrize(
    ("name", "second", "words"),
    [
        ("exits at once, no probe, first run", 16.7, "crash-loops (Error, exit code 1)"),
        ("exits at once, with a probe", 17.1, "crash-loops (Error, exit code 1)"),
        ("exits after 20 s, with a probe", 83.7, "crash-loops"),
        ("its liveness probe always fails", 39.2, "crash-loops (Completed, exit code 0)"),
        ("its entry point does not exist", 18.4, "no such file or directory"),
        ("is killed for memory at its start", 24.3, "(OOMKilled, exit code 137)"),
        ("runs as root, under runAsNonRoot", 1.3, "container has runAsNonRoot and image will run as root"),
        ("its digest was deleted from the registry", None, "not found"),
        ("its index lacks the node's platform", None, "no match for platform"),
    ],
)
@pytest.mark.parametrize("soak", ["30s", "60s"])
def test_it_fails_at_the_third_crash_in_the_kubelets_words(name, second, words, soak):
    court, failed_at = played(name, is_watched=True, rules=f"{ROLLS_BACK}\nsoak: {soak}")
    assert failed_at == second
    assert words in court.health.reason
