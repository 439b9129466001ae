import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagwake.model.base import replace
from tagwake.model.entry import HistoryCursor
from tagwake.rules.history.timeline import Repeats, Timeline
from tagwake.status.history import ImagesAtTime
from tests.past import image, updated
from tests.support import D2, R, at, deployment, entry_of, react, table


@given(st.lists(st.integers(0, 9)), st.integers(0, 9), st.integers(1, 5))
def test_a_timeline_is_the_end_of_the_log_in_a_stable_sort(times, since, limit):
    timeline = Timeline(at(since), limit)
    for n, time in reversed(list(enumerate(times))):
        timeline.add(str(n), at(time), b"%d" % n)
    in_time = [(time, n) for n, time in enumerate(times) if time >= since]
    wanted = [b"%d" % n for _, n in sorted(in_time[-limit:])]
    assert (timeline.events(), timeline.has_more) == (wanted, len(in_time) > limit)


def test_large_events_make_a_timeline_shorter_and_leave_no_gap():
    timeline = Timeline(None, 10, max_bytes=10)
    for time, event in ((3, b"newest"), (2, b"large one"), (1, b"old")):
        timeline.add(str(time), at(time), event)
    assert (timeline.events(), timeline.has_more) == ([b"newest"], True)


@pytest.mark.parametrize(("since", "events"), [(0, [b"original"]), (2, [])])
def test_a_duplicate_counts_as_its_original(since, events):
    timeline = Timeline(at(since), 1)
    timeline.add("id", at(3), b"duplicate")
    timeline.add("id", at(1), b"original")
    assert (timeline.events(), timeline.has_more) == (events, False)


def test_recent_ids_are_remembered_and_old_ones_are_not():
    repeats = Repeats(3)
    assert not any(repeats.is_repeat(each) for each in "abcdefg")
    assert [repeats.is_repeat(each) for each in "efga"] == [True, True, True, False]


def present(number, since=0, uid="u-1"):
    entry = entry_of(deployment("*", image(number)))
    return replace(
        entry,
        workload=replace(entry.workload, uid=uid),
        cursor=HistoryCursor(since=since if since is None else at(since)),
    )


def ran(moment, outcomes, entry):
    then = ImagesAtTime(at(moment), 10)
    for outcome in outcomes:
        then.add(outcome)
    if entry:
        then.add_present(entry, at(1000))
    (only,), _ = then.answers()
    return only


TWO = [updated(1, 2, at(10)), updated(2, 3, at(20))]
REBORN = updated(5, 6, at(60), uid="u-2", known_since=at(50))


@pytest.mark.parametrize(
    ("moment", "outcomes", "entry", "number"),
    [
        *((moment, TWO, present(3), number) for moment, number in ((0, 1), (9, 1), (10, 2), (19, 2), (20, 3), (99, 3))),
        (5, [], present(1), 1),
        (15, TWO, None, 2),
        (15, [*TWO, REBORN], present(6, 50, "u-2"), 2),
        (55, [*TWO, REBORN], present(6, 50, "u-2"), 5),
        (55, TWO, present(5, 50, "u-2"), 5),
    ],
)
def test_what_ran_then(moment, outcomes, entry, number):
    assert ran(moment, outcomes, entry).images == {"web": image(number)}


@pytest.mark.parametrize(
    ("moment", "outcomes", "entry", "reason", "last"),
    [
        (-1, TWO, present(3), "first saw it at 2025-01-01T00:00:00Z", None),
        (5, [], present(1, since=6), "first saw it", None),
        (5, [], present(1, since=None), "not recorded when", None),
        (30, TWO, None, "deleted, or stopped following tags, at some time after 2025-01-01T00:00:20Z", 3),
        (30, [*TWO, REBORN], None, "came back at 2025-01-01T00:00:50Z", 3),
        (30, TWO, present(3, since=50), "came back", 3),
        (30, TWO, present(4), "is not recorded", 3),
        (15, [TWO[0], updated(3, 4, at(30))], present(4), "is not recorded", 2),
    ],
)
def test_what_cannot_be_known_is_not_guessed(moment, outcomes, entry, reason, last):
    answer = ran(moment, outcomes, entry)
    assert (answer.images, answer.last_known) == (None, last and {"web": image(last)})
    assert reason in answer.reason


def test_a_release_whose_outcome_was_lost_shows_in_the_stamp():
    released = react(deployment("*", image(1)), table((f"{R}:prod", D2, 40)))
    entry = replace(entry_of(released), cursor=HistoryCursor(since=at(0)))
    assert "later release" in ran(30, [], entry).reason
    assert ran(50, [], entry).images == {"web": image(2)}


@given(st.lists(st.sampled_from("abcdefghij")), st.integers(1, 3))
def test_past_the_limit_the_first_workloads_are_answered_in_full(names, limit):
    then, counts = ImagesAtTime(at(500), limit), dict.fromkeys(names, 0)
    for time, name in enumerate(names):
        counts[name] += 1
        then.add(updated(counts[name] - 1, counts[name], at(time), name=name))
    answers, more = then.answers()
    assert [(each.workload, each.last_known) for each in answers] == [
        (f"deploy/{name}", {"web": image(counts[name])}) for name in sorted(counts)[:limit]
    ]
    assert more == (len(counts) > limit)
