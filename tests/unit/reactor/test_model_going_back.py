"""Promise 8 and the ways back, through arbitrary interleavings of pushes, failures, verdicts, undos and losses.

Health is judged by the real trials, from a Deployment's counts and pods, which restart, are evicted, and have others'
pods beside them. What is rejected, on trial or healthy is tracked here from what happened, not read from the stamp.
"""

import copy
import json
from datetime import timedelta

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from tagwake.indexing.index import index_health
from tagwake.model.health import HealthState
from tagwake.model.names import ROLLOUT, STAMP
from tagwake.rules.health.case import Look
from tagwake.rules.health.trials import Trials
from tagwake.rules.releases.undo import is_undone
from tests.support import R, deployment, entry_of, image_event
from tests.unit.reactor.documents import followed, images
from tests.unit.reactor.pods import Pods
from tests.unit.reactor.world import ALL, POLLED, World, reactors
from tools.sandbox.objects import PAUSED, digest, pod_spec

A, B = f"{R}:a", f"{R}:b"
FOLLOWS = [f"web={A}", f"web={POLLED}", f"web={A}\nside={B}"]
ROLLS_BACK = ["onFailure: rollback\ndeadline: 30s", "onFailure: rollback\ndeadline: 30s\nsoak: 45s"]
GOOD, BAD = [digest(f"good-{n}") for n in range(3)], [digest(f"bad-{n}") for n in range(2)]
MISHAPS = ["restart", "restart", "own limit", "own limit", "node pressure", "Job", "ReplicaSet"]
VERDICT = "digest.tagwake.dev/"
digests, containers = st.sampled_from(BAD + GOOD), st.sampled_from(["web", "side"])
settles = st.sampled_from([True, "with every pod crashing", False])


def digest_of(image):
    return image.partition("@")[2]


def label_of(content):
    return VERDICT + content.removeprefix("sha256:")[:40]


def rejected_by_labels(document):
    labels = document["metadata"].get("labels", {})
    return {each for each in GOOD + BAD if labels.get(label_of(each), "").startswith("rejected")}


