"""The memory of `newest:`, and what is decided from it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagwake.errors import BadInput
from tagwake.model.arrivals import Arrivals, Seen
from tagwake.model.base import replace
from tagwake.model.health import HEALTHY
from tagwake.model.source import SourceKey
from tagwake.rules.policies import make_policy
from tagwake.rules.reasons import Reason
from tagwake.rules.tables.arrivals import (
    MAX_RECENT,
    MAX_SEEN,
    Build,
    after_builds,
    after_first_list,
    after_pruning,
    after_reports,
    after_unasked,
    is_new,
    needs_pruning,
)
from tagwake.rules.tables.builds import read_document
from tagwake.wire.arrivals import decode_arrivals, encode_arrivals
from tests.support import D1, D2, D3, POLLED, R, at, decide, entry_of, image_event, registry_problem
from tests.unit.rules.gated_story import HOUR, GatedStory
from tools.sandbox.objects import digest

RULE, REPOSITORY = "newest:^sha-[a-z0-9]+$", SourceKey.named(R)
POLICY = make_policy(RULE)


class Commits(GatedStory):
    def __init__(self, image=f"{R}:sha-old", rules=None, there=("sha-old", "sha-older")):
        super().__init__(f"web={R} {RULE}", image, rules)
        if there is not None:
            self.notes(after_first_list(self.arrivals, there, at(0)))

    @property
    def arrivals(self):
        return after_reports(self.tags.arrivals_of(REPOSITORY, POLICY), self.tags.releases_of(REPOSITORY))

    @property
    def tag(self):
        return self.reacts().images[0].partition("@")[0].rpartition(":")[2]

    def notes(self, arrivals):
        self.tags.note_arrivals(arrivals.key, decode_arrivals(arrivals.key, encode_arrivals(arrivals)))
        return self

    def hook(self, tag, content=None):
        return self.push(content or digest(tag), f"{R}:{tag}")

    def poll(self, *builds, asked=None):
        """Each is a tag, its build time in seconds or None, and perhaps its digest."""
        self.now += 1
        found = [Build(tag, (*more, digest(tag))[0], time and at(time)) for tag, time, *more in builds]
        for each in found:
            event = replace(image_event(f"{R}:{each.tag}", each.digest), origin="poll")
            self.tags.observe(event, at(self.now), self.now)
        return self.notes(after_builds(self.arrivals, found, at(self.now if asked is None else asked)))


def test_what_was_there_is_never_taken_even_if_a_hook_names_it():
    story = Commits().hook("sha-older")
    assert (story.tag, story.reason) == ("sha-old", Reason.NOTHING_APPEARED)
    assert Commits("placeholder").reason is Reason.AWAITS_A_TAG


@pytest.mark.parametrize("tag", ["develop", "sha-old"])
def test_it_is_not_current_once_its_own_tag_has_another_digest(tag):
    pinned, bare = Commits(f"{R}:{tag}@{D1}").hook(tag, D2), Commits(f"{R}:{tag}").hook(tag, D1).hook(tag, D2)
    for story in (pinned, bare):
        assert (story.tag, story.reason) == (tag, Reason.OWN_TAG_MOVED)
        assert story.hook("sha-new").reacts().reason is Reason.UP_TO_DATE


def test_a_hook_that_repeats_its_own_digest_leaves_it_current():
    assert Commits(f"{R}:sha-old@{D1}").hook("sha-old", D1).reason is Reason.NOTHING_APPEARED


def test_it_is_not_current_on_a_tag_whose_pushes_it_would_not_see():
    assert Commits(f"{R}:feature-x").reason is Reason.OWN_TAG_NOT_FOLLOWED
    matching = Commits(f"{R}:develop", there=None).annotate("tagwake.dev/follow", "web newest:^.*$")
    arrivals = matching.tags.arrivals_of(REPOSITORY, make_policy("newest:^.*$"))
    assert matching.notes(after_first_list(arrivals, ["develop"], at(0))).reason is Reason.OWN_TAG_NOT_FOLLOWED


def test_a_pattern_that_matches_no_tag_says_so_until_one_appears():
    story = Commits(there=())
    assert story.reason is Reason.NO_MATCH
    assert story.hook("sha-a").tag == "sha-a"


def test_the_last_to_appear_wins_whatever_its_name_and_however_it_was_heard_of():
    story = Commits()
    assert story.hook("sha-z").tag == "sha-z"
    assert story.poll(("sha-b", None)).tag == "sha-b"
    assert story.hook("sha-a").hook("other").tag == "sha-a"


def test_a_hook_that_comes_again_changes_no_order_even_once_the_topic_is_compacted():
    story = Commits().hook("sha-a").hook("sha-b").hook("sha-a")
    assert story.tag == "sha-b"
    noted = story.arrivals
    assert story.loses_the_log().hook("sha-b").hook("sha-a").notes(noted).tag == "sha-b"
    assert story.reason is Reason.UP_TO_DATE


def test_after_a_lost_log_it_moves_nothing_and_calls_nobody_elses_tag_current():
    story = Commits().hook("sha-a").reacts().loses_the_log()
    story.notes(after_first_list(story.arrivals, ["sha-old", "sha-a", "sha-missed"], at(9)))
    assert (story.tag, story.reason) == ("sha-a", Reason.NOTHING_APPEARED)
    assert (story.sets(f"{R}:sha-old").tag, story.reason) == ("sha-old", Reason.AWAITS_A_TAG)


def test_the_newest_tags_digest_is_followed():
    assert Commits().hook("sha-a", D1).reacts().hook("sha-a", D2).runs == D2


def test_build_times_order_one_poll_and_no_more():
    story = Commits().poll(("sha-a", 20), ("sha-b", 10))
    assert story.tag == "sha-a"
    assert story.poll(("sha-revert", 1)).tag == "sha-revert"


@pytest.mark.parametrize("times", [(10, 10), (None, None), (10, None)])
def test_without_an_order_it_stays_put_and_says_so_until_one_is_announced(times):
    story = Commits().hook("sha-first").reacts().poll(*zip(("sha-a", "sha-b"), times, strict=True))
    assert (story.tag, story.decision.state) == ("sha-first", "refused")
    assert story.decision.message.startswith("sha-a and sha-b appeared in one poll")
    assert not is_new(story.arrivals, "sha-a")
    assert story.sets(f"{R}:sha-b").tag == "sha-b"
    assert story.hook("sha-a").tag == "sha-a"
    assert story.notes(story.arrivals).hook("sha-b").reacts().reason is Reason.UP_TO_DATE


def test_two_tags_of_one_image_are_no_doubt():
    assert Commits().poll(("sha-a", None, D1), ("sha-aaa", None, D1)).runs == D1


def test_a_tag_whose_hook_was_lost_does_not_overtake_a_later_one():
    assert Commits().hook("sha-b").poll(("sha-a", 10), ("sha-b", 20)).tag == "sha-b"
    assert Commits().hook("sha-b").poll(("sha-c", 30), ("sha-b", 20)).tag == "sha-c"
    assert Commits().hook("sha-b").poll(("sha-a", None), asked=0).tag == "sha-b"


def test_a_flood_is_not_ordered():
    story = Commits()
    story.notes(after_unasked(story.arrivals, [f"sha-{n}" for n in range(300)]))
    assert (story.tag, len(story.arrivals.undecided)) == ("sha-old", MAX_RECENT)
    assert story.decision.message.startswith("300 tags appeared in one poll")
    assert story.hook("sha-next").tag == "sha-next"


def test_it_does_not_go_back_when_the_newest_tag_is_deleted():
    story = Commits().hook("sha-a").hook("sha-b").reacts()
    story.tags.report(registry_problem(f"{R}:sha-b", "gone", missing=True))
    assert (story.tag, story.reason) == ("sha-b", Reason.EARLIER_TAG)


def test_a_first_list_forgets_what_was_reported_before_it():
    story = Commits(there=None).hook("sha-a")
    (waiting,) = decide(entry_of(story.live, config=POLLED), story.tags)
    assert waiting.reason is Reason.FIRST_ANSWER
    assert story.notes(after_first_list(story.arrivals, ["sha-a", "sha-old"], at(5))).tag == "sha-old"


def test_a_commit_that_ci_deployed_waits_for_the_registry_also_while_that_fails():
    story = Commits().hook("sha-a").reacts()
    before = entry_of(story.live, config=POLLED)
    entry = entry_of(story.sets(f"{R}:sha-b").live, old=before, config=POLLED, now=9)
    assert decide(entry, story.tags, 9)[0].reason is Reason.FRESH_ANSWER
    story.tags.report(registry_problem(R, "it is down"))
    assert decide(entry, story.tags, 9)[0].reason is Reason.NO_FRESH_ANSWER


def test_a_failed_commit_is_taken_back_and_the_next_rolls():
    story = Commits(rules="onFailure: rollback").proves(D1, f"{R}:sha-z").fails(D2, f"{R}:sha-y")
    assert (story.tag, story.reason) == ("sha-z", Reason.REJECTED)
    assert story.becomes(HEALTHY).hook("sha-x", D3).tag == "sha-x"


def test_gates_take_the_last_that_passes():
    story = Commits(rules="minAge: 1h").hook("sha-c").hook("sha-b").waits(HOUR).hook("sha-a")
    assert story.tag == "sha-b"
    assert story.waits(HOUR).tag == "sha-a"


def test_a_later_push_pins_no_old_tag_in_a_frozen_namespace():
    story = Commits(rules="").in_namespace(freeze="true").poll(("sha-old", 1)).hook("sha-new")
    assert story.reacts().images == [f"{R}:sha-old"]
    assert story.in_namespace().tag == "sha-new"


def test_its_memory_is_bounded():
    story = Commits()
    for number in range(3 * MAX_RECENT):
        story.notes(story.hook(f"sha-{number}").arrivals)
    assert len(story.arrivals.recent) == MAX_RECENT
    assert story.hook("sha-0").tag == f"sha-{3 * MAX_RECENT - 1}"

    tags = [f"sha-{n}" for n in range(MAX_SEEN)]
    full = after_first_list(Arrivals(REPOSITORY, POLICY.pattern), tags, at(0))
    assert len(encode_arrivals(full)) < 340_000
    assert (needs_pruning(full, MAX_SEEN), needs_pruning(full, 100)) == (False, True)
    assert len(after_pruning(full, tags[:100]).seen) == 100
    assert after_first_list(full, [*tags, "sha-more"], at(0)).doubt.startswith("more than 50,000 tags match")


@settings(derandomize=True, max_examples=50)
@given(st.sets(st.text(max_size=3)), st.sets(st.text(max_size=3)), st.text(max_size=3))
def test_seen_is_a_set(first, second, tag):
    seen = Seen().with_tags(first).with_tags(second)
    assert (len(seen), tag in seen) == (len(first | second), tag in first | second)
    assert all(each in seen for each in first | second)


@pytest.mark.parametrize("rule", ["newest:", "newest", "newest:*", "newest:^sha-(", "newest:(?=a)"])
def test_a_pattern_that_cannot_work_is_refused(rule):
    with pytest.raises(BadInput, match=r"^newest"):
        make_policy(rule)


def test_a_pattern_is_read_as_typed_and_a_glob_gets_a_warning():
    assert make_policy("Newest: '^sha-[a-z0-9]+$'").pattern == POLICY.pattern
    assert (POLICY.warnings(), len(make_policy("newest:sha-*").warnings())) == ((), 1)


CREATED, EARLY, LATE = "org.opencontainers.image.created", "2025-01-01T00:00:01Z", "2025-01-01T01:00:02.000000001+01:00"


@pytest.mark.parametrize(
    ("document", "seconds"),
    [
        ({"annotations": {CREATED: EARLY}}, 1),
        ({"created": EARLY, "config": {"Labels": {CREATED: LATE}}}, 2),
        ({"created": LATE, "config": {"Labels": {CREATED: EARLY}}}, 2),
        ({"created": LATE, "config": {"Labels": None}}, 2),
        ({"created": "1970-01-01T00:00:00Z", "config": {"Labels": {CREATED: EARLY}}}, None),
        *(({"created": each}, None) for each in ("0001-01-01T00:00:00Z", "1980-01-01T00:00:01Z", "soon", 5, None)),
        ([], None),
    ],
)
def test_build_times(document, seconds):
    assert read_document(json.dumps(document).encode()).time == (seconds and at(seconds))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(["push", "push and hook", "hook again", "hook an old one", "poll", "sweep", "apply"])))
def test_it_never_goes_back_and_ends_on_the_last_push(steps):
    story, pushed, hooked, ran = Commits(), ["sha-old"], [], []
    for what in (*steps, "poll"):
        if what.startswith("push"):
            pushed.append(f"sha-{99 - len(pushed)}x")
        if what == "push and hook":
            story.hook(pushed[-1])
            hooked.append(pushed[-1])
        elif what == "hook again" and hooked:
            story.hook(hooked[len(pushed) % len(hooked)])
        elif what == "hook an old one":
            story.hook("sha-older")
        elif what == "poll":
            story.poll(*((tag, built) for built, tag in enumerate(pushed) if is_new(story.arrivals, tag)))
        elif what == "sweep":
            story.notes(story.arrivals)
        elif what == "apply":
            story.sets(f"{R}:sha-old")
        ran.append(pushed.index(story.tag))
    assert (ran, ran[-1]) == (sorted(ran), len(pushed) - 1)
