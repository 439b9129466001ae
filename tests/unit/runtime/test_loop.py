import asyncio

from prometheus_client import REGISTRY

from tagwake.runtime.loop import measure_lag
from tests.support import at
from tools.sandbox.clock import MovableClock
from tools.sandbox.process import until


async def test_a_timer_that_fires_late_is_measured_as_lag():
    def lag():
        return REGISTRY.get_sample_value("tagwake_event_loop_lag_seconds_sum")

    clock, before = MovableClock(at(0)), lag()
    measuring = asyncio.create_task(measure_lag(clock))
    await asyncio.sleep(0)
    clock.skip(3.25)
    assert round(await until(lambda: lag() - before, "the measurement"), 6) == 3
    measuring.cancel()
    await asyncio.wait([measuring])
