from tools.chaos.run import run_chaos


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
