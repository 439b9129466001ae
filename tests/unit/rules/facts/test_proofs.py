import pytest

from tagwake.model.facts import MAX_PROVEN, Proof
from tagwake.model.health import HEALTHY, ROLLING, Health, HealthState
from tagwake.model.names import FOLLOW, ROLLOUT
from tagwake.rules.facts.proofs import after_entry, in_peer
from tests.support import D1, D2, D3, R
from tests.unit.rules.gated_story import STAGING, digits
from tests.unit.rules.story import FAILED, RULES, Story, prod
from tools.sandbox.objects import digest

D4 = digest(4)


class Upstream(Story):
    """Its proof hears of every entry."""

    proof = None

    def becomes(self, health):
        self.proof = after_entry(self.proof, super().becomes(health).entry)
        return self

    def _store(self, document, manager=None):
        return super()._store(document, manager).becomes(self.health)


@pytest.mark.parametrize("rules", [None, RULES])
def test_a_proof_outlives_the_upstream_moving_on(rules):
    story = Upstream(rules=rules).proves(D1).proves(D2).proves(D3).releases(D4)
    assert story.proof.proven == digits(D1, D2, D3)


@pytest.mark.parametrize("state", [each for each in HealthState if each is not HealthState.HEALTHY])
def test_only_health_proves(state):
    proof = Upstream().releases(D1).becomes(Health(state, "it has no replicas")).proof
    assert proof.proven == ()
    assert (proof.problem is not None) == (state is HealthState.UNPROVEN)


def test_a_bare_tag_proves_nothing_and_a_copy_in_another_repository_does():
    story = Upstream(images=f"{R}:prod").becomes(HEALTHY)
    assert story.proof.proven == ()
    assert story.sets(f"mirror.example/api@{D1}").becomes(HEALTHY).proof.proven == digits(D1)


@pytest.mark.parametrize(
    "goes_back",
    [
        lambda story: story.undo(),
        lambda story: story.undo().reacts(),
        lambda story: story.rule(D2, "rejected"),
        lambda story: story.rule(D2, "rejected").reacts(),
        lambda story: story.sets(prod(D1)),
    ],
)
def test_a_way_back_withdraws_what_it_left(goes_back):
    proof = goes_back(Upstream().proves(D1).proves(D2)).proof
    assert (proof.proven, proof.withdrawn) == (digits(D1), digits(D2))


def test_a_withdrawn_digest_must_be_healthy_again_to_count():
    story = Upstream().proves(D1).proves(D2).undo().reacts().proves(D3).rule(D2, "approved").releases(D2)
    assert story.proof.proven == digits(D1, D3)
    assert story.becomes(HEALTHY).proof.proven == digits(D1, D3, D2)


def test_a_rollback_keeps_the_other_proofs():
    proof = Upstream().proves(D1).proves(D2).proves(D3).releases(D4).becomes(FAILED).reacts().proof
    assert (proof.proven, proof.withdrawn) == (digits(D1, D2, D3), digits(D4))


def test_after_missed_entries_only_the_stamp_counts():
    story = Upstream().proves(D1).proves(D2)
    before = story.proof
    story.undo().reacts().rule(D2, "approved").releases(D3)
    assert after_entry(before, story.entry).proven == digits(D1)
    assert after_entry(None, story.entry).proven == digits(D1)


def test_a_workload_that_was_made_again_has_proved_nothing():
    before = Upstream().proves(D1).proof
    story = Story().releases(D2).becomes(ROLLING)
    story.live["metadata"]["uid"] = "u-2"
    assert after_entry(before, story.entry).proven == ()


def test_an_upstream_that_is_gone_or_follows_nothing_says_so():
    story = Upstream().proves(D1)
    for proof in (after_entry(story.proof, None), story.annotate(FOLLOW, f"wbe={R}:prod").proof):
        assert proof.proven == ()
        assert "follows no tag" in proof.problem


def test_only_the_newest_proofs_are_kept():
    story = Upstream()
    story.proof = Proof(digits(*map(digest, range(10, 10 + MAX_PROVEN))), uid="u-1")
    assert story.proves(D1).proof.proven == digits(*map(digest, range(11, 10 + MAX_PROVEN)), D1)


def test_a_peers_upstreams_are_named_as_this_cluster_names_them():
    proof = Upstream().annotate(ROLLOUT, "after: [staging, us:staging, asia:staging]").proof
    assert in_peer(proof, "eu", own="us").after == (f"eu:{STAGING}", STAGING, f"asia:{STAGING}")
