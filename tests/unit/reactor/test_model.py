"""The real indexing, wire formats, polling rules and reconciler through arbitrary interleavings, with a second reactor
that lags. Tags `a` and `b` are announced, and `p` is polled."""

import copy

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from tagwake.model.site import Site
from tagwake.model.source import SourceKey
from tagwake.topics import Record, Stored
from tagwake.topics.views import EntryView, TagView, image_record
from tagwake_indexer.polling.answers import polled_triggers
from tagwake_indexer.polling.following import Following
from tests.support import R, at, deployment, image_event, indexed
from tests.unit.reactor.rig import OneObject, Rig
from tools.chaos.checker import followed, images
from tools.sandbox.clock import MovableClock
from tools.sandbox.objects import FOLLOW, PAUSED, digest, pod_spec

ANNOUNCED, POLLED = [f"{R}:a", f"{R}:b"], "polled.example/api:p"
SITE = Site(polled=("polled.example",))
RULES = [
    *(f"web={tag}" for tag in (*ANNOUNCED, POLLED)),
    *(f"web={tag}\nside={ANNOUNCED[1]}" for tag in (ANNOUNCED[0], POLLED)),
    "",
]
ALL = 1000
reactors = st.sampled_from([0, 1])


class Model(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.clock, self.api = MovableClock(at(0)), OneObject(None)
        self.api.store = self.a_patch_lands
        self.unseen, self.known, self.generation = [], None, 0
        self.topics = {"entries": [], "tags": []}
        self.mirror = {"entries": EntryView(), "tags": TagView()}
        self.events = []  # every event, in the topic's order
        self.in_registry, self.question, self.ci_wrote = digest("first"), None, None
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

    @rule(text=st.sampled_from(RULES))
    def create_again(self, text):
        document = deployment(text, {"web": "placeholder", "side": "placeholder"})
        document["metadata"]["uid"] = f"u-{self.generation}"
        self.applied, self.ci_wrote = {}, None
        self.write(document)

    @rule(edit=st.sampled_from(["pause", "resume", "image", "reorder", *RULES]))
    def someone_edits(self, edit):
        document = copy.deepcopy(self.api.live)
        if edit == "pause":
            document["metadata"]["labels"] = {PAUSED: "true"}
        elif edit == "resume":
            document["metadata"].pop("labels", None)
        elif edit == "image":
            pod_spec(document)["containers"][0]["image"] = "placeholder"
        elif edit == "reorder":
            pod_spec(document)["containers"].reverse()
        else:
            document["metadata"]["annotations"][FOLLOW] = edit
        self.write(document, generation=edit not in ("pause", "resume"))

    @rule(seconds=st.sampled_from([1, 40]))
    def time_passes(self, seconds):
        self.clock.skip(seconds)

    @rule(tag=st.sampled_from(ANNOUNCED), content=st.integers(0, 2), step=st.sampled_from([1, 1, 0, -2]))
    def a_tag_moves(self, tag, content, step):
        """Also at the same instant, late, and back to an old digest."""
        time = at(self.clock.monotonic() + step)
        self.clock.skip(max(step, 0))
        self.publish(image_event(tag, digest(content), time))

    @rule(content=st.integers(0, 2))
    def someone_pushes(self, content):
        self.in_registry, self.ci_wrote = digest(content), None

    @rule()
    def ci_pushes_and_writes_the_digest_itself(self):
        self.clock.skip(1)
        self.in_registry = digest(f"ci-{self.generation}")
        self.ci_wrote, document = f"{POLLED}@{self.in_registry}", copy.deepcopy(self.api.live)
        next(each for each in pod_spec(document)["containers"] if each["name"] == "web")["image"] = self.ci_wrote
        self.write(document)

    @precondition(lambda self: self.question is None)
    @rule()
    def the_poller_asks(self):
        if self.followers():
            self.question = image_event(POLLED, self.in_registry, self.clock.now())

    @rule()
    def the_registry_answers(self):
        answer, self.question = self.question, None
        if answer and Following(self.followers()).is_news(answer, self.mirror["tags"].table):
            self.publish(answer)

    def followers(self):
        return list(polled_triggers(self.mirror["entries"].cache.entries.values(), SourceKey.named(POLLED)))

    @rule(relist=st.booleans())
    def the_indexer_looks(self, relist):
        seen, self.unseen = [self.api.live] if relist else self.unseen, []
        for document in seen:
            result = indexed(document, self.known, SITE, self.clock.monotonic(), relist=relist)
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

    @initialize(text=st.sampled_from(RULES[:-1]), pushes=st.integers(0, 3))
    def some_releases_have_rolled(self, text, pushes):
        self.create_again(text)
        for content in range(pushes):
            for tag in ANNOUNCED:
                self.a_tag_moves(tag, content, step=1)
            self.someone_pushes(content)
            self.things_happen_promptly(0, polls=True, tags=ALL)

    @rule(number=reactors)
    def a_reactor_restarts(self, number):
        self.reactors[number] = self.new_reactor()

    def a_patch_lands(self, patched):
        live = self.api.live
        before, after, stamp = images(live), images(patched), indexed(patched).entry.observed.stamp
        changed = [name for name in after if after[name] != before[name]]
        assert changed, "it wrote without changing an image"
        for name in changed:
            tag, order = after[name].partition("@")[0], stamp[name].order
            assert followed(live).get(name) == tag, "it overrode a pause or an edit"
            assert (tag, before[name]) != (POLLED, self.ci_wrote), "it undid a digest that is newer than the last poll"
            event = self.events[order[1]]
            assert (f"{event.source.name}@{event.digest}", event.time) == (after[name], order[0]), "the stamp is wrong"
            last_tag, last_order, last_image = self.applied.get(name, (None, None, None))
            if (tag, after[name]) != (last_tag, last_image):
                assert tag != last_tag or order > last_order, "it went backwards"
                self.applied[name] = tag, order, after[name]
        # A container that is no longer followed loses its place in the stamp.
        self.applied = {name: last for name, last in self.applied.items() if name in followed(live)}
        self.write(patched)

    def teardown(self):
        """Once things stop, the owning reactor brings the workload to the newest events, whatever the other does."""
        if self.api.live is None:
            return
        while self.reactors[1].under_way:
            self.reactors[1].advance()
        for _ in range(5):
            self.clock.skip(400)
            self.things_happen_promptly(0, polls=True, tags=ALL)
        assert (self.reactors[0].under_way, self.reactors[0].queued) == (None, False)
        newest = {event.source.name: event.digest for event in sorted(self.events, key=lambda event: event.time)}
        newest[POLLED] = self.in_registry
        for name, tag in followed(self.api.live).items():
            if tag in newest:
                assert images(self.api.live)[name] == f"{tag}@{newest[tag]}"


TestModel = Model.TestCase
TestModel.settings = settings(max_examples=300, stateful_step_count=50)
