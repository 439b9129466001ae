"""Answers that look like an empty tail and are not. A real broker gives the others in the integration tests."""

import contextlib
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from tagwake.topics.kafka.probes import EmptyTails, Span

ONE, TWO = TopicPartition("t", 0), TopicPartition("t", 1)
SPANS = {ONE: Span(3, 5), TWO: Span(0, 2)}


def answer(number, code=0, end=5, batches=b""):
    return (number, code, end, end, 0, [], -1, batches)


async def probed(*partitions, leader=1):
    async def send(_node, _request):
        return SimpleNamespace(topics=[("t", partitions)])

    client = SimpleNamespace(send=send, cluster=SimpleNamespace(leader_for_partition=lambda _: leader))
    tails = EmptyTails()
    with contextlib.suppress(KafkaError):
        await tails.probe(SimpleNamespace(_client=client), SPANS)
    return tails


async def test_an_empty_tail_counts_only_until_its_partition_grows():
    tails = await probed(answer(0), answer(1))
    assert tails.unread(SPANS) == {}
    assert tails.unread(SPANS | {ONE: Span(3, 6)}) == {ONE: Span(3, 6)}


@pytest.mark.parametrize(
    "partitions",
    [
        pytest.param([], id="throttled"),
        pytest.param([answer(0), answer(1, batches=b"x")], id="crowded out"),
        pytest.param([answer(0, end=3), answer(1)], id="a new leader that is behind"),
        pytest.param([answer(0, code=1), answer(1)], id="out of range"),
        pytest.param([answer(0, code=6), answer(1)], id="not the leader"),
    ],
)
async def test_a_doubtful_answer_ends_no_partition(partitions):
    assert (await probed(*partitions)).unread(SPANS) == SPANS


async def test_a_partition_without_a_leader_has_not_ended():
    assert (await probed(answer(0), answer(1), leader=-1)).unread(SPANS) == SPANS
