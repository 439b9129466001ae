"""Turns to patch, against a played API server whose time is counted in ticks of a set clock."""

from collections import Counter
from functools import partial

import pytest

from tagwake.kube.client import ApiError
from tagwake.rules.reasons import Reason
from tagwake_reactor.scheduling.order import RELEASES_IN_A_ROW, Flow
from tagwake_reactor.scheduling.shares import MOST_CALLS
from tagwake_reactor.scheduling.turns import Turns
from tests.support import at
from tools.sandbox.clock import MovableClock

SLOTS, TICK = 16, 1 / 64
PLACE = Flow("shop", "tag", is_release=True)
OWN = partial(ApiError, 429, "Too Many Requests", is_server_limit=True)
WEBHOOKS = partial(ApiError, 429, 'admission webhook "policy" denied the request', is_from_webhook=True)
BUSY = partial(ApiError, 429, "busy")
HANGS, THROTTLES, REFUSES = (640, 500), (1, 429), (1, 403)  # ticks, and the status


class Play:
    """A namespace named `bad…` answers with the fault, and its patches come straight back. The rest succeed."""

    def __init__(self, fault=HANGS, usual=4, per_minute=0):
        self.clock, self.fault, self.usual = MovableClock(at(0)), fault, usual
        self.woken, self.flows, self.told, self.calls = [], {}, {}, {}
        self.ticks, self.most, self.started = 0, 0, []
        self.turns = Turns(self.clock, SLOTS, per_minute, self.woken.append)

    def push(self, namespace, count, lane="tag", is_release=True):
        for number in range(count):
            self.flows[key := f"{namespace}/{lane}/{number}"] = Flow(namespace, lane, is_release)
            self.ask(key)

    def ask(self, key):
        if key in self.flows and key not in self.calls:
            self.told[key] = self.turns.take(key, self.flows[key])
            if self.told[key] is None:
                ticks, status = self.fault if key.startswith("bad") else (self.usual, 200)
                self.calls[key] = self.ticks + ticks, status
                self.started.append(key)
                self.most = max(self.most, len(self.calls))

    def run(self, ticks):
        for _ in range(ticks):
            self.ticks += 1
            self.clock.skip(TICK)
            for key, (due, status) in list(self.calls.items()):
                if due <= self.ticks:
                    self.answer(key, status)
            while self.woken:
                self.ask(self.woken.pop(0))

    def answer(self, key, status):
        place = self.flows.pop(key)
        del self.calls[key]
        self.clock.skip(1e-7)  # no two answers come at the same instant
        if status == 429:
            self.turns.throttle.refused(place.namespace, WEBHOOKS())
        self.turns.answered(key, succeeded=status == 200)
        self.turns.leave(key)
        if status != 200:
            self.flows[key] = Flow(place.namespace, "retries", is_release=False)
            self.woken.append(key)

    def ticks_for(self, namespace, count):
        began = self.ticks
        self.push(namespace, count)
        while any(place.namespace == namespace for place in self.flows.values()):
            self.run(1)
            assert self.ticks - began < 10_000
        return self.ticks - began


@pytest.mark.parametrize("usual", [1, 6, 128])
def test_a_namespace_alone_uses_every_slot_and_no_more_however_slow_the_server(usual):
    play = Play(usual=usual)
    assert (play.ticks_for("shop", 10 * SLOTS), play.most) == (10 * usual, SLOTS)


@pytest.mark.parametrize("usual", [6, 128])
def test_many_namespaces_stay_within_the_bound_and_settle_at_the_slots(usual):
    play = Play(usual=usual)
    for number in range(100):
        play.push(f"shop{number}", 5)
    play.run(5 * usual)
    assert (play.most, len(play.calls)) == (MOST_CALLS * SLOTS, SLOTS)


@pytest.mark.parametrize("fault", [HANGS, THROTTLES, REFUSES])
@pytest.mark.parametrize("head_start", [0, 3, 100, 1400])
@pytest.mark.parametrize(("namespaces", "each"), [(1, 50), (30, 20)])
def test_troubled_namespaces_hardly_delay_a_healthy_one(fault, head_start, namespaces, each):
    play = Play(fault)
    alone = play.ticks_for("shop", 100)
    for number in range(namespaces):
        play.push(f"bad{number}", each)
    play.run(head_start)
    assert play.ticks_for("shop", 100) <= 1.5 * alone
    assert play.most <= MOST_CALLS * SLOTS


