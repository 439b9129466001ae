"""Promise 7, through arbitrary interleavings of pushes, proofs, approvals, freezes, losses and a moving clock.

The real reconcilers patch the downstream. The upstream is a story, whose entries reach the indexer's rules late.

The workload's own rules and verdicts are guarded, so each patch is judged by them as they are when it lands. The rest
cannot be, so it is judged by all that has been true since that reactor last knew everything.
"""

import copy
import json
from datetime import timedelta

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from tagwake.indexing.index import index_health
from tagwake.model.facts import FactKey, Facts, Signature
from tagwake.model.health import HEALTHY, ROLLING, Health, HealthState
from tagwake.model.names import ROLLOUT
from tagwake.model.rollout import NamespaceRules
from tagwake.model.source import SourceKey
from tagwake.rules.facts.needs import needs_met_by, needs_of
from tagwake.rules.facts.proofs import after_entry
from tagwake.rules.reasons import Reason
from tagwake.rules.tables.moves import after_release
from tagwake.topics import Stored
from tagwake.topics.facts import FactView, fact_record
from tagwake.topics.views import TagView
from tests.support import R, deployment, image_event, indexed
from tests.unit.reactor import gate_oracle as oracle
from tests.unit.reactor.documents import images
from tests.unit.reactor.rig import KEY
from tests.unit.reactor.world import ALL, SITE, World, reactors
from tests.unit.rules.gated_story import STAGING
from tests.unit.rules.story import FAILED, Story, verdict_label
from tools.sandbox.objects import digest, pod_spec

TAG = f"{R}:prod"
SOURCE = SourceKey.named(TAG)
CONTENTS, FIX = [digest(n) for n in range(4)], digest("the fix")
GATES = ["minAge", "windows", "after", "approval", "signedBy"]
OUTCOMES = {
    "healthy": HEALTHY,
    "failed": FAILED,
    "rolling": ROLLING,
    "unproven": Health(HealthState.UNPROVEN, "no pods"),
}

contents, settles = st.sampled_from(CONTENTS), st.sampled_from([True, True, False])
lately = st.sampled_from([1, 1, 2, 3])  # which of the last pushes is meant
some_gates = st.dictionaries(st.sampled_from(GATES), st.sampled_from([True, True, True, False]), max_size=2)
rule_sets = st.one_of(some_gates, st.sampled_from([{each: True} for each in (*GATES, "unreadable")]))


def digest_of(document):
    return images(document)["web"].partition("@")[2]


def verdict_on(document, content):
    return document["metadata"].get("labels", {}).get(verdict_label(content), "").partition(".")[0]


class WorkloadKey(Story):
    """It queues each of its entries for the indexer."""

    def __init__(self):
        self.unseen = []
        super().__init__()

    def becomes(self, health):
        self.unseen.append(super().becomes(health).entry)
        return self

    def _store(self, document):
        return super()._store(document).becomes(self.health)


