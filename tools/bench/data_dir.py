"""What `--data-dir` adds to a large rollout."""

from tools.bench.contenders import EMBEDDED, Contender, quiet
from tools.bench.rig import LOADED, QUIET, Rig
from tools.bench.rounds import fresh_digest, rotated, stopwatch
from tools.bench.speed import FOLLOWERS
from tools.sandbox.cluster import in_parallel
from tools.sandbox.objects import workload
from tools.sandbox.process import Sandbox

DATA_DIR = "data dir"
_TAG = "registry.example/shop/base:stable"


async def data_dir(rig: Rig, rounds: int) -> None:
    """Each of the two has its own namespace, and they take turns."""
    names, cases = [f"web-{n}" for n in range(rig.scaled(FOLLOWERS))], []
    async with Sandbox() as sandbox:
        for case, flags in ((QUIET, ()), (LOADED, ("--data-dir", sandbox.subfolder("data")))):
            each = Contender(EMBEDDED, rig.cluster, await rig.namespace(), rig.tagwake)
            await in_parallel(rig.cluster.create(workload(name, each.namespace, f"web={_TAG}")) for name in names)
            await each.start(sandbox, (), ("--poll-interval", 0, *flags))
            cases.append((case, each))
        async with stopwatch(rig.cluster) as watch:
            for turn in range(-1, rounds):  # the first round only warms up
                for case, each in rotated(cases, turn):
                    # Longer than Events are held back.
                    await quiet([process for _, other in cases for process in other.processes], 1.2)
                    took = await watch.time(each, _TAG, fresh_digest(), names)
                    if turn >= 0:
                        rig.samples[DATA_DIR, case].append(took)
