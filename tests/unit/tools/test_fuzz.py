import pytest

from tools.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_each_fuzz_target_passes_on_seeds_of_which_some_are_accepted_and_some_refused(name):
    target = TARGETS[name]
    accepted = [target.check(seed) for seed in target.seeds()]
    assert accepted.count(True) >= 10
    assert accepted.count(False) >= 5