class Model(World):
    def __init__(self):
        super().__init__()
        self.trials, self.tags = Trials(), {POLLED: GOOD[0]}
        self.in_registry = GOOD[0]
        self.replica_sets = {}  # the annotations that each template last had, the newest last
        self.pods, self.is_watched = Pods(self.clock, self.a_pod_changed), True
        self.old_pods_failed = False  # before this release, or before one that it replaced on trial
        self.rejected = set()
        self.given = {}  # the images, as of tagwake's last patch
        self.on_trial = {}  # releases that a failure may take back
        self.failed = set()  # the images that have been judged failed since they were released
        self.were_healthy = []
        self.last_healthy = None  # where tagwake has had every chance to record it
        self.owes_rollback = False
        self.undone = set()  # all that undos have left since the last patch, which a later edit does not take back
        self.undo_left = None  # the digests that an undo left, until tagwake has dealt with it

    # The cluster

    def write(self, document, generation=1):
        if self.api.live and images(document) != images(self.api.live):
            self.old_pods_failed |= not self.pods.is_ready or self.pods.crashes > 1
        super().write(document, generation)
        template = json.dumps(images(document))
        self.replica_sets[template] = self.replica_sets.pop(template, {}) | document["metadata"]["annotations"]

    @rule(luck=st.sampled_from([None, None, True, False]))
    def the_pods_report(self, luck):
        """With luck a bad image gets ready, and without it a good one does not, or crashes long after."""
        live = copy.deepcopy(self.api.live)
        is_ready = luck if luck is not None else not set(map(digest_of, images(live).values())) & set(BAD)
        self.pods.run(json.dumps(images(live)), is_ready=is_ready)
        counts = {"replicas": 1, "updatedReplicas": 1, "availableReplicas": int(is_ready)}
        live["status"] = {"observedGeneration": self.generation, **counts}
        if live != self.api.live:
            self.write(live, generation=0)

    @rule(
        content=st.sampled_from([None, *GOOD]),
        mishaps=st.lists(st.sampled_from(MISHAPS), min_size=3, max_size=5),
        apart=st.sampled_from([1, 12]),
        is_watched=st.booleans(),
    )
    def ready_pods_have_mishaps(self, content, mishaps, apart, is_watched):
        """Those of a new release, or whichever run now."""
        if content:
            self.a_push_rolls_and_is_not_judged_yet("web", content)
        self.is_watched = is_watched
        self.the_pods_report(luck=True)
        for mishap in (*mishaps, *[None] * 4):
            self.the_judge_looks()
            self.clock.skip(apart if mishap else 16)
            if mishap == "restart":
                self.pods.restart()
            elif mishap in ("own limit", "node pressure"):
                self.pods.evict(for_its_own_limit=mishap == "own limit")
            elif mishap:
                self.pods.crash_anothers(mishap)

    def a_pod_changed(self, pod):
        if self.is_watched:
            self.trials.pod_changed(pod, self.clock.now())

    def has_seen_all_crashes(self, case):
        """Its pods are of these images, and were not evicted before this indexer's trial began."""
        first = self.pods.first_crashed_at
        return case.trial.progress.is_seen and first is not None and case.trial.began_at <= first

    def judge_verdict(self, case, before):
        """Of a look that has just changed the health."""
        now, pods, health = self.clock.now(), self.pods, case.health
        if pods.crashes >= 3 and self.has_seen_all_crashes(case) and now - pods.disturbed_at < timedelta(seconds=30):
            assert health.state is HealthState.FAILED, "it passed over a third crash"
        if health.state is HealthState.HEALTHY:
            assert pods.is_ready, "it proved a release whose pod is not ready"
            assert now - (pods.disturbed_at or pods.first_ready_at) >= case.rules.soak, "it cut a soak short"
        elif health.blames_image and not before.blames_image:
            assert pods.crashes >= 3 or not pods.is_ready, "it blamed a release whose own pod has not failed"

    def index(self, result):
        super().index(result)
        seen = {container.name: image for container, image in self.known.observed.images.items()}
        if self.health() is HealthState.HEALTHY:
            self.were_healthy.append(seen)
        elif self.health() is HealthState.FAILED:
            self.failed |= set(seen.values())

    def health(self):
        return self.known.observed.health.state

    @rule()
    def the_judge_looks(self):
        self.the_indexer_looks(relist=False)
        if key := self.trials.take_due(self.clock.now()):
            case, before = self.trials.cases[key], self.known.observed.health
            look = Look(case.trial.progress, self.pods.snapshot(self.replica_sets))
            self.index(index_health(self.known, self.trials.looked(key, look, self.clock.now()), self.clock.now()))
            self.judge_verdict(case, before)

    @rule(luck=st.sampled_from([None, True, False]), seconds=st.sampled_from([25, 40]))
    def a_rollout_is_judged_while_no_reactor_works(self, luck, seconds):
        self.the_pods_report(luck)
        self.the_judge_looks()
        self.clock.skip(seconds)
        self.the_judge_looks()

    @rule(luck=st.sampled_from([None, False]))
    def things_settle(self, luck=None):
        for _ in range(12):
            before = self.api.live, self.known
            self.things_happen_promptly(0, polls=True, tags=ALL)
            self.a_rollout_is_judged_while_no_reactor_works(luck, 400)
            if before == (self.api.live, self.known):
                break
        else:
            raise AssertionError("it never comes to rest")
        if self.is_paused():
            return
        assert self.undo_left is None, "it missed an undo"
        running = {name: images(self.api.live)[name] for name in followed(self.api.live)}
        if self.health() is HealthState.HEALTHY and all(map(digest_of, running.values())) and self.has_rules():
            self.last_healthy, self.on_trial, self.old_pods_failed = running, {}, False
        is_owed = self.owes_rollback and self.rolls_back() and self.last_healthy and not self.old_pods_failed
        if self.health() is HealthState.FAILED and is_owed:
            good = set(map(digest_of, self.last_healthy.values()))
            left = {digest_of(image) for name, image in self.on_trial.items() if running[name] == image}
            assert good & self.rejected or not left - good, "a failed release was not rolled back"

    def then(self, settle):
        if settle:
            self.things_settle(luck=None if settle is True else False)

    # What people do

    @initialize(
        follow=st.sampled_from(FOLLOWS),
        rules=st.sampled_from(ROLLS_BACK),
        pushes=st.sampled_from([2, 1, 0]),
        unjudged=st.sampled_from([2, 1, 0]),
    )
    def some_releases_have_rolled(self, follow, rules, pushes, unjudged):
        self.write(deployment(follow, {"web": "placeholder", "side": "placeholder"}, annotations={ROLLOUT: rules}))
        self.follows = followed(self.api.live)
        for content in GOOD[:pushes]:
            self.someone_pushes("side", content, settle=False)
            self.someone_pushes("web", content, settle=True)
        for content in BAD[:unjudged]:
            self.a_push_rolls_and_is_not_judged_yet("web", content)

    @rule(name=containers, content=digests, settle=settles)
    def someone_pushes(self, name, content, settle):
        tag = self.follows.get(name, self.follows["web"])
        self.clock.skip(1)
        self.tags[tag] = content
        if tag == POLLED:
            self.in_registry = content
        else:
            self.publish(image_event(tag, content, self.clock.now()))
        self.then(settle)

    @rule(name=containers, content=digests)
    def a_push_rolls_and_is_not_judged_yet(self, name, content):
        self.someone_pushes(name, content, settle=False)
        self.things_happen_promptly(0, polls=True, tags=ALL)

    @rule(content=digests, verdict=st.sampled_from(["rejected", "approved", "approved"]), settle=settles)
    def someone_rules_on_a_digest(self, content, verdict, settle):
        document = copy.deepcopy(self.api.live)
        document["metadata"].setdefault("labels", {})[label_of(content)] = (
            f"{verdict}.{self.clock.now():%Y%m%dT%H%M%S}Z"
        )
        (self.rejected.add if verdict == "rejected" else self.rejected.discard)(content)
        self.undo_left, self.owes_rollback = None, False
        self.write(document, generation=0)
        self.then(settle)

    @rule(content=digests, number=reactors)
    def a_rejection_races_with_a_patch(self, content, number):
        self.someone_pushes("web", content, settle=False)
        self.the_indexer_looks(relist=False)
        self.a_reactor_reads(number, ALL, ALL)
        self.someone_rules_on_a_digest(content, "rejected", settle=False)
        self.a_reactor_works(number, 20)

    @rule(content=digests, settle=settles)
    def someone_sets_an_image_and_then_tries_an_undo(self, content, settle):
        self.someone_applies(content, settle=False)
        self.things_happen_promptly(0, polls=True, tags=ALL)
        self.someone_undoes(1, settle)

    @rule(content=st.one_of(st.none(), digests), settle=settles)
    def someone_applies(self, content, settle):
        """The bare tag, or a digest of it."""
        document = copy.deepcopy(self.api.live)
        pod_spec(document)["containers"][0]["image"] = self.follows["web"] + (f"@{content}" if content else "")
        self.undo_left = None
        self.write(document)
        self.then(settle)

    @rule(edit=st.sampled_from(["pause", "resume", "resume", "no rules", "onFailure: stay", *ROLLS_BACK]))
    def someone_edits(self, edit):
        document = copy.deepcopy(self.api.live)
        metadata = document["metadata"]
        if edit in ("pause", "resume"):
            labels = {key: text for key, text in metadata.pop("labels", {}).items() if key != PAUSED}
            if labels := labels | ({PAUSED: "true"} if edit == "pause" else {}):
                metadata["labels"] = labels
        elif edit == "no rules":
            metadata["annotations"].pop(ROLLOUT, None)
            self.undo_left, self.given = None, {}
        else:
            metadata["annotations"][ROLLOUT] = edit
        self.write(document, generation=edit not in ("pause", "resume"))

    @rule(steps=st.sampled_from([1, 1, 2]), settle=settles)
    def someone_undoes(self, steps, settle):
        if len(self.replica_sets) <= steps:
            return
        document, before = copy.deepcopy(self.api.live), images(self.api.live)
        template, annotations = list(self.replica_sets.items())[-1 - steps]
        after = json.loads(template)
        document["metadata"]["annotations"] = dict(annotations)
        for container in pod_spec(document)["containers"]:
            container["image"] = after[container["name"]]
        restored = {digest_of(after[name]) for name in self.follows}
        # Without a patch in between, that ReplicaSet has the same stamp, and the undo is as any other edit.
        rewinds = before == self.given and annotations.get(STAMP) != self.api.live["metadata"]["annotations"].get(STAMP)
        is_kept = rewinds and ROLLOUT in annotations and not restored & {"", *self.rejected}
        self.undo_left = {digest_of(before[name]) for name in self.follows} - restored - {""} if is_kept else None
        self.undone |= {digest_of(before[name]) for name in self.follows} - restored
        # The stamp is now the one of that time, with whatever was on trial or healthy then.
        self.given, self.last_healthy, self.owes_rollback = {}, None, False
        self.on_trial = dict.fromkeys(self.follows)
        self.write(document)
        self.then(settle)

    # What goes wrong with tagwake

    @rule(loses_topics=st.booleans(), settle=settles)
    def the_indexer_restarts(self, loses_topics, settle):
        self.trials = Trials()
        if loses_topics:
            self.start_empty()
        self.the_indexer_looks(relist=True)
        self.then(settle)

    # The judgement

    def is_paused(self):
        return PAUSED in self.api.live["metadata"].get("labels", {})

    def has_rules(self):
        return ROLLOUT in self.api.live["metadata"]["annotations"]

    def rolls_back(self):
        return self.api.live["metadata"]["annotations"].get(ROLLOUT) in ROLLS_BACK

    def a_patch_lands(self, patched):
        before, after = images(self.api.live), images(patched)
        moved = {name: image for name, image in after.items() if image != before[name]}
        newly_rejected = rejected_by_labels(patched) - self.rejected
        stamp = entry_of(patched).observed.stamp
        assert not set(map(digest_of, moved.values())) & (self.rejected | newly_rejected), "it gave a rejected digest"
        assert not (self.is_paused() and (moved or newly_rejected)), "it overrode a pause"

        if self.undo_left is not None and not self.is_paused():
            assert (moved, newly_rejected >= self.undo_left - self.rejected) == ({}, True), "it did not keep an undo"
            assert newly_rejected <= self.undone
            self.undo_left, self.on_trial = None, {}
        elif moved and newly_rejected - self.undone:
            self.judge_rollback(before, moved, newly_rejected)
        elif newly_rejected and not moved:
            left_a_failure = newly_rejected <= set(map(digest_of, self.failed))
            assert is_undone(entry_of(self.api.live)) or left_a_failure, "it rejected a digest for no reason"
            self.on_trial = {}
        else:
            self.note_changes(before, moved, stamp)
        self.rejected, self.undone = self.rejected | newly_rejected, self.undone if self.is_paused() else set()
        self.given = after if self.has_rules() and (moved or before == self.given) else {}
        self.write(patched)

    def judge_rollback(self, before, moved, newly_rejected):
        assert self.rolls_back(), "it rolled back without being asked to"
        tried = [name for name in moved if name in self.on_trial and self.on_trial[name] in (before[name], None)]
        assert tried, "it rolled back a healthy release, a way back, or someone else's image"
        assert all(before[name] in self.failed for name in tried), "it rolled back a release that has not failed"
        assert any(moved.items() <= each.items() for each in self.were_healthy), "that set was never healthy"
        kept = {digest_of(image) for image in (before | moved).values()}
        blamed = ["web"] if "web" in tried and digest_of(before["web"]) not in kept else tried  # only it has a status
        assert {digest_of(before[name]) for name in blamed} - kept <= newly_rejected | self.rejected
        self.on_trial = {}

    def note_changes(self, before, moved, stamp):
        if any(stamp[name].rolled_back_from is not None for name in moved):
            self.owes_rollback = False
        for name, image in moved.items():
            if image == self.given.get(name):
                continue  # a set-back
            if stamp[name].rolled_back_from is not None:
                was_tried = self.on_trial.pop(name, None) == before[name]
                assert not was_tried or digest_of(before[name]) in self.rejected, "it went back and rejected nothing"
            elif self.has_rules():
                self.on_trial[name] = image
                self.owes_rollback = bool(digest_of(before[name])) and before == self.given
                if self.owes_rollback:
                    self.failed.discard(image)
        if self.were_healthy and self.were_healthy[-1] != self.last_healthy:
            self.last_healthy = None

    @invariant()
    def rejections_stick(self):
        assert self.api.live is None or rejected_by_labels(self.api.live) == self.rejected, "it forgot a rejection"

    def teardown(self):
        """Once things stop, each container has its tag's digest unless that is rejected. A good push then rolls."""
        if self.api.live is None:
            return
        while self.reactors[1].under_way:
            self.reactors[1].advance()
        self.someone_edits("resume")
        self.someone_edits(ROLLS_BACK[0])
        self.things_settle()
        pushed = {name: self.tags[tag] for name, tag in self.follows.items() if tag in self.tags}
        for name, content in pushed.items():
            self.someone_pushes(name, content, settle=True)
        self.assert_has({name: content for name, content in pushed.items() if content not in self.rejected})
        for name in self.follows:
            self.someone_pushes(name, digest("the fix"), settle=False)
        self.things_settle()
        self.assert_has(dict.fromkeys(self.follows, digest("the fix")))
        assert self.health() is HealthState.HEALTHY

    def assert_has(self, wanted):
        assert {name: digest_of(images(self.api.live)[name]) for name in wanted} == wanted


TestGoingBack = Model.TestCase
TestGoingBack.settings = settings(max_examples=200, stateful_step_count=20)
