"""Promise 10 in the rules: tagwake proposes, and only what a test then applies changes an image."""

import pytest

from tagwake.annotations.rollout import parse_rollout
from tagwake.model.git import GitHint, WriteTo
from tagwake.model.health import HEALTHY
from tagwake.model.stamp import Intent
from tagwake.rules.deciding.commits import Standing, order_for
from tagwake.rules.reasons import State
from tests.support import D1, D2, D3, R
from tests.unit.rules.story import FAILED, Story, prod


@pytest.fixture
def web():
    """It is healthy on D1, and D2 is proposed."""
    story = Story(images=prod(D1), rules="write: git\nonFailure: rollback")
    return story.proves(D1).releases(D2)


def order(story, in_git, landed=()):
    found = order_for(story.entry, story.action.decisions[0], in_git, landed)
    return found and (found.image, found.intent, found.standing)


def test_a_release_is_proposed_once_and_never_patched(web):
    assert (web.images, web.action.decisions[0].state, web.reacts().patches) == ([prod(D1)], State.PROPOSED, [])
    assert order(web, prod(D1)) == (prod(D2), Intent.RELEASE, Standing.DUE)
    assert order(web, prod(D2)) == (prod(D2), Intent.RELEASE, Standing.IN_GIT)


def test_a_release_that_has_been_in_git_is_not_committed_again(web):
    id = order_for(web.entry, web.action.decisions[0], prod(D1), ()).id
    assert order(web, prod(D1), [id]) == (prod(D2), Intent.RELEASE, Standing.TAKEN_OUT)


def test_a_newer_push_takes_its_place_and_the_earlier_may_still_arrive(web):
    assert order(web.releases(D3), prod(D2)) == (prod(D3), Intent.RELEASE, Standing.DUE)
    web.sets(prod(D2)).reacts()
    assert (web.images, order(web, prod(D2))[0]) == ([prod(D2)], prod(D3))


def test_a_pause_holds_what_is_proposed(web):
    assert order(web.label("tagwake.dev/paused", "true"), prod(D1))[2] is Standing.HELD


@pytest.mark.parametrize("loses_the_log", [False, True])
def test_a_failure_proposes_the_way_back(web, loses_the_log):
    web.sets(prod(D2)).reacts()
    (web.loses_the_log() if loses_the_log else web).becomes(FAILED).reacts()
    assert (web.images, web.rejected) == ([prod(D2)], {D2})
    assert order(web, prod(D2)) == (prod(D1), Intent.WAY_BACK, Standing.DUE)
    assert order(web.sets(prod(D1)).reacts().becomes(HEALTHY).reacts(), prod(D1)) is None


def test_the_next_release_waits_for_the_way_back_and_is_never_taken_for_one(web):
    web.sets(prod(D2)).reacts().becomes(FAILED).reacts().releases(D3)
    assert order(web, prod(D2)) == (prod(D1), Intent.WAY_BACK, Standing.DUE)
    assert order(web, prod(D1)) == (prod(D1), Intent.WAY_BACK, Standing.IN_GIT)
    assert order(web.sets(prod(D1)).reacts(), prod(D1)) == (prod(D3), Intent.RELEASE, Standing.DUE)


def test_a_release_over_a_rejected_image_with_no_way_back_is_a_release():
    web = Story(images=prod(D1), rules="write: pull-request").releases(D1).rule(D1, "rejected").releases(D2)
    assert order(web, prod(D1)) == (prod(D2), Intent.RELEASE, Standing.DUE)


def test_a_persons_image_stands_but_no_bare_tag_or_rejected_digest_does(web):
    web.sets(prod(D2)).reacts().becomes(HEALTHY).reacts().sets(prod(D3), manager="argocd-controller").reacts()
    assert (web.images, order(web, prod(D3))) == ([prod(D3)], None)
    assert order(web, f"{R}:prod") == (prod(D3), Intent.PIN, Standing.DUE)
    assert order(web.rule(D1, "rejected"), prod(D1)) == (prod(D3), Intent.WAY_BACK, Standing.DUE)


@pytest.mark.parametrize("text", ["pull-request", "Pull-Request", "pullRequest", "'pull_request'"])
def test_write_as_people_type_it(text):
    assert parse_rollout(f"write: {text}").write is WriteTo.PULL_REQUEST


def test_a_place_is_read_in_its_shortest_form():
    rules = parse_rollout("write: git\ngit: {repository: Ops, branch: refs/heads/main, path: ./apps//shop/}")
    assert rules.git == GitHint("ops", "main", "apps/shop")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("write: github", "is not cluster, git or pull-request"),
        ("git: {repository: ops, path: a}", "also say write"),
        ("write: git\ngit: ops", "must be a map"),
        ("write: git\ngit: {repository: ops}", "go together"),
        ("write: git\ngit: {repository: ops, path: a/../..}", "within the repository"),
        ("write: git\ngit: {repository: ops, path: a, branch: --force}", "not a branch"),
        ("write: git\ngit: {repository: 'https://me:secret@git.example/a', path: a}", "never a URL"),
    ],
)
def test_a_mistake_names_its_cause(text, cause):
    assert cause in parse_rollout(text).problem
    assert "secret" not in parse_rollout(text).problem
