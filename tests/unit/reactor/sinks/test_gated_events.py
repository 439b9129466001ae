"""The Events of held releases."""

import pytest

from tagwake.model.facts import FactKey, Facts, Proof, Signature
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.step import step
from tagwake.rules.tables.moves import after_release
from tagwake_reactor.result import Result
from tagwake_reactor.sinks.events import FACT_DUE_SECONDS, EventSink
from tagwake_reactor.sinks.reporter import Reporter
from tests.support import D1, D2, D3, R, at
from tests.unit.rules.story import Story, prod
from tools.sandbox.clock import MovableClock

STAGING = FactKey.proof("deployments.apps/staging/web")


class Told(Story):
    """Keeps the first Event of each name, as the API server does."""

    def __init__(self, rules, image=None):
        super().__init__(images=image or prod(D1), rules=rules)
        self.clock, self.events = MovableClock(at(0)), {}
        self.restart()

    def restart(self):
        self.reporter = Reporter([EventSink(self, self.clock)], self.clock)
        return self

    def put(self, _slot, notices):
        for event in (each.as_event() for each in notices):
            self.events.setdefault(event["metadata"]["name"], event)

    def decides(self, known=()):
        self.clock.skip(1)
        decisions = step(self.entry, self.tags, NO_MEMORY, self.clock.now(), Facts(dict(known))).decisions
        self.reporter.emit(Result(self.entry.key, self.entry, decisions), 0)
        return list(self.events.values())

    def aged(self, first_seen):
        (release,) = self.tags
        return {FactKey.moves(release.source): after_release((), release, at(first_seen))}


async def test_there_is_one_for_each_release_and_set_of_gates_even_if_ages_start_again():
    web = Told("minAge: 1h\napproval: required").push(D2)
    (event,) = web.decides(web.aged(1))
    assert (event["type"], event["note"].count("--now")) == ("Normal", 1)
    assert event["note"].endswith(f"To approve it and skip min-age, run: tagwake approve deploy/web -n shop {D2} --now")
    web.restart().decides()
    assert len(web.decides(web.aged(50))) == 1
    web.clock.skip(4000)
    assert ["--now" in each["note"] for each in web.decides(web.aged(50))] == [True, False]


async def test_a_missing_fact_is_told_only_once_it_is_overdue():
    web = Told("after: staging").push(D2)
    assert web.decides() == []
    web.clock.skip(FACT_DUE_SECONDS)
    assert ["it is not known whether" in each["note"] for each in web.events.values()] == [True]
    assert len(web.decides({STAGING: Proof()})) == 2


@pytest.mark.parametrize(
    ("proof", "words"),
    [(Proof(after=("deployments.apps/shop/web",)), "cycle"), (Proof(problem="it follows no tag"), "follows no tag")],
)
async def test_an_upstream_that_must_be_mended_is_a_warning(proof, words):
    web = Told("after: staging").push(D2)
    web.decides({STAGING: Proof()})
    normal, warning = web.decides({STAGING: proof})
    assert (normal["type"], warning["type"], words in warning["note"]) == ("Normal", "Warning", True)


@pytest.mark.parametrize(
    ("image", "keys", "kind"),
    [(prod(D1), {"release": "f"}, "Normal"), (prod(D1), {}, "Warning"), (f"{R}:prod", {"release": "f"}, "Warning")],
)
async def test_an_unknown_key_and_an_unprotected_bare_tag_are_warnings(image, keys, kind):
    web = Told("signedBy: release", image).push(D2)
    (event,) = web.decides({FactKey.signature(web.entry.triggers[0].source.key, D2): Signature(keys=keys)})
    assert (event["type"], "--now" in event["note"]) == (kind, False)


async def test_the_latest_names_what_waits_also_after_the_tag_has_returned():
    web = Told("approval: required")
    for content in (D2, D3, D2):
        web.push(content).decides()
        assert prod(content) in list(web.events.values())[-1]["note"]
    assert len(web.restart().decides()) == 3
