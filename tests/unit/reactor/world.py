"""What the model tests share: one workload, a registry, both topics, the indexer's rules, and two real reconcilers.

Each part moves only when a rule says so, so any of them can lag behind the others.
"""

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from tagwake.model.config import IndexerConfig
from tagwake.model.source import SourceKey
from tagwake.topics import Record, Stored
from tagwake.topics.views import EntryView, TagView, image_record
from tagwake_indexer.polling.sources import Followers, polled_triggers
from tests.support import at, image_event, indexed
from tests.unit.reactor.rig import OneObject, Rig
from tools.sandbox.clock import MovableClock
from tools.sandbox.objects import digest

POLLED = "polled.example/api:p"
SITE = IndexerConfig(polled=("polled.example",))
ALL = 1000
reactors = st.sampled_from([0, 1])


class World(RuleBasedStateMachine):
    """A model adds what people do, and judges each patch in `a_patch_lands`."""

    def __init__(self):
        super().__init__()
        self.clock, self.api = MovableClock(at(0)), OneObject(None)
        self.api.store = self.a_patch_lands
        self.generation, self.in_registry, self.trials = 0, digest("first"), None
        self.start_empty()

    def start_empty(self):
        self.unseen, self.known, self.question = [], None, None
        self.topics = {"entries": [], "tags": []}
        self.mirror = {"entries": EntryView(), "tags": TagView()}
        self.events = []  # every event, in the topic's order
        self.reactors = [self.new_reactor(), self.new_reactor()]

    def new_reactor(self):
        reactor = Rig(self.api, self.clock)
        reactor.read = {"entries": 0, "tags": 0}
        return reactor

    def write(self, document, generation=1):
        self.generation += generation
        document["metadata"]["generation"] = self.generation
        self.api.live = document
        self.unseen.append(document)

    def append(self, topic, record):
        stored = Stored(record.key, record.value, int(self.clock.now().timestamp() * 1000), 0, len(self.topics[topic]))
        self.topics[topic].append(stored)
        self.mirror[topic].apply([stored])

    def publish(self, event):
        self.events.append(event)
        self.append("tags", image_record(event))

    @rule(seconds=st.sampled_from([1, 40]))
    def time_passes(self, seconds):
        self.clock.skip(seconds)

    @precondition(lambda self: self.question is None)
    @rule()
    def the_poller_asks(self):
        if self.followers():
            self.question = image_event(POLLED, self.in_registry, self.clock.now())

    @rule()
    def the_registry_answers(self):
        answer, self.question = self.question, None
        if answer and Followers(self.followers()).needs_publishing(answer, self.mirror["tags"].table):
            self.publish(answer)

    def followers(self):
        return list(polled_triggers(self.mirror["entries"].cache.entries.values(), SourceKey.named(POLLED)))

    @rule(relist=st.booleans())
    def the_indexer_looks(self, relist):
        seen, self.unseen = [self.api.live] if relist else self.unseen, []
        for document in seen:
            self.index(indexed(document, self.known, SITE, self.clock.monotonic(), relist=relist, trials=self.trials))

    def index(self, result):
        if result.delta:
            self.known = result.entry
            self.append("entries", Record(result.key, result.value))

    @rule(number=reactors, entries=st.integers(0, 3), tags=st.integers(0, 3))
    def a_reactor_reads(self, number, entries, tags):
        reactor = self.reactors[number]
        for topic, count in (("entries", entries), ("tags", tags)):
            records = self.topics[topic][reactor.read[topic] :][:count]
            reactor.read[topic] += len(records)
            getattr(reactor, topic).apply(records)

    @rule(number=reactors, steps=st.integers(1, 3))
    def a_reactor_works(self, number, steps):
        reactor = self.reactors[number]
        for _ in range(steps):
            if (reactor.queued or reactor.under_way) and (result := reactor.advance()):
                reactor.queued |= result.retry or result.again_in is not None

    @rule(number=reactors, polls=st.booleans(), tags=st.sampled_from([0, 1, ALL]))
    def things_happen_promptly(self, number, polls, tags):
        """One rule at a time, few runs would get as far as a second patch."""
        self.the_indexer_looks(relist=False)
        if polls:
            self.the_registry_answers()
            self.the_poller_asks()
            self.the_registry_answers()
        self.a_reactor_reads(number, ALL, tags)
        self.a_reactor_works(number, 20)

    @rule(number=reactors)
    def a_reactor_restarts(self, number):
        self.reactors[number] = self.new_reactor()
