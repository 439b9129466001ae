"""Good and bad pushes, judged by what a real kubelet reports. `Rollout` has the assertions."""

import pytest

from tests.node.cases import CASES

# A test may have to wait for all the cases before its own.
pytestmark = [pytest.mark.node, pytest.mark.timeout(1800, func_only=True)]


@pytest.mark.parametrize("case_name", [name for name, case in CASES.items() if case.stays])
async def test_a_sound_release_is_proven_and_stays(pool, case_name):
    await pool.outcome(case_name)


@pytest.mark.parametrize("case_name", [name for name, case in CASES.items() if not case.stays])
async def test_a_bad_release_never_passes_and_is_rolled_back(pool, case_name):
    await pool.outcome(case_name)
