import pytest

from tools.chaos.run import ON_KAFKA, ONE_POD, ROUND, schedule


@pytest.mark.parametrize("mode", [ON_KAFKA, ONE_POD])
def test_every_fault_comes_up_and_most_rounds_must_keep_all_history(mode):
    faults = schedule(mode, 1, 1000, mode.faults.names())
    rounds = [faults[start : start + ROUND] for start in range(0, len(faults), ROUND)]
    assert set(faults[:30]) == set(mode.faults.names()) >= mode.faults.LOSSES.keys()
    assert sum(mode.faults.LOSSES.keys().isdisjoint(each) for each in rounds) > len(rounds) / 2


def test_one_kind_alone_is_repeated():
    assert schedule(ON_KAFKA, 1, 2, ["lose_everything"]) == ["lose_everything"] * 2
