"""What `--at` says of changes that the indexer saw late."""

import pytest

from tagwake.model.labels import Verdict, fingerprint_of
from tagwake.model.outcome import How
from tagwake.rules.releases.edit import Edit, records_after, verdicts
from tagwake.status.history import ImagesAtTime
from tagwake.wire.outcomes import decode_outcome, encode_outcome
from tests.support import D1, D2, D3, at
from tests.unit.rules.history.chronicle import Chronicle
from tests.unit.rules.story import prod


def quiet_on_d2():
    """It has had D2 since the start, and no indexer runs at 1000 s."""
    story = Chronicle(rules=None).proves(D1).proves(D2).unwatched()
    story.now = 1000
    return story


def written(story, manager="tagwake-cli", generations=1):
    """Note a write that was made just now, as the API server does."""
    metadata = story.live["metadata"]
    metadata["managedFields"] = [{"manager": manager, "operation": "Update", "time": at(story.now).isoformat()}]
    metadata["generation"] = metadata.get("generation", 0) + generations
    return story


def ran(story, *moments):
    answers = []
    for moment in moments:
        then = ImagesAtTime(at(moment), 1)
        for outcome in story.outcomes:
            then.add(decode_outcome(encode_outcome(outcome, "default")))
        then.add_present(story.published, at(9999))
        (only,), _ = then.answers()
        answers.append(only.images and only.images["web"].rpartition("@")[2])
    return answers


def test_a_rejection_dates_its_way_back():
    story = written(quiet_on_d2().reject()).waits(1000).listed()
    assert ran(story, 500, 999, 1000.5, 1001, 1500, 2500) == [D2, D2, None, D1, D1, D1]


def test_without_managed_fields_it_is_unknown_from_the_rejection_until_the_list():
    assert ran(quiet_on_d2().reject().waits(1000).listed(), 500, 1500, 2500) == [D2, None, D1]


@pytest.mark.parametrize("goes_back", [Chronicle.reject, Chronicle.rollback])
def test_a_rejection_that_comes_after_the_way_back_does_not_date_it(goes_back):
    story = goes_back(quiet_on_d2()).waits(500)
    again = Edit(verdicts=verdicts(Verdict.REJECTED, [fingerprint_of(prod(D2))], at(story.now)))
    story.live["metadata"].setdefault("labels", {}).update(records_after(story.entry, again)[1])
    assert story.entry.is_rejected(prod(D2))
    assert ran(written(story).waits(500).listed(), 1200, 1600) == [None, D1]


def test_a_release_came_between_its_event_and_the_last_write():
    story = written(quiet_on_d2().push(D3).waits(100).reacts(), "tagwake").waits(1000).listed()
    assert ran(story, 500, 1050, 1500) == [D2, None, D3]


def test_two_releases_leave_all_before_the_last_write_unknown():
    story = written(quiet_on_d2().releases(D3).releases(D1), "tagwake", 2).waits(1000).listed()
    assert ran(story, 500, 1500) == [None, D1]


@pytest.mark.parametrize(
    ("manager", "generations", "before"), [("kubectl-set", 1, D2), ("kubectl-set", 2, None), ("helm", 1, None)]
)
def test_an_edit_is_dated_only_if_the_last_write_must_have_made_it(manager, generations, before):
    story = written(quiet_on_d2().sets(prod(D3)), manager, generations).waits(1000).listed()
    assert ran(story, 500, 1500) == [before, D3]


def test_an_approval_in_the_same_list_hides_no_doubt():
    story = written(quiet_on_d2().sets(prod(D3)).rule(D3, "approved"), "helm").waits(1000).listed()
    assert ran(story, 500, 1500) == [None, D3]


def test_a_release_that_was_taken_back_unseen_is_told_and_leaves_that_time_unknown():
    story = written(quiet_on_d2().releases(D3).waits(100).reject()).waits(1000).listed()
    assert [each.how for each in story.outcomes if each.how][-1] == How.UNSEEN
    assert ran(story, 1050, 1500) == [None, D2]


def test_a_watch_that_was_held_up_dates_a_change_by_its_write():
    story = written(quiet_on_d2().sets(prod(D3)), "helm").waits(1000)
    story.is_watched = True
    assert ran(story.seen(), 999, 1500) == [D2, D3]


def test_a_list_that_finds_the_same_images_leaves_no_doubt():
    assert ran(written(quiet_on_d2(), "helm", 3).waits(1000).listed(), 500, 1500) == [D2, D2]


def test_a_way_back_whose_outcome_was_lost_shows_in_its_rejection():
    story = quiet_on_d2().reject().listed()
    story.outcomes.clear()
    assert ran(story, 500, 1500) == [None, D1]