@pytest.mark.parametrize(("namespaces", "calls"), [(1, 2), (30, SLOTS)])
def test_slow_namespaces_have_a_small_share_of_one_pool_and_all_get_their_turn(namespaces, calls):
    play = Play()
    for number in range(namespaces):
        play.push(f"bad{number}", 50)
    play.run(1400)
    play.started.clear()
    play.run(2100)
    assert (len(play.calls), play.turns.slots_empty.is_set()) == (calls, True)
    assert len({key.partition("/")[0] for key in play.started}) == namespaces


def test_one_quick_success_gives_a_namespace_its_slots_back():
    play = Play()
    play.push("bad", 50)
    play.run(700)
    play.fault, play.most = (4, 200), 0
    play.run(700)
    assert (play.most, play.flows) == (SLOTS, {})


def test_those_that_wait_are_told_when_their_namespace_turns_out_to_hang():
    play = Play()
    play.push("bad", 50)
    assert Counter(why and why.reason for why in play.told.values()) == {None: SLOTS, Reason.QUEUED: 50 - SLOTS}
    play.run(140)
    assert {why.reason for why in play.told.values() if why} == {Reason.NAMESPACE_TROUBLED}


def test_namespaces_take_turns_and_so_do_the_sources_of_each():
    play = Play(per_minute=600)
    for namespace, lane in (("a", "big"), ("a", "small"), ("b", "big")):
        play.push(namespace, 9, lane)
    play.run(40)
    assert play.started[1:5] == ["a/big/1", "b/big/0", "a/small/0", "b/big/1"]


@pytest.mark.parametrize(("per_minute", "before"), [(0, SLOTS), (600, 1)])
def test_releases_go_first_and_the_rest_do_not_starve(per_minute, before):
    play = Play(per_minute=per_minute)
    play.push("shop", 200, "pin", is_release=False)
    play.push("shop", 200, "release")
    play.run(200)
    lanes = [key.split("/")[1] for key in play.started[before:]]
    assert lanes[: 2 * RELEASES_IN_A_ROW + 2] == (["release"] * RELEASES_IN_A_ROW + ["pin"]) * 2


def test_turns_go_in_order_and_one_that_leaves_wastes_none():
    clock, woken = MovableClock(at(0)), []
    turns = Turns(clock, SLOTS, 60, woken.append)
    assert [turns.take(key, PLACE) is None for key in "abcd"] == [True, False, False, False]
    turns.leave("a")
    clock.skip(1)
    assert turns.take("d", PLACE).reason is Reason.PACED
    turns.leave("b")
    assert (turns.take("c", PLACE), woken) == (None, ["b", "c"])
    turns.leave("c")
    clock.skip(1)
    assert woken == ["b", "c", "d"]


def test_retry_after_holds_even_without_a_limit():
    clock = MovableClock(at(0))
    turns = Turns(clock, SLOTS, 0, lambda _: None)
    for wait in (30, 1):
        turns.throttle.refused("another", OWN(wait))
    assert (turns.take("a", PLACE).reason, turns.throttle.quiet_for()) == (Reason.THROTTLED, 30)
    clock.skip(30)
    assert [turns.take(key, PLACE) for key in "ab"] == [None, None]


@pytest.mark.parametrize(
    ("error", "namespaces", "everyone"),
    [(OWN, "a", 7), (WEBHOOKS, "abcde", 0), (BUSY, "aaab", 0), (BUSY, "abc", 7), (BUSY, "ab+c", 0)],
)
def test_whom_a_429_quiets(error, namespaces, everyone):
    throttle = Play().turns.throttle
    for namespace in namespaces:
        if namespace == "+":
            throttle.succeeded("shop")
        else:
            throttle.refused(namespace, error(7))
    assert (throttle.quiet_for("a"), throttle.quiet_for("shop")) == (7, everyone)
