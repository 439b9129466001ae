from tagwake.rules.facts.signatures import LONG_AGO, pause_after


def test_an_unsigned_digest_is_asked_about_soon_and_then_at_the_poll_interval():
    assert [pause_after(tries, 60, is_awaited=True) for tries in range(1, 9)] == [1, 2, 4, 8, 16, 32, 60, 60]
    assert pause_after(10**6, 60, is_awaited=True) == 60


def test_an_older_candidate_is_asked_about_more_rarely():
    assert [pause_after(LONG_AGO, interval, is_awaited=False) for interval in (60, 86_400)] == [600, 864_000]
