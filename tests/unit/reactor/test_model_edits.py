"""What a person did on purpose stays done, through replaces, renames, re-creations and undos, on every kind.

What is rejected, approved, paused or frozen is tracked here from what people did, and not read from the workload.
"""

import copy
import json

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule

from tagwake.indexing.index import index_deletion
from tagwake.model.entry import Deletion
from tagwake.model.names import ROLLOUT, STAMP
from tagwake.topics import Record
from tagwake.wire.entries import decode_entry
from tests.support import R, deployment, image_event, indexed
from tests.unit.reactor.world import ALL, SITE, World
from tests.unit.rules.story import owning_images, verdict_label
from tools.sandbox.objects import PAUSED, digest, images_of, pod_spec

TAG = f"{R}:a"
DIGESTS = [digest(number) for number in range(1, 6)]
digests, settles = st.sampled_from(DIGESTS), st.booleans()
has_its_stamp = precondition(lambda self: STAMP in self.api.live["metadata"]["annotations"])


def digest_in(document):
    return images_of(document)[0].partition("@")[2]


class Model(World):
    def __init__(self):
        super().__init__()
        self.rejected, self.approved, self.is_paused = set(), set(), False
        self.has = self.newest = None  # the digests that it should run, and that its tag points at
        self.revisions = {}  # the annotations that each template last had, the newest last

    @initialize(
        kind=st.sampled_from(["Deployment", "StatefulSet", "DaemonSet"]),
        rules=st.sampled_from([None, "onFailure: rollback", "approval: required"]),
    )
    def it_is_adopted(self, kind, rules):
        self.needs_approval = rules == "approval: required"
        self.manifest = deployment("*", TAG, kind=kind, annotations={ROLLOUT: rules} if rules else {})
        self.write(copy.deepcopy(self.manifest))
        self.has = DIGESTS[0]  # by a first pin
        self.someone_pushes(DIGESTS[0], settle=True)

    # The cluster and the indexer

    def write(self, document, generation=1, manager=None):
        if self.api.live and images_of(document) != images_of(self.api.live):
            document["metadata"]["managedFields"] = [owning_images(manager or "someone", document)]
        super().write(document, generation)
        template = json.dumps(document["spec"])
        self.revisions[template] = self.revisions.pop(template, {}) | document["metadata"]["annotations"]

    @rule()
    def the_indexer_looks(self, relist=False):
        """By its watch, since a list cannot show what came and went."""
        seen, self.unseen = self.unseen, []
        for document in seen:
            if document is None:
                result = index_deletion(self.known.key, self.known, deletion=Deletion(self.clock.now()))
            else:
                result = indexed(document, self.known, SITE, self.clock.monotonic())
            if result.delta:
                self.known = decode_entry(result.key, bytes(bytearray(result.value)))  # as the next leader would
                self.append("entries", Record(result.key, result.value))

    @rule()
    def things_settle(self):
        for _ in range(4):
            self.things_happen_promptly(0, polls=False, tags=ALL)
            self.clock.skip(400)  # past any back-off from a fight
        labels = self.api.live["metadata"].get("labels", {})
        assert {each for each in DIGESTS if labels.get(verdict_label(each), "").startswith("rej")} == self.rejected
        assert (PAUSED in labels) == self.is_paused, "it lost a pause, or made one up"
        assert digest_in(self.api.live) == (self.newest if self.may_take(self.newest) else self.has)

    def may_take(self, content):
        is_held = self.is_paused or (self.needs_approval and content not in self.approved)
        return not is_held and content not in self.rejected

    def a_patch_lands(self, patched):
        content = digest_in(patched)
        if images_of(patched) != images_of(self.api.live) and content != self.has:
            assert self.may_take(content), "it gave a digest that was held"
        self.has = content or self.has
        self.write(patched, manager="tagwake")

    # What people do

    def then(self, settle):
        if settle:
            self.things_settle()

    @rule(content=digests, settle=settles)
    def someone_pushes(self, content, settle):
        self.clock.skip(1)
        self.newest = content
        self.publish(image_event(TAG, content, self.clock.now()))
        self.then(settle)

    @has_its_stamp
    @rule(content=digests, verdict=st.sampled_from(["rejected", "approved", "approved"]), settle=settles)
    def someone_rules_on_a_digest(self, content, verdict, settle):
        self.things_settle()
        if content != self.has:
            (self.rejected.add if verdict == "rejected" else self.rejected.discard)(content)
            (self.approved.add if verdict == "approved" else self.approved.discard)(content)
            self.label(verdict_label(content), f"{verdict}.{self.clock.now():%Y%m%dT%H%M%S}Z")
            self.then(settle)

    @has_its_stamp
    @rule(settle=settles)
    def someone_pauses_or_resumes(self, settle):
        self.things_settle()
        self.is_paused = not self.is_paused
        self.label(PAUSED, "true" if self.is_paused else None)
        self.then(settle)

    def label(self, key, text):
        document = copy.deepcopy(self.api.live)
        labels = document["metadata"].pop("labels", {}) | {key: text}
        if labels := {key: text for key, text in labels.items() if text}:
            document["metadata"]["labels"] = labels
        self.write(document, generation=0)

    @rule(is_deleted=st.booleans(), name=st.sampled_from(["web", "web", "app"]), settle=settles)
    def someone_replaces_it(self, is_deleted, name, settle):
        document = copy.deepcopy(self.manifest)
        pod_spec(document)["containers"][0]["name"] = name
        document["metadata"]["uid"] = self.api.live["metadata"]["uid"] + "+" * is_deleted
        if is_deleted:
            self.unseen.append(None)
            self.revisions = {}
        self.write(document)
        self.then(settle)

    @precondition(lambda self: not self.is_paused)
    @rule(name=st.sampled_from(["web", "app"]), settle=settles)
    def someone_applies_it(self, name, settle):
        document = copy.deepcopy(self.api.live)
        pod_spec(document)["containers"][0] |= {"name": name, "image": TAG}
        self.write(document)
        self.then(settle)

    @precondition(lambda self: not self.is_paused)
    @rule(steps=st.sampled_from([1, 1, 2]), settle=settles)
    def someone_undoes(self, steps, settle):
        self.things_settle()
        if len(self.revisions) <= steps:
            return
        template, annotations = list(self.revisions.items())[-1 - steps]
        document = copy.deepcopy(self.api.live) | {"spec": json.loads(template)}
        if document["kind"] == "Deployment":
            document["metadata"]["annotations"] = dict(annotations)
        if (content := digest_in(document)) not in ("", self.has, *self.rejected):
            self.rejected.add(self.has)
            self.approved.discard(self.has)
            self.has = content
        self.write(document, manager="kubectl")
        self.then(settle)

    def teardown(self):
        if self.api.live:
            while self.reactors[1].under_way:
                self.reactors[1].advance()
            self.things_settle()


TestEdits = Model.TestCase
TestEdits.settings = settings(max_examples=150, stateful_step_count=20)
