"""Runs one poll: the requests for a source, and the records that follow from the answers.

A `PollRunner` lasts for one term, and is shared by the tasks of all sources. A poll ends with its answer or its problem
in the log. While a registry throttles, the poll waits in its queue. If that takes long, it publishes why and waits on.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import structlog

from tagwake.model.base import replace
from tagwake.model.release import HINT_ORIGIN, POLL_ORIGIN, ImageEvent
from tagwake.model.source import SourceKey
from tagwake.registry.client import Registries
from tagwake.registry.errors import RegistryError
from tagwake.registry.picks import Picks, find_picks, pick_again
from tagwake.registry.scheduler import Priority
from tagwake.registry.ttl_cache import ONE_DAY, TtlCache
from tagwake.rules.deciding.ordering import ANSWER_DUE_WITHIN
from tagwake.rules.policies import Policy
from tagwake.runtime.clock import Clock
from tagwake.runtime.metrics import IMAGE_EVENTS
from tagwake.topics import Record, Topic
from tagwake.topics.views import image_record
from tagwake_indexer.leader.picks import picks_of
from tagwake_indexer.leader.publisher import Publisher
from tagwake_indexer.polling.arrivals import ArrivalRecorder, Listing
from tagwake_indexer.polling.flaps import FlapHistory, after_poll
from tagwake_indexer.polling.gauges import ClockSkew
from tagwake_indexer.polling.problems import hinted, problem_records, unchecked_announcement
from tagwake_indexer.polling.sources import Followers, PolledSource
from tagwake_indexer.topic_state import TopicState

LONG_THROTTLE_SECONDS = 45
MAX_ASKED_AGAIN = 20

log = structlog.get_logger()


class PollRunner:
    """Polls one source at a time, and publishes only the answers that reactors need."""

    def __init__(
        self,
        registries: Registries,
        state: TopicState,
        publisher: Publisher,
        polled: Mapping[SourceKey, PolledSource],
        clock: Clock,
    ) -> None:
        self._registries, self._tags, self._publisher = registries, state.tags, publisher
        self._polled, self._clock = polled, clock
        self._histories = TtlCache[FlapHistory](ONE_DAY, clock)  # by tag
        self.skew = ClockSkew(clock)

    def followers(self, polled: PolledSource) -> Followers:
        """Return the followers whose logins a poll uses.

        For a hint that only a policy wants, they are the repository's.
        """
        repository = self._polled.get(polled.source.without_tag())
        return repository.followers if repository and polled.hint and not polled.followers else polled.followers

    async def poll(self, polled: PolledSource) -> None:
        try:
            await (self._poll_tag if polled.source.tag else self._poll_repository)(polled)
        except RegistryError as error:
            await self._failed(polled.source, error)
        except Exception:  # whatever one registry sends, the others must still be polled
            name = polled.source.name
            log.exception("a poll failed", source=name)
            await self._failed(polled.source, RegistryError("error", f"polling {name} failed; see the indexer's log"))

    async def _poll_tag(self, polled: PolledSource) -> None:
        source, hint = polled.source, polled.hint
        events, error = await self._resolve(polled, source)
        # A new policy on this repository would take this one tag for the whole list, so its own answer goes first.
        if events and (repository := self._polled.get(source.without_tag())) and not repository.answered.is_set():
            repository.priority.promote(polled.priority.urgency)
            repository.next_urgency = min(repository.next_urgency, polled.priority.urgency)
            await self._clock.wait(repository.answered, ANSWER_DUE_WITHIN.total_seconds())
        problems = problem_records(self._tags.table, source, error, hint)
        _log_problem(source, error, problems)
        await self._write(events, problems)
        if polled.hint == hint:
            polled.hint = None

    async def _poll_repository(self, polled: PolledSource) -> None:
        """List a repository's tags, and resolve the tag that each of its policies picks."""
        repository, table = polled.source, self._tags.table
        policies, waiting = set(polled.followers.policies), polled.waiting
        polled.waiting = set()
        # An announced pick may be missing from the list because it is too new, or because it was deleted.
        picks = await picks_of(policies, repository, table)
        found = await self._list(polled, policies, picks)
        needed = found.tags | found.unlisted
        tags = needed | await self._worth_a_word(polled, found)
        former_picks = polled.picked.keys() - tags
        polled.picked = {tag: polled.picked.get(tag, -math.inf) for tag in tags}

        # These go out together, or a policy would take another's pick for its own.
        awaited = {tag for policy, tag in found.by_policy.items() if policy in waiting}
        first = (found.tags - picks) | found.unlisted | awaited
        await self._poll_picks(polled, sorted(first))
        if _has_new_policy(polled):
            polled.waiting |= waiting
            return
        if not polled.wake.is_set():
            polled.answered.set()
        # The rest only matter if they were pushed again. There may be hundreds, so they take turns from poll to poll.
        polled.priority = Priority()
        for tag in sorted(tags - first, key=lambda tag: (polled.picked[tag], tag))[:MAX_ASKED_AGAIN]:
            try:
                await self._poll_picks(polled, [tag])
            except RegistryError:
                if tag in needed:  # any other only adds to a status, and must hold no release
                    raise
            if polled.wake.is_set():
                break

        # Nobody will ask about a former pick again, so its problem would otherwise stay.
        former = map(repository.with_tag, former_picks - table.missing(repository))
        cleared = [repository, *(tag for tag in former if tag not in self._polled)]
        await self._write([], [record for each in cleared for record in problem_records(table, each, None)])

    async def _list(self, polled: PolledSource, policies: set[Policy], picks: set[str]) -> Picks:
        """Fetch the tag list, record the arrivals for `newest:`, and return each policy's pick."""
        client, access, last = self._client(polled), list(polled.followers.access), polled.last_list
        asked, newest = self._clock.now(), {each for each in policies if each.goes_by_arrival}
        found = await find_picks(client, polled.source.repository, policies - newest, access, picks, last)
        listing, noted = Listing(polled.source, last.tags, asked, client, access), polled.noted
        polled.noted = {}
        for policy in newest:
            recorder = ArrivalRecorder(listing, policy, self._publisher, self._tags.table)
            arrivals = await recorder.note(noted.get(policy, set()))
            polled.noted[policy] = last.tags - recorder.unanswered if recorder.unanswered else last.tags
            listed = (tag for tag in arrivals.recent if tag in last.tags)
            last.picks[policy] = pick = max(listed, key=arrivals.recent.__getitem__, default=None)
            if pick:
                found.by_policy[policy] = pick
        return found

    async def _worth_a_word(self, polled: PolledSource, found: Picks) -> set[str]:
        """Return the tags that no policy picks, and that a status must know of all the same.

        Those are a running tag that `newest:` has nothing to replace with, in case it is pushed again, and a newer tag
        that a policy passes over, which is asked for once.
        """
        listed, followers = polled.last_list.tags, polled.followers
        running = {tag for policy, tag in followers.running if policy not in found.by_policy and tag in listed}
        looser = {miss.policy for policy in followers.policies for miss in policy.near_misses()}
        passed_over = filter(None, (await pick_again(polled.near_misses, listed, looser)).values())
        return running | {tag for tag in passed_over if not self._tags.table.latest(polled.source.with_tag(tag))}

    async def _poll_picks(self, polled: PolledSource, tags: Sequence[str]) -> None:
        """Resolve picked tags, and publish the answers together."""
        events, problems = list[ImageEvent](), list[Record]()
        for tag in map(polled.source.with_tag, tags):
            polled.picked[tag.tag] = self._clock.monotonic()
            hint = hinted(self._tags.table, tag)
            resolved, error = await self._resolve(polled, tag)
            records = problem_records(self._tags.table, tag, error, hint)
            _log_problem(tag, error, records)
            events += resolved
            problems += records
        if not _has_new_policy(polled):
            await self._write(events, problems)

    async def _resolve(self, polled: PolledSource, tag: SourceKey) -> tuple[list[ImageEvent], RegistryError | None]:
        """Return a tag's event if it needs publishing, and its problem if it has one.

        Raises if the registry gave no answer.
        """
        table, followers, pushed = self._tags.table, self.followers(polled), polled.hint is not None
        before = table.latest(tag)
        try:
            event = await self._client(polled).resolve(tag.repository, tag.tag, followers.access, POLL_ORIGIN)
        except RegistryError as error:
            if error.cause != "missing":
                raise
            return [], error
        release = table.latest(tag)
        if release and release is not before and _is_later(release.event, event):
            return [], None  # the log would not know: where this clock is ahead, it dates each by its arrival
        earlier = self._histories.get(tag, FlapHistory())
        history = after_poll(earlier, release.digest if release else None, event.digest, pushed=pushed)
        self._histories.put(tag, history)
        if history.is_held:
            cause = f"{tag.name} flaps between digests, as when a registry's caches disagree"
            return [], RegistryError("flapping", f"{cause}; it stays put until {history.hold} polls in a row agree")
        is_needed = followers.needs_publishing(event, table) or self.skew.needs_sample()
        return [*self._first_report(polled, event), *([event] if is_needed else [])], None

    def _first_report(self, polled: PolledSource, event: ImageEvent) -> list[ImageEvent]:
        """Return a confirmed hint as an event of its own time, where `newest:` orders tags by their first report."""
        repository, release = self._polled.get(event.source.without_tag()), self._tags.table.latest(event.source)
        if not (polled.hint and event.time and repository) or (release and release.reported):
            return []
        if not any(policy.goes_by_arrival for policy in repository.followers.policies):
            return []
        time = min(polled.hint, event.time)
        return [replace(event, time=max(time, release.time) if release else time, origin=HINT_ORIGIN)]

    def _client(self, polled: PolledSource) -> Registries:
        still_waiting = partial(self._still_waiting, polled)
        return self._registries.with_patience(LONG_THROTTLE_SECONDS, still_waiting, polled.priority)

    async def _still_waiting(self, polled: PolledSource, error: RegistryError) -> None:
        """Publish that a poll is being throttled, or end the poll if its source has lost its followers."""
        if not self.followers(polled):
            raise error
        await self._failed(polled.source, error)

    async def _failed(self, source: SourceKey, error: RegistryError) -> None:
        problems = problem_records(self._tags.table, source, error)
        _log_problem(source, error, problems)
        announced = unchecked_announcement(self._tags.table, source, error)
        await self._write([], [image_record(announced), *problems] if announced else problems)

    async def _write(self, events: Sequence[ImageEvent], problems: Sequence[Record]) -> None:
        if events:
            IMAGE_EVENTS.labels(POLL_ORIGIN, "accepted").inc(len(events))
            self.skew.sending(events[-1])
        if events or problems:
            await self._publisher.write(Topic.IMAGES, [*map(image_record, events), *problems])


def _has_new_policy(polled: PolledSource) -> bool:
    """Whether a policy has come since the tag list was read.

    It has no pick yet, and would take another policy's for its own.
    """
    return not polled.waiting <= polled.last_list.picks.keys()


def _is_later(one: ImageEvent, other: ImageEvent) -> bool:
    """Whether `one` has another digest than `other`, and a later time."""
    return one.digest != other.digest and bool(one.time and other.time and one.time > other.time)


def _log_problem(source: SourceKey, error: RegistryError | None, records: Sequence[Record]) -> None:
    if error and records:
        what = "the registry's answer flaps" if error.cause == "flapping" else "the registry gave no answer"
        log.warning(what, source=source.name, cause=str(error))
