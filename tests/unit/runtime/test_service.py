import asyncio

import pytest

from tagwake.runtime.service import together


@pytest.mark.parametrize(("death", "raised"), [(KeyError, KeyError), (asyncio.CancelledError, RuntimeError)])
async def test_a_task_that_dies_in_any_way_ends_the_rest(death, raised):
    ended = []

    async def dies():
        raise death

    async def works():
        try:
            await asyncio.Future()
        finally:
            ended.append(True)

    with pytest.raises(raised):
        await together(works(), together(works(), dies()))
    assert ended == [True, True]
