"""How long work stops after one service ends, with no other fault, and with no restart to help."""

import signal
import time

from tools.chaos.crowd import NAMESPACE, Crowd
from tools.chaos.stage import PATIENCE, Stage
from tools.sandbox.process import until

LIMITS = {signal.SIGKILL: 20, signal.SIGTERM: 5}
_ROUNDS = 3


async def measure_recovery(stage: Stage, crowd: Crowd) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {}
    for number, limit in list(LIMITS.items()) * _ROUNDS:
        for role in ("reactor", "leader"):
            took = await _time_takeover(stage, crowd, role, number)
            times.setdefault(f"{number.name} of a {role}", []).append(round(took, 1))
            if took > limit:
                stage.record.violations.append(("slow recovery", f"{took:.1f} s after {number.name} of a {role}"))
    return times


async def _time_takeover(stage: Stage, crowd: Crowd, role: str, number: signal.Signals) -> float:
    def have_images() -> bool:
        states = [stage.record.live.get(f"{NAMESPACE}/{name}") for name in names]
        return all(each and each.images["web"] == stage.record.newest[each.follows["web"]] for each in states)

    await stage.all_ready()
    victim = await stage.leader() if role == "leader" else stage.reactors[0]
    stage.down.add(victim)
    started = time.monotonic()
    victim.process.child.send_signal(number)
    await until(lambda: victim.process.child.poll() is not None, "the service to end")
    # New workloads need a leader to see them, and enough of them need every reactor.
    names = [crowd.new_name() for _ in range(20)]
    for old, new in zip(list(crowd.names), names, strict=False):
        await crowd.replace(old, new)
    await until(have_images, "work to resume", PATIENCE, every=0.05)
    stage.down.clear()
    return time.monotonic() - started
