"""The real index, table, decide and patch, through arbitrary interleavings, with a second reactor that lags."""

import copy
from dataclasses import dataclass, field

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from tagwake.model.entry import decode_entry, encode_entry
from tagwake.rules.deciding.decide import changes, decide
from tagwake.rules.patching.patch import apply_patch, build_patch
from tagwake.rules.tables.tags import TagTable
from tests.support import R, at, deployment, entry_of, image_event, indexed
from tools.chaos.checker import followed, images
from tools.sandbox.objects import FOLLOW, PAUSED, digest, pod_spec

TAGS = [f"{R}:a", f"{R}:b"]
RULES = [f"web={TAGS[0]}", f"web={TAGS[1]}", f"web={TAGS[0]}\nside={TAGS[1]}", ""]
reactors = st.sampled_from([0, 1])


@dataclass
class Reactor:
    tags: TagTable = field(default_factory=TagTable)
    entry: object = None
    images_read: int = 0
    entries_read: int = 0
    queued: bool = False
    sending: tuple | None = None


class Model(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.unseen, self.known, self.entries, self.events = [], None, [], []
        self.reactors = [Reactor(), Reactor()]
        self.clock = self.generation = 0
        self.create_again(RULES[2])

    def write(self, document, generation=1):
        self.generation += generation
        document["metadata"]["generation"] = self.generation
        self.live = document
        self.unseen.append(document)

    @rule(text=st.sampled_from(RULES))
    def create_again(self, text):
        document = deployment(text, {"web": "placeholder", "side": "placeholder"})
        document["metadata"]["uid"] = f"u-{self.generation}"
        self.applied = {}
        self.write(document)

    @rule(edit=st.sampled_from(["pause", "resume", "image", "reorder", *RULES]))
    def someone_edits(self, edit):
        document = copy.deepcopy(self.live)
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

    @rule(tag=st.sampled_from(TAGS), content=st.integers(0, 2), step=st.sampled_from([1, 1, 0, -2]))
    def a_tag_moves(self, tag, content, step):
        """Also at the same instant, late, and back to an old digest."""
        time, self.clock = self.clock + step, self.clock + max(step, 0)
        self.events.append(image_event(tag, digest(content), at(time)))

    @rule(relist=st.booleans())
    def the_indexer_looks(self, relist):
        seen, self.unseen = [self.live] if relist else self.unseen, []
        for document in seen:
            result = indexed(document, self.known, relist=relist)
            if result.delta:
                self.known = result.entry
                self.entries.append(result.entry and decode_entry(result.key, encode_entry(result.delta, result.entry)))

    @rule(number=reactors, entries=st.integers(0, 3), events=st.integers(0, 3))
    def a_reactor_reads_and_decides(self, number, entries, events):
        reactor = self.reactors[number]
        for entry in self.entries[reactor.entries_read :][:entries]:
            reactor.entry, reactor.queued = entry, True
            reactor.entries_read += 1
        for event in self.events[reactor.images_read :][:events]:
            reactor.tags.observe(event, at(10**6), reactor.images_read)
            reactor.images_read, reactor.queued = reactor.images_read + 1, True
        if reactor.queued and not reactor.sending:
            reactor.queued = False
            self.prepare(reactor, reactor.entry, reactor.entry)

    @rule(number=reactors)
    def a_reactor_restarts(self, number):
        self.reactors[number] = Reactor()

    @rule(number=reactors)
    def a_patch_arrives(self, number):
        reactor = self.reactors[number]
        if not reactor.sending:
            return
        (cached, wanted, patch), reactor.sending = reactor.sending, None
        if patched := apply_patch(self.live, patch.operations):
            self.check(wanted, patched)
            self.write(patched)
            reactor.entry = patch.after if reactor.entry is cached else reactor.entry
        elif reactor.entry is cached:
            self.prepare(reactor, cached, entry_of(self.live))

    def prepare(self, reactor, cached, entry):
        if entry and (wanted := changes(decide(entry, reactor.tags))):
            reactor.sending = cached, wanted, build_patch(entry, wanted)
        elif entry is not cached:
            reactor.queued = True

    def check(self, wanted, patched):
        before, after = images(self.live), images(patched)
        assert {name for name in after if after[name] != before[name]} == {each.container.label for each in wanted}
        for change in wanted:
            name, tag = change.container.label, change.known.event.name
            assert followed(self.live).get(name) == tag, "it overrode a pause or an edit"
            last_tag, last_order, last_image = self.applied.get(name, (None, None, None))
            if (tag, after[name]) != (last_tag, last_image):
                assert tag != last_tag or change.known.order > last_order, "it went backwards"
                self.applied[name] = tag, change.known.order, after[name]
        # A container that is no longer followed loses its place in the stamp.
        self.applied = {name: last for name, last in self.applied.items() if name in followed(self.live)}

    def teardown(self):
        """Once things stop, the owning reactor brings the workload to the newest events, whatever the other does."""
        self.a_patch_arrives(1)
        for _ in range(5):
            self.the_indexer_looks(relist=False)
            self.a_reactor_reads_and_decides(0, 1000, 1000)
            self.a_patch_arrives(0)
        assert not self.reactors[0].sending
        newest = {event.name: event for event in sorted(self.events, key=lambda event: event.time)}
        for name, tag in followed(self.live).items():
            if tag in newest:
                assert images(self.live)[name] == f"{tag}@{newest[tag].image.partition('@')[2]}"


TestModel = Model.TestCase
TestModel.settings = settings(max_examples=200, stateful_step_count=50)
