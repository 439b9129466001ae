from tagwake_reactor.rate_limit import RateLimit
from tests.support import at
from tools.sandbox.clock import MovableClock


def test_turns_go_in_order_and_one_that_leaves_wastes_none():
    clock, woken = MovableClock(at(0)), []
    limit = RateLimit(clock, 60, lambda *call: woken.append(call))
    assert [limit.take(key) for key in "abcd"] == [True, False, False, False]
    clock.skip(1)
    assert not limit.take("d")
    limit.leave("b")
    assert limit.take("c")
    assert woken == [("b", 1), ("c", 0), ("d", 1)]


def test_retry_after_holds_even_without_a_limit():
    clock = MovableClock(at(0))
    limit = RateLimit(clock, 0, lambda *_: None)
    limit.keep_quiet(30)
    limit.keep_quiet(1)
    assert (limit.take("a"), limit.quiet_for()) == (False, 30)
    clock.skip(30)
    assert limit.take("a")
    assert limit.take("b")
