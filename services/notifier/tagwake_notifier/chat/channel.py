"""A target that people read, which gets one message for each group of outcomes.

One loop fetches, and sends each group when it is due. It commits up to where the oldest unsent group began, so a crash
loses no message. When the process ends, it sends the groups that are still open.
"""

import asyncio
import math
from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING, Self

from tagwake.errors import BadInput
from tagwake.model.outcome import Outcome
from tagwake.runtime.clock import Clock
from tagwake.topics import Stored
from tagwake_notifier.chat.grouping import Group, Groups, is_wanted
from tagwake_notifier.chat.wording import message
from tagwake_notifier.delivery import Deliverer
from tagwake_notifier.feed import Feed
from tagwake_notifier.targets import Target

if TYPE_CHECKING:
    from tagwake_notifier.chat.sender import Sender


class Channel:
    """A target that Apprise reaches, such as Slack, Teams or mail."""

    def __init__(self, target: Target, sender: "Sender", chat_types: Collection[str], clock: Clock) -> None:
        self.target, self._sender, self._chat_types, self._clock = target, sender, chat_types, clock

    @classmethod
    async def open(cls, target: Target, chat_types: Collection[str], clock: Clock) -> Self:
        """Load Apprise, which takes about a second. Raises BadInput for a URL that it cannot use."""
        return cls(target, await asyncio.to_thread(_load_sender, target, clock), chat_types, clock)

    async def relay(self, feed: Feed, deliverer: Deliverer) -> None:
        groups, checkpoint = Groups(), _Checkpoint(feed)
        # Time spent sending is no quiet period: the rest of a group may have been waiting in the topic.
        time_sending = 0.0

        def now() -> float:
            return self._clock.monotonic() - time_sending

        while True:
            due = groups.next_due()
            for record in await feed.fetch(None if due is None else due - now()):
                if (outcome := feed.outcome(record)) and is_wanted(outcome, self._chat_types):
                    checkpoint.hold_for(groups.add(outcome, now()))
                checkpoint.passed(record)
            is_last, fetched_until = not feed.is_open, now()
            while group := groups.take(math.inf if is_last else fetched_until):
                text = message(group)
                await deliverer.deliver(partial(self._sender.send, text), text.title)
                checkpoint.release(group)
                await checkpoint.commit()
            await checkpoint.commit()
            time_sending += now() - fetched_until
            if is_last:
                return

    async def send_sample(self, sample: Outcome) -> None:
        group = Group(sample)
        group.add(sample)
        await self._sender.send(message(group))


class _Checkpoint:
    """Tracks how far the topic may be committed: to the last record before the oldest unsent group."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._last: Stored | None = None
        self._held: dict[Group, Stored | None] = {}  # the oldest first
        self._committed: Stored | None = None

    def passed(self, record: Stored) -> None:
        self._last = record

    def hold_for(self, group: Group) -> None:
        self._held.setdefault(group, self._last)

    def release(self, group: Group) -> None:
        del self._held[group]

    async def commit(self) -> None:
        done = next(iter(self._held.values()), self._last)
        await self._feed.commit([done] if done and done is not self._committed else [])
        self._committed = done


def _load_sender(target: Target, clock: Clock) -> "Sender":
    try:
        from tagwake_notifier.chat.sender import Sender
    except ImportError:
        raise BadInput(
            f"{target.place} is a chat or mail target, which needs Apprise: pip install 'tagwake[notify]'"
        ) from None
    return Sender(target, clock)
