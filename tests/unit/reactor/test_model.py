"""The real indexing, wire formats, polling rules and reconciler through arbitrary interleavings, with a second reactor
that lags. Tags `a` and `b` are announced, and `p` is polled."""

import copy

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from tagwake.indexing.index import index_deletion
from tests.support import R, at, deployment, image_event, indexed
from tests.unit.reactor.documents import followed, images
from tests.unit.reactor.rig import KEY
from tests.unit.reactor.world import ALL, POLLED, World
from tools.sandbox.objects import FOLLOW, PAUSED, digest, pod_spec

ANNOUNCED = [f"{R}:a", f"{R}:b"]
RULES = [
    *(f"web={tag}" for tag in (*ANNOUNCED, POLLED)),
    *(f"web={tag}\nside={ANNOUNCED[1]}" for tag in (ANNOUNCED[0], POLLED)),
    "",
]


class Model(World):
    @rule(text=st.sampled_from(RULES))
    def create_again(self, text):
        document = deployment(text, {"web": "placeholder", "side": "placeholder"})
        document["metadata"]["uid"] = f"u-{self.generation}"
        self.applied, self.ci_wrote = {}, None
        if self.api.live:  # it has been unfollowed, so nothing is remembered; test_model_edits.py has the other case
            self.the_indexer_looks(relist=False)
            self.index(index_deletion(KEY, self.known))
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

    @initialize(text=st.sampled_from(RULES[:-1]), pushes=st.integers(0, 3))
    def some_releases_have_rolled(self, text, pushes):
        self.create_again(text)
        for content in range(pushes):
            for tag in ANNOUNCED:
                self.a_tag_moves(tag, content, step=1)
            self.someone_pushes(content)
            self.things_happen_promptly(0, polls=True, tags=ALL)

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
