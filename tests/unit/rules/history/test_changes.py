"""What history says of one workload's life."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagwake.model.base import replace
from tagwake.model.entry import NO_HISTORY
from tagwake.model.health import HEALTHY, ROLLING
from tagwake.model.labels import NO_LABELS, fingerprint_of
from tagwake.model.names import FOLLOW, PAUSE_LABEL, ROLLOUT
from tagwake.model.outcome import How
from tests.support import D1, D2, D3, R, at
from tests.unit.rules.gated_story import digits
from tests.unit.rules.history.chronicle import Chronicle
from tests.unit.rules.story import FAILED, prod
from tools.sandbox.objects import digest


def on_d1(**options):
    story = Chronicle(**options).proves(D1)
    assert story.types == ["updated", "healthy"]
    return story


def changes(story):
    return [(each.how, each.before["web"], each.after["web"]) for each in story.told if each.how]


def test_a_first_pin_and_a_release_are_updates_and_their_proofs_add_nothing():
    story = Chronicle().proves(D1).proves(D2)
    pin, _, update, healthy = told = story.told
    assert [each.type for each in told] == ["updated", "healthy"] * 2
    assert (pin.before, pin.cause) == ({"web": f"{R}:prod"}, "the tag that it names was pinned to its digest")
    assert (update.before, update.after, update.image) == ({"web": prod(D1)}, {"web": prod(D2)}, prod(D2))
    assert (update.how, update.cause, update.time, update.known_since) == (
        How.RELEASE,
        f"it follows {R}:prod",
        at(2),
        at(0),
    )
    assert (healthy.before, healthy.after, healthy.image) == (update.after, update.after, prod(D2))


def test_a_bad_push_fails_and_is_rolled_back_and_rejected():
    _, failed, back, rejected = told = on_d1().fails(D2).told
    assert [each.type for each in told] == ["updated", "failed", "rolledback", "rejected"]
    assert failed.cause == "it crash-loops; it is to be rolled back"
    assert (back.after, back.how, back.cause) == ({"web": prod(D1)}, How.WAY_BACK, "its rollout failed: it crash-loops")
    assert failed.image == back.image == rejected.image == prod(D2)
    assert rejected.fingerprint == fingerprint_of(prod(D2))


def test_a_failure_that_stays_says_how_to_go_back_and_can_still_become_healthy():
    story = on_d1(rules=None).fails(D2)
    assert story.told[-1].cause.endswith("to go back, run: tagwake reject deploy/web -n shop " + digits(D2)[0][:12])
    assert story.becomes(replace(FAILED, reason="other words")).becomes(HEALTHY).types == ["healthy"]


@pytest.mark.parametrize("rules", [None, "soak: 0"])
@pytest.mark.parametrize(("command", "also"), [("rollback", "paused"), ("reject", "rejected")])
def test_going_back_by_hand_names_the_command(rules, command, also):
    story = on_d1(rules=rules).releases(D2)
    _, back, other = getattr(story, command)().told
    assert (back.type, back.cause, back.image) == ("rolledback", f"someone ran tagwake {command}", prod(D2))
    assert other.type == also


def test_the_released_commands_rollback_is_a_way_back_too():
    story = on_d1(rules=None).releases(D2)
    assert changes(story.rollback_as_released(prod(D1)))[-1] == (How.WAY_BACK, prod(D2), prod(D1))


@pytest.mark.parametrize("options", [{}, {"rules": None}])
def test_an_undo_is_told_as_one_and_kept(options):
    story = on_d1(**options).releases(D2).undo().reacts()
    assert story.types == ["updated", "rolledback", "rejected"]


def test_a_replace_lifts_no_pause_and_no_rejection():
    story = on_d1().rule(D2, "rejected").label("tagwake.dev/paused", "true")
    assert story.types == ["rejected", "paused"]
    assert story.is_replaced().reacts().types == ["updated", "updated"]


def test_each_round_of_a_fight_is_told_with_an_id_of_its_own():
    story = on_d1()
    told = story.sets(f"{R}:prod").reacts().sets(f"{R}:prod").reacts().told
    assert [each.how for each in told] == [How.EDIT, How.SET_BACK] * 2
    assert len({each.id for each in told}) == 4


def test_one_patch_of_two_containers_is_one_update():
    story = Chronicle(images={"web": f"{R}:prod", "side": f"{R}:prod"})
    (update,) = story.releases(D1).told
    assert update.after == {"web": prod(D1), "side": prod(D1)}


def test_a_policy_names_its_pick():
    story = Chronicle(f"web={R} semver:^1", "placeholder").releases(D1, f"{R}:1.1.0").releases(D2, f"{R}:1.2.0")
    assert [each.cause for each in story.told] == ["it got its first image from tagwake", "its policy picked 1.2.0"]


def test_a_verdict_that_is_written_again_is_no_news():
    assert on_d1().rule(D2, "rejected").waits(5).rule(D2, "rejected").types == ["rejected"]


def test_the_end_of_a_freeze_comes_before_the_release_that_it_let_through():
    story = on_d1().in_namespace(freeze=json.dumps({"until": at(60).isoformat()})).releases(D2).waits(60).reacts()
    _, end, update = story.told
    assert (end.type, end.after, update.type, update.before) == ("unfrozen", {"web": prod(D1)}, "updated", end.after)


def test_pauses_verdicts_and_freezes_are_told_each_time():
    story = on_d1()
    for _ in range(2):
        story.waits(1).label(PAUSE_LABEL, "true").label(PAUSE_LABEL, None).rule(D2, "rejected").rule(D2, "approved-now")
        story.in_namespace(freeze=json.dumps({"reason": "a sale"})).in_namespace()
    told = story.told
    assert [each.type for each in told] == ["paused", "resumed", "rejected", "approved", "frozen", "unfrozen"] * 2
    assert len({each.id for each in told}) == 12
    assert told[3].cause.endswith("with --now")
    assert told[4].cause == 'its namespace was frozen: "a sale"'


def test_a_namespace_that_is_out_of_sight_does_not_end_its_freeze():
    assert on_d1().in_namespace(freeze="true").in_namespace(problem="forbidden").types == ["frozen"]


def test_a_slip_in_the_annotations_retells_nothing():
    story = on_d1().rule(D2, "rejected").label(PAUSE_LABEL, "true")
    story.outcomes.clear()
    assert story.annotate(FOLLOW, "x" * 100_001).annotate(FOLLOW, "*").types == []


def test_notify_comes_from_the_rules_or_the_namespace():
    story = on_d1(rules=None).in_namespace(rollout="notify: Shop")
    assert story.releases(D2).told[0].notify == "shop"
    assert story.annotate(ROLLOUT, "notify: none").releases(D3).told[0].notify is None


def test_a_url_in_notify_is_refused_and_not_repeated():
    (problem,) = Chronicle(rules="notify: slack://secret/b/c").entry.asked.problems
    assert "never a URL" in problem
    assert "secret" not in problem


@pytest.mark.parametrize("health", [HEALTHY, FAILED])
def test_a_lost_log_retells_nothing(health):
    story = on_d1(rules=None).rule(D3, "rejected").in_namespace(freeze="true").becomes(ROLLING)
    story.published, story.outcomes = None, []
    assert story.listed().becomes(health).holds_checked().types == []


def test_an_upgrade_tells_only_of_images_that_changed_during_it():
    def as_released(story):
        observed = replace(story.published.observed, health=None, labels=NO_LABELS)
        story.published, story.outcomes = replace(story.published, observed=observed, cursor=NO_HISTORY), []
        return story.unwatched()

    assert as_released(on_d1().rule(D3, "rejected")).in_namespace(freeze="true").listed().types == []
    assert changes(as_released(on_d1()).releases(D2).listed()) == [(How.RELEASE, prod(D1), prod(D2))]


def test_a_workload_that_was_created_again_starts_afresh():
    story = on_d1()
    story.live["metadata"]["uid"] = "u-2"
    assert story.waits(5).sets("other").types == []
    assert story.published.cursor.since == at(6)


@pytest.mark.parametrize("rules", [None, "soak: 0"])
def test_two_releases_that_nobody_watched_are_both_told(rules):
    story = on_d1(rules=rules).unwatched().releases(D2).releases(D3).listed()
    assert changes(story) == [(How.RELEASE, prod(D1), prod(D2)), (How.RELEASE, prod(D2), prod(D3))]


STEPS = {
    "release": lambda story: story.releases(digest(story.now + 1)),
    "healthy": lambda story: story.becomes(HEALTHY).reacts(),
    "pause": lambda story: story.label(PAUSE_LABEL, None if story.entry.asked.paused else "true"),
    "verdict": lambda story: story.waits(1).rule(digest(100 + story.now), "approved"),
    "freeze": lambda story: story.in_namespace(freeze=None if story.namespace.freeze else "true"),
    "scale": lambda story: story.annotate("other", str(story.waits(1).now)),
}


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.sampled_from([None, "onFailure: rollback"]),
    *(st.lists(st.sampled_from(list(STEPS)), max_size=size) for size in (5, 2, 1)),
)
def test_a_leader_that_dies_before_it_publishes_leaves_each_outcome_one_id(rules, before, unpublished, unseen):
    def lived(dies):
        story = on_d1(rules=rules).in_namespace()
        for name in before:
            STEPS[name](story)
        published = story.published
        for name in unpublished:
            STEPS[name](story)
        if dies:
            story.unwatched().published = published
        for name in unseen:
            STEPS[name](story)
        return {each.id: (each.type, each.after) for each in story.waits(20).listed().told}

    calm, crashed = lived(dies=False), lived(dies=True)
    assert crashed.keys() <= calm.keys()
    if (unpublished + unseen).count("release") < 3:
        updates = [{id: what for id, what in each.items() if what[0] == "updated"} for each in (calm, crashed)]
        assert updates[0] == updates[1]
