"""The second releases that are pushed, each with its workload and what must become of it."""

from dataclasses import dataclass, field

from tools.sandbox.node.images import FOREIGN, Release

STOPPABLE = "trap 'exit 0' TERM; "
IDLE = "sleep 99999 & wait"
SERVE = f"{STOPPABLE}touch /tmp/ready /tmp/live; {IDLE}"
GOOD, CRASH = Release(SERVE), Release("exit 1")
NEVER_LIVE = Release(f"{STOPPABLE}touch /tmp/ready; {IDLE}")
DEFAULT_SOAK = 30


@dataclass(frozen=True)
class Case:
    second: Release
    stays: bool = False  # or else it must be rolled back
    first: Release = GOOD
    seconds: int = 30  # roughly from the second push to the end, so that the longest can start first
    soak: int | None = None
    deadline: int | None = None
    kind: str = "Deployment"
    replicas: int = 1
    place: str = "main"  # of the followed container; or "init", or "sidecar"
    probes: tuple[str, ...] = ("readiness",)
    spec: dict = field(default_factory=dict)
    container: dict = field(default_factory=dict)
    beside_crashing_job: bool = False


def exits_after(seconds):
    return Release(f"{STOPPABLE}touch /tmp/ready; sleep {seconds} & wait; exit 1")


def starts_in(seconds):
    return Release(f"sleep {seconds}; {SERVE}")


def crashes_at_first(times):
    """As a program does while its database is not up yet."""
    return Release(f"echo >>/data/starts; [ $(wc -l </data/starts) -gt {times} ] || exit 1; {SERVE}")


def limited(resource, limit):
    return {"resources": {"limits": {resource: limit}}}


def fills_its_disk(then):
    """The kubelet measures disk use only now and then, and may take most of the default soak to evict."""
    release = Release(f"dd if=/dev/zero of=/tmp/filler bs=1M count=16; {then}")
    return Case(release, container=limited("ephemeral-storage", "8Mi"), soak=60, seconds=70)


# The numbered ones are repeats, since what the kubelet reports of them depends on a race.
CASES = {
    **{f"exit0s-noprobe-{n}": Case(CRASH, probes=()) for n in range(1, 6)},
    "exit0s-noprobe-soak10": Case(CRASH, probes=(), soak=10),
    "exit0s-probe": Case(CRASH),
    "exit2s-noprobe": Case(exits_after(2), probes=(), seconds=40),
    "exit2s-noprobe-soak10": Case(exits_after(2), probes=(), soak=10, seconds=40),
    "exit2s-noprobe-minready10": Case(exits_after(2), probes=(), spec={"minReadySeconds": 10}, seconds=40),
    "exit20s": Case(exits_after(20), seconds=90),
    "exit20s-soak60": Case(exits_after(20), soak=60, seconds=90),
    "exit20s-noprobe-soak30": Case(exits_after(20), probes=(), soak=30, seconds=90),
    "exit20s-soak120": Case(exits_after(20), soak=120, seconds=90),
    "liveness": Case(NEVER_LIVE, probes=("readiness", "liveness"), seconds=50),
    "liveness-soak60": Case(NEVER_LIVE, probes=("readiness", "liveness"), soak=60, seconds=50),
    "never-ready": Case(Release(STOPPABLE + IDLE), deadline=40, seconds=50),
    "init-crash": Case(CRASH, first=Release("exit 0"), place="init", probes=()),
    "sidecar-crash": Case(CRASH, place="sidecar"),
    "sidecar-crash-noprobe": Case(CRASH, place="sidecar", probes=()),
    "missing-exe": Case(Release(program="/bin/absent"), probes=()),
    "wrong-arch": Case(Release(SERVE, architecture=FOREIGN), probes=(), deadline=40),
    "wrong-arch-index": Case(Release(SERVE, architecture=FOREIGN, in_index=True), deadline=40, seconds=50),
    "digest-deleted": Case(Release(SERVE, digest_deleted=True), deadline=40, seconds=50),
    "nonroot": Case(
        Release(SERVE, user="0"), container={"securityContext": {"runAsNonRoot": True}}, deadline=40, seconds=50
    ),
    "unknown-user": Case(Release(SERVE, user="nobody-here"), deadline=40, seconds=50),
    "slow-good": Case(starts_in(45), stays=True, seconds=80),
    "slow-good-3x25s": Case(starts_in(25), stays=True, replicas=3, deadline=40, seconds=120),
    **{f"db-crash2-{n}": Case(crashes_at_first(2), stays=True, seconds=60) for n in (1, 2)},
    **{f"db-crash3-{n}": Case(crashes_at_first(3)) for n in (1, 2)},
    "recreate": Case(CRASH, spec={"strategy": {"type": "Recreate"}}, seconds=40),
    "statefulset": Case(CRASH, kind="StatefulSet", replicas=2, seconds=50),
    "oom": Case(
        Release(f"dd if=/dev/zero of=/dev/null bs=200M count=1 || exit 137; {SERVE}"),
        container=limited("memory", "48Mi"),
    ),
    "evicted": fills_its_disk(f"touch /tmp/ready; {IDLE}"),
    # If its program exits with 0 when told to stop, an evicted pod is `Succeeded`, and its status gives no reason.
    "evicted-exit0": fills_its_disk(SERVE),
    # The soak outlasts the Job's third crash.
    "beside-crashing-job": Case(GOOD, stays=True, beside_crashing_job=True, soak=60, seconds=70),
}
