"""Policies' picks are kept up to date, and not made again."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagwake.model.base import replace
from tagwake.model.source import SourceKey
from tagwake.registry.picks import LastList, find_picks
from tagwake.rules.policies import make_policy, pick
from tagwake.rules.policies.regex import Regex
from tagwake.rules.tables.triggers import TriggerCache
from tests.support import D1, R, at, deployment, entry_of, image_event, registry_problem, table

REPOSITORY = SourceKey.named(R)
PATTERNS = [make_policy(rf"regex:^app{n}-(\d+)$") for n in range(50)]
TAGS = [f"app{n % 50}-{n}" for n in range(500)]


@pytest.fixture
def ranked(monkeypatch):
    tags, rank = [], Regex.rank
    monkeypatch.setattr(Regex, "rank", lambda self, tag: tags.append(tag) or rank(self, tag))
    return tags


def test_a_new_tag_is_compared_with_each_winner_and_wakes_only_those_that_it_wins_for(ranked):
    tags, cache = table(*((f"{R}:{tag}", D1) for tag in TAGS)), TriggerCache()
    for number, policy in enumerate(PATTERNS):
        cache.put(f"w-{number}", entry_of(deployment(f"web={R} {policy.rule}")))
        tags.best(REPOSITORY, policy)
    ranked.clear()
    tags.observe(new := image_event(f"{R}:app7-1000", D1), at(1000))
    assert [tags.best(REPOSITORY, policy).tag for policy in PATTERNS].count("app7-1000") == 1
    assert len(ranked) <= len(PATTERNS) + 2
    assert cache.affected_by(new.source, tags.rules_picking(new.source)) == ["w-7"]


async def test_a_poll_ranks_only_the_tags_that_are_new_unless_a_winner_has_gone(ranked):
    listed, last = list(TAGS), LastList()

    async def tag_pages(*_):
        yield listed

    async def winner():
        ranked.clear()
        found = await find_picks(SimpleNamespace(tag_pages=tag_pages), R, PATTERNS, [], last=last)
        return found.by_policy[PATTERNS[7]], len(ranked)

    assert (await winner())[0] == "app7-457"
    assert await winner() == ("app7-457", 0)
    listed.append("app7-1000")
    assert await winner() == ("app7-1000", len(PATTERNS) + 2)
    listed.remove("app7-1000")
    assert await winner() == ("app7-457", len(TAGS) + 1)


@given(st.lists(st.tuples(st.sampled_from(["push", "forget", "miss", "fail", "clear", "ask"]), st.integers(0, 4))))
def test_a_kept_pick_is_always_what_a_fresh_one_would_be(steps):
    tags, policy, asked = table(), make_policy("semver:<1.4"), None
    for step, minor in [*steps, ("ask", 0)]:
        source = REPOSITORY.with_tag(f"1.{minor}.0")
        if step == "push":
            tags.observe(image_event(source.name, D1), at(0))
        elif step == "forget":
            tags.forget(source)
        elif step == "clear":
            tags.clear_problem(source)
        elif step != "ask":
            tags.report(registry_problem(source.name, "no", missing=step == "miss"))
        fresh, rules = pick(policy, tags.tags_of(REPOSITORY)), tags.rules_picking(source)
        if step == "ask":
            release = tags.best(REPOSITORY, policy)
            assert (release and release.tag) == fresh
            asked = [fresh]
        elif asked and asked != [fresh]:
            # Its followers are woken, as all are by a problem, and will ask again.
            assert step not in ("push", "forget") or rules in (None, {policy.rule})
            asked = None


@pytest.mark.parametrize("next_event", ["an older tag answers again", "a poll finds a tag"])
def test_once_the_tag_that_appeared_last_is_forgotten_the_one_before_it_is_the_pick(next_event):
    tags, policy = table(*((f"{R}:sha-{letter}", D1) for letter in "abc")), make_policy("newest:^sha-.$")
    assert tags.best(REPOSITORY, policy).tag == "sha-c"
    tags.forget(REPOSITORY.with_tag("sha-c"))
    if next_event == "a poll finds a tag":
        tags.observe(replace(image_event(f"{R}:sha-d", D1), origin="poll"), at(1000))
    else:
        tags.clear_problem(REPOSITORY.with_tag("sha-a"))
    assert tags.best(REPOSITORY, policy).event == tags.latest(REPOSITORY.with_tag("sha-b")).event