class Model(World):
    the_poller_asks = the_registry_answers = things_happen_promptly = None

    def __init__(self):
        self.truths, self.indexed_up_to = [oracle.Truth()], 0
        self.kept_facts, self.fact_records, self.unheard = Facts(), [], []
        super().__init__()
        self.upstream, self.namespace, self.own = WorkloadKey(), NamespaceRules(), {}
        self.sure = oracle.Truth()  # the stints and proofs that tagwake must know, whatever it has lost
        self.pushed, self.given = [], []
        self.earliest = self.latest = self.clock.now()  # between which the push of its last release came
        self.working = None

    @property
    def truth(self):
        return self.truths[-1]

    def changes(self, **parts):
        self.truths.append(self.truth.but(**parts))

    # The indexer

    def keep(self, key, fact):
        if self.kept_facts.known.get(key) != fact:
            self.kept_facts.put(key, fact)
            record = fact_record(key, self.kept_facts)
            self.fact_records.append(Stored(record.key, record.value, 0, 0, len(self.fact_records)))

    def publish(self, event):
        super().publish(event)
        self.unheard.append(self.mirror["tags"].table.latest(SOURCE))

    @rule(relist=st.just(False))
    def the_indexer_looks(self, relist):
        now, seen = self.clock.now(), self.unseen if self.unseen and not relist else [self.api.live]
        for document in seen:
            self.index(indexed(document, self.known, SITE, relist=relist, namespace=self.namespace))
        for release in self.unheard:
            self.keep(FactKey.moves(SOURCE), after_release(self.kept_facts.moves(SOURCE), release, now))
        for entry in self.upstream.unseen:
            self.keep(FactKey.proof(STAGING), after_entry(self.kept_facts.proof(STAGING), entry))
        for content in (*CONTENTS, FIX):
            signers = ("release",) if content in self.truth.signed else ("other",)
            self.keep(FactKey.signature(SOURCE, content), Signature(signers, {"release": "r", "other": "o"}))
        self.unseen, self.unheard, self.upstream.unseen = [], [], []
        self.indexed_up_to = len(self.truths) - 1
        stints = (each._replace(start=now) if each.start is oracle.FOR_EVER else each for each in self.sure.stints)
        self.sure = self.sure.but(stints=tuple(stints))

    def will_be_heard(self, content):
        stints = oracle.after_push(self.sure.stints, content, self.clock.now())
        if stints != self.sure.stints:
            self.sure = self.sure.but(stints=(*stints[:-1], stints[-1]._replace(start=oracle.FOR_EVER)))

    # The reactors

    def new_reactor(self):
        """As the service does, it acts once it has caught up, and is woken by the facts that it needs and by timers."""
        reactor = super().new_reactor()

        def fact_changed(key):
            reactor.queued |= bool(needs_met_by(key) & needs_of(reactor.entries.cache.entries.get(KEY)))

        reactor.facts, reactor.facts_read = FactView(fact_changed), 0
        reactor.reconciler.facts = lambda: reactor.facts.facts
        reactor.knows_from, reactor.due, reactor.reasons = self.indexed_up_to, None, []
        for topic, records in self.topics.items():
            getattr(reactor, topic).apply(records)
            reactor.read[topic] = len(records)
        return reactor

    @rule(number=reactors, **dict.fromkeys(("entries", "tags", "facts"), st.sampled_from([ALL, 0, 1])))
    def a_reactor_reads(self, number, entries, tags, facts):
        super().a_reactor_reads(number, entries, tags)
        reactor = self.reactors[number]
        records = self.fact_records[reactor.facts_read :][: facts if reactor.facts_read or not facts else ALL]
        reactor.facts_read += len(records)
        reactor.facts.apply(records)
        if entries == tags == facts == ALL:
            reactor.knows_from = self.indexed_up_to

    @rule(number=reactors, steps=st.sampled_from([1, 2, 20]))
    def a_reactor_works(self, number, steps):
        self.working = reactor = self.reactors[number]
        for _ in range(steps):
            now = self.clock.now()
            if not reactor.under_way:
                if not (reactor.queued or (reactor.due and reactor.due <= now)):
                    return
                reactor.due, reactor.began_from, reactor.times = None, reactor.knows_from, set()
            reactor.times.add(now)
            if result := reactor.advance():
                reactor.queued |= result.retry
                reactor.due = None if result.again_in is None else now + timedelta(seconds=result.again_in)
                reactor.reasons = [each.reason for each in result.decisions]

    @rule(number=reactors, behind=st.sampled_from(["entries", "tags", "facts"]))
    def a_reactor_works_with_one_topic_behind(self, number, behind):
        self.the_indexer_looks(relist=False)
        self.a_reactor_reads(number, **{"entries": ALL, "tags": ALL, "facts": ALL, behind: 0})
        self.a_reactor_works(number, 20)

    def then(self, settle):
        if not settle:
            return
        for _ in range(6):
            self.the_indexer_looks(relist=False)
            self.a_reactor_reads(0, ALL, ALL, ALL)
            self.a_reactor_works(0, 20)
            if not self.unseen:
                self.assert_nothing_is_owed()
                return
        raise AssertionError("it never comes to rest")

    # What people do

    @initialize(
        own=rule_sets,
        defaults=st.one_of(st.just({}), some_gates),
        start=st.sampled_from(["runs", "runs", TAG]),
        frozen_for=st.sampled_from([None, None, None, 2]),
    )
    def a_workload_gets_gates(self, own, defaults, start, frozen_for):
        self.write(deployment(f"web={TAG}", TAG))
        self.someone_pushes(CONTENTS[0], "healthy", settle=start == "runs")
        if start == "runs":
            self.the_downstream_is_judged("healthy", settle=False)
        self.someone_edits_the_rules(own, settle=False)
        self.someone_edits_the_defaults(defaults, settle=False)
        self.someone_freezes_or_unfreezes(frozen_for, settle=False)
        self.someone_pushes(CONTENTS[1], "rolling", settle=False)
        self.a_reactor_works_with_one_topic_behind(1, "facts")
        self.then(settle=True)

    @rule(seconds=st.sampled_from([3599, 3600, 1, 5 * 3600]), settle=settles)
    def time_passes(self, seconds, settle):
        self.clock.skip(seconds)
        self.then(settle)

    @rule(content=contents, outcome=st.sampled_from(["healthy", *OUTCOMES]), settle=settles)
    def someone_pushes(self, content, outcome, settle):
        self.clock.skip(1)
        self.pushed.append(content)
        self.changes(stints=oracle.after_push(self.truth.stints, content, self.clock.now()))
        self.will_be_heard(content)
        self.publish(image_event(TAG, content))
        self.the_upstream(lambda: self.upstream.releases(content))
        self.the_upstream_is_judged(outcome, settle)

    def recent(self, back):
        return self.pushed[-back:][0]

    def the_upstream(self, does):
        """A digest is proven once the upstream is healthy on it, and until it rejects it."""
        does()
        live = self.upstream.live
        proven = {digest_of(live)} if self.upstream.health is HEALTHY else set()
        rejected = {each for each in CONTENTS if verdict_on(live, each) == "rejected"}
        self.changes(proven=(self.truth.proven | proven) - rejected)
        self.sure = self.sure.but(proven=(self.sure.proven | proven) - rejected)

    @rule(outcome=st.sampled_from(list(OUTCOMES)), settle=settles)
    def the_upstream_is_judged(self, outcome, settle):
        if self.upstream.health is not HEALTHY:
            self.the_upstream(lambda: self.upstream.becomes(OUTCOMES[outcome]))
            self.the_upstream(self.upstream.reacts)
        self.then(settle)

    @rule(back=lately, settle=settles)
    def someone_rejects_a_digest_upstream(self, back, settle):
        self.the_upstream(lambda: self.upstream.rule(self.recent(back), "rejected").reacts())
        self.then(settle)

    @rule(content=contents)
    def a_proof_is_withdrawn_before_the_downstream_hears_of_it(self, content):
        self.someone_pushes(content, "healthy", settle=False)
        self.someone_rejects_a_digest_upstream(1, settle=True)

    @rule(outcome=st.sampled_from(["healthy", "failed"]), settle=settles)
    def the_downstream_is_judged(self, outcome, settle):
        self.the_indexer_looks(relist=False)
        self.index(index_health(self.known, OUTCOMES[outcome], self.clock.now()))
        self.then(settle)

    @rule(back=lately, verdict=st.sampled_from(["approved", "approved", "approved-now", "rejected"]), settle=settles)
    def someone_rules_on_a_digest(self, back, verdict, settle):
        document = copy.deepcopy(self.api.live)
        labels = document["metadata"].setdefault("labels", {})
        labels[verdict_label(self.recent(back))] = f"{verdict}.{self.clock.now():%Y%m%dT%H%M%S}Z"
        self.write(document, generation=0)
        self.then(settle)

    @rule(order=st.permutations(CONTENTS), returns=st.booleans(), ages=st.sampled_from([True, True, False]))
    def someone_approves_a_digest_that_has_lost_its_tag(self, order, returns, ages):
        """One rule at a time, few runs would get as far as this, or the next."""
        self.someone_edits_the_rules({"approval": True, "minAge": ages}, settle=False)
        for content in (*order[:2], order[0] if returns else order[2], order[3]):
            self.someone_pushes(content, "healthy", settle=False)
        self.time_passes(3600, settle=True)
        self.time_passes(3600, settle=False)
        for back in (3, 2):
            self.someone_rules_on_a_digest(back, "approved", settle=True)

    @rule(content=contents)
    def a_proof_comes_while_the_downstream_waits(self, content):
        self.someone_edits_the_rules({"after": True}, settle=False)
        self.someone_pushes(content, "rolling", settle=True)
        self.the_upstream_is_judged("healthy", settle=True)

    @rule(back=lately, settle=settles)
    def someone_signs(self, back, settle):
        self.changes(signed=self.truth.signed | {self.recent(back)})
        self.then(settle)

    @rule(hours=st.sampled_from([2, None, 9000]), settle=settles)
    def someone_freezes_or_unfreezes(self, hours, settle):
        until = hours and self.clock.now() + timedelta(hours=hours)
        self.changes(frozen_until=until)
        self.namespace = NamespaceRules(self.namespace.rollout, until and json.dumps({"until": until.isoformat()}))
        self.then(settle)

    @rule(keys=rule_sets, settle=settles)
    def someone_edits_the_defaults(self, keys, settle):
        self.changes(defaults=keys)
        self.namespace = NamespaceRules(oracle.rules_text(keys) or None, self.namespace.freeze)
        self.then(settle)

    @rule(keys=rule_sets, settle=settles)
    def someone_edits_the_rules(self, keys, settle):
        document, self.own = copy.deepcopy(self.api.live), keys
        document["metadata"]["annotations"][ROLLOUT] = "onFailure: rollback\n" + oracle.rules_text(keys)
        self.write(document)
        self.then(settle)

    @rule(content=contents, gate=st.sampled_from(GATES), number=reactors)
    def a_new_gate_races_with_a_patch(self, content, gate, number):
        self.someone_pushes(content, "rolling", settle=False)
        self.the_indexer_looks(relist=False)
        self.a_reactor_reads(number, ALL, ALL, ALL)
        self.someone_edits_the_rules({gate: True}, settle=False)
        self.a_reactor_works(number, 20)

    @rule(image=st.sampled_from([TAG, TAG, "placeholder"]), settle=settles)
    def someone_applies(self, image, settle):
        document = copy.deepcopy(self.api.live)
        pod_spec(document)["containers"][0]["image"] = image
        self.write(document)
        self.then(settle)

    # What goes wrong with tagwake

    @rule(lost=st.sets(st.sampled_from(["entries", "tags", "facts"])), settle=settles)
    def everything_restarts(self, lost, settle):
        self.the_indexer_looks(relist=False)
        if "facts" in lost:
            self.kept_facts, self.fact_records, self.sure = Facts(), [], oracle.Truth()
            self.the_upstream(lambda: self.upstream.becomes(self.upstream.health))
            self.changes(stints=self.truth.stints[-1:])  # a return to a forgotten digest is a push like any other
            self.will_be_heard(self.pushed[-1])
            self.unheard = [self.mirror["tags"].table.latest(SOURCE)]
        if "entries" in lost:
            self.topics["entries"], self.known = [], None
            self.the_indexer_looks(relist=True)
        if "tags" in lost:
            self.topics["tags"], self.mirror["tags"] = [], TagView()
            self.clock.skip(1)
            self.publish(image_event(TAG, self.pushed[-1]))
        self.reactors = [self.new_reactor(), self.new_reactor()]
        self.then(settle)

    # The judgement

    def a_patch_lands(self, patched):
        if images(patched) != images(self.api.live):
            content = digest_of(patched)
            assert verdict_on(patched, content) != "rejected", "it gave a rejected digest"
            is_set_back = [content] == self.given[-1:]
            is_way_back = content in self.given and verdict_on(patched, self.given[-1]) == "rejected"
            if not (is_set_back or is_way_back):
                self.judge_release(content)
            self.given.append(content)
            self.latest = max([self.latest, *(each.pushed for each in self.truth.stints if each.content == content)])
        self.write(patched)

    def judge_release(self, content):
        live, truths = self.api.live, self.truths[self.working.began_from :]
        stints = [each for truth in truths for each in truth.stints if each.content == content]
        pins = images(live)["web"] == TAG and not self.given and any(each.end is oracle.FOR_EVER for each in stints)

        def faults(gates, now):
            closed = oracle.closed_gates(gates, verdict_on(live, content), content, truths, now)
            offered = {each.content for truth in truths for each in oracle.stints_on_offer(gates, truth)}
            return (oracle.never_skipped(closed) if pins else closed) | ({content} - offered)

        found = [faults(oracle.gates_on(self.own, truth), now) for truth in truths for now in self.working.times]
        assert not all(found), f"it skipped {found[-1]}"
        newer = [each.pushed for each in stints if each.pushed >= self.earliest]
        assert newer, "it took a digest that is older than it had"
        self.earliest = min(newer)

    def assert_nothing_is_owed(self):
        if Reason.CONTESTED in self.reactors[0].reasons:
            return
        live, truth = self.api.live, self.truth.but(stints=self.sure.stints, proven=self.sure.proven)
        gates, has = oracle.gates_on(self.own, truth), self.given[-1] if self.given else None
        for stint in reversed(oracle.stints_on_offer(gates, truth)):
            verdict = verdict_on(live, stint.content)
            pushed = next(each.pushed for each in self.truth.stints if each.content == stint.content)
            if stint.content == has or pushed <= self.latest:
                break
            closed = oracle.closed_gates(gates, verdict, stint.content, [truth], self.clock.now())
            assert closed or verdict == "rejected", "a release whose gates are all open did not roll"
        if has and "rejected" not in (verdict_on(live, has), verdict_on(live, self.pushed[-1])):
            assert digest_of(live) == has, "it was not set back"

    def teardown(self):
        """A push that is signed, proven and approved rolls within a day, by timers alone."""
        if self.api.live is None:
            return
        self.a_reactor_works(1, 20)
        self.someone_edits_the_defaults({}, settle=False)
        self.someone_edits_the_rules(dict.fromkeys(GATES, True), settle=False)
        self.someone_freezes_or_unfreezes(2, settle=False)
        self.someone_pushes(FIX, "healthy", settle=False)
        self.someone_signs(1, settle=False)
        self.someone_rules_on_a_digest(1, "approved", settle=True)
        for _ in range(4):
            self.time_passes(3 * 3600, settle=True)
        assert digest_of(self.api.live) == FIX


TestGates = Model.TestCase
TestGates.settings = settings(max_examples=120, stateful_step_count=15)
