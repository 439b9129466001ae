"""Pauses and resumes workloads."""

import contextlib
from collections.abc import Sequence
from datetime import datetime

from tagwake.actions.runner import Results, Runner
from tagwake.actions.writer import Plan, Selection, Writer, Written
from tagwake.errors import TagwakeError
from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.facts import NO_FACTS, Facts
from tagwake.model.labels import fingerprint_of
from tagwake.model.workload import Container
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.step import step
from tagwake.rules.decisions import Decision
from tagwake.rules.events import EventReason
from tagwake.rules.gates.table import promotes
from tagwake.rules.recovery.followers import following
from tagwake.rules.releases.workload import followed_releases
from tagwake.rules.tables.tags import TagTable
from tagwake.status.reading.decision_inputs import DecisionInputs, InputSettings
from tagwake.status.reading.workloads import Found

_LOOK_UP_SECONDS = 5


async def pause(runner: Runner, selection: Selection) -> Results[Written]:
    """Stop changing the workloads' images. It only sets a label."""

    async def planner(_: Entry) -> Plan:
        return Plan("paused", EventReason.PAUSED, paused=True)

    writer = await Writer.open(runner, selection, "pause")
    return await writer.carry_out(await _targets(writer), planner)


async def resume(runner: Runner, selection: Selection, settings: InputSettings) -> Results[Written]:
    """Remove the workloads' pause, with a warning for each that then gets an image which it was rolled back from."""
    writer = await Writer.open(runner, selection, "resume")
    targets = await _targets(writer)
    inputs = await _try_to_look_up(runner, settings, [entry for entry, _ in targets if digests_that_may_return(entry)])

    async def planner(entry: Entry) -> Plan:
        return Plan("resumed", EventReason.RESUMED, paused=False, warning=_warning(entry, inputs, writer))

    return await writer.carry_out(targets, planner)


async def _targets(writer: Writer) -> list[Found]:
    return await writer.targets(lambda entry: following(entry, writer.image))


async def _try_to_look_up(runner: Runner, settings: InputSettings, entries: Sequence[Entry]) -> DecisionInputs:
    """Return what a few seconds show of the entries' tags. A server that is away must not stop a resume."""
    inputs = DecisionInputs(settings, runner.on_warning, runner.clock)
    if entries:
        with contextlib.suppress(TagwakeError, TimeoutError):
            async with runner.clock.timeout(_LOOK_UP_SECONDS):
                inputs = await DecisionInputs.load(settings, runner.on_warning, runner.clock)
                await inputs.look_up(entries, runner.cluster)
    return inputs


def _warning(entry: Entry, inputs: DecisionInputs, writer: Writer) -> str | None:
    certain, possible = will_return(entry, inputs.tags, inputs.clock.now(), inputs.facts(entry))
    rejections = "; ".join(writer.command(entry, "reject", each) for each in sorted(certain or possible))
    way_out = f"to keep that one out and still follow, run: {rejections}"
    if certain:
        return f"it gets {_listed(certain)} again, which it was rolled back from; {way_out}"
    if possible and entry.is_gated:
        return f"{_listed(possible)}, which it was rolled back from, may return once its gates allow; {way_out}"
    if possible:
        return f"if its tag still points at {_listed(possible)}, which it was rolled back from, that returns; {way_out}"
    return None


def _listed(fingerprints: set[str]) -> str:
    return ", ".join(fingerprint[:12] for fingerprint in sorted(fingerprints))


def digests_that_may_return(entry: Entry) -> dict[Container, str]:
    """Return the fingerprints that a paused workload's containers have gone back from, and that are not rejected."""
    if not entry.asked.paused:
        return {}
    return {
        container: releases.newest_fingerprint
        for container, releases in followed_releases(entry).items()
        if releases.newest_fingerprint != releases.fingerprint and not entry.rejects(releases.newest_fingerprint)
    }


def will_return(entry: Entry, tags: TagTable, now: datetime, facts: Facts = NO_FACTS) -> tuple[set[str], set[str]]:
    """Return the fingerprints that come back after a resume, and those that may.

    One may come back if nothing is known of its tag, or if a gate has a say.
    """
    left, certain, possible = digests_that_may_return(entry), set(), set()
    resumed = replace(entry, asked=replace(entry.asked, paused=False))
    for decision in step(resumed, tags, NO_MEMORY, now, facts).decisions:
        if decision.trigger.container and (fingerprint := left.get(decision.trigger.container)):
            if decision.newest is None:
                possible.add(fingerprint)
            elif decision.change and fingerprint_of(decision.change.image) == fingerprint:
                certain.add(fingerprint)
            elif _may_pass_later(entry, decision, fingerprint, facts):
                possible.add(fingerprint)
    return certain, possible


def _may_pass_later(entry: Entry, decision: Decision, fingerprint: str, facts: Facts) -> bool:
    """Whether gates hold this digest now, and could let it through later."""
    if decision.gated is None or decision.trigger.source is None:
        return False
    if fingerprint_of(decision.gated.image) == fingerprint:
        return True
    earlier = [fingerprint_of(move.image) for move in facts.moves(decision.trigger.source.key)]
    return promotes(entry.asked.rules) and (not earlier or fingerprint in earlier)
