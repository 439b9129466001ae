"""A coordinator that is still loading must not make a consumer's name look new, which would skip outcomes."""

from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest
from aiokafka import TopicPartition, errors
from aiokafka.protocol.commit import OffsetFetchResponse_v2

from tagwake.topics.kafka.clients import committed_offsets

PARTITIONS = [TopicPartition("outcomes", number) for number in (0, 1)]


def consumer_that_first_hears(error):
    loaded = OffsetFetchResponse_v2([("outcomes", [(0, 7, "", 0), (1, -1, "", 0)])], 0)
    answers = AsyncMock(side_effect=[OffsetFetchResponse_v2([], error.errno), loaded])
    return SimpleNamespace(_coordinator=Mock(ensure_coordinator_known=AsyncMock(), _send_req=answers))


@pytest.mark.parametrize("error", [errors.GroupLoadInProgressError, errors.NotCoordinatorForGroupError])
async def test_it_is_asked_again(error):
    assert await committed_offsets(consumer_that_first_hears(error), PARTITIONS) == {0: 7}


async def test_a_refusal_is_raised():
    with pytest.raises(errors.GroupAuthorizationFailedError):
        await committed_offsets(consumer_that_first_hears(errors.GroupAuthorizationFailedError), PARTITIONS)
