import pytest

from tools.chaos.run import ON_KAFKA, Plan, run_chaos


@pytest.mark.chaos
async def test_a_short_run_keeps_every_promise():
    faults = [
        "kill_reactor",
        "shift_indexer_clocks",
        "kill_leader",
        "kill_notifier",
        "restart_broker",
        "expired_watch",
        "api_500",
        "late_record",
        "unreadable_record",
    ]
    found = await run_chaos(Plan(ON_KAFKA, seed=1, faults=faults, workloads=40, apps=1))
    assert found.violations == [], "seed 1"
    gates = [f"releases judged by {gate}" for gate in ("minAge", "windows", "after", "approval", "freezes")]
    judged = ["rollbacks", "writes judged beside a rejection", "changes looked for in history", *gates]
    assert [name for name in judged if not found.counts[name]] == []
    assert found.counts["patches judged"] > 40
