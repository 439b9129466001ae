import asyncio
from unittest.mock import AsyncMock

import pytest

from tagwake.errors import BadInput, Unavailable
from tagwake.runtime.backoff import retrying, wait_backoff


async def test_each_wait_doubles_from_the_first_up_to_the_cap():
    sleep, call = AsyncMock(), AsyncMock(side_effect=[*[Unavailable()] * 4, "done"])
    assert await retrying(sleep, Unavailable, wait_backoff(1, 4))(call) == "done"
    for slept, longest in zip(sleep.await_args_list, (1, 2, 4, 4), strict=True):
        assert longest / 2 <= slept.args[0] <= longest


async def test_each_failure_is_reported_with_the_number_of_its_attempt():
    first, second, seen = Unavailable(), Unavailable(), []
    call = AsyncMock(side_effect=[first, second, None])
    await retrying(AsyncMock(), Unavailable, wait_backoff(1, 4), lambda *failure: seen.append(failure))(call)
    assert seen == [(first, 1), (second, 2)]


@pytest.mark.parametrize("error", [BadInput, asyncio.CancelledError])
async def test_another_error_or_a_cancellation_is_not_retried(error):
    with pytest.raises(error):
        await retrying(AsyncMock(), Unavailable, wait_backoff(1, 4))(AsyncMock(side_effect=[error(), None]))
