"""When a poll that only repeats a digest is published again."""

from tagwake.model.base import replace
from tagwake.model.release import POLL_ORIGIN
from tagwake.rules.tables.tags import TagTable
from tagwake_indexer.polling.sources import Followers, polled_triggers
from tests.support import D1, POLLED, R, at, deployment, entry_of, image_event, react

WEB = deployment(f"web={R}:prod")


def polled(*, sent, appended):
    table = TagTable()
    table.observe(replace(image_event(f"{R}:prod", D1, at(sent)), origin=POLL_ORIGIN), at(appended))
    return table


def is_repeated(document, table, *, since):
    followers = Followers(polled_triggers([entry_of(document, config=POLLED, now=since)]))
    return followers.needs_publishing(image_event(f"{R}:prod", D1), table)


def test_an_answer_from_before_a_new_trigger_is_published_again():
    assert is_repeated(WEB, polled(sent=100, appended=100), since=110)


def test_an_answer_from_after_it_is_not_even_where_the_logs_clock_is_behind():
    assert not is_repeated(WEB, polled(sent=120, appended=90), since=110)


def test_an_answer_that_the_log_dates_before_a_followers_stamp_is_published_again():
    stamped = react(WEB, polled(sent=100, appended=100))
    assert is_repeated(stamped, polled(sent=120, appended=90), since=0)
    assert not is_repeated(stamped, polled(sent=120, appended=120), since=0)
