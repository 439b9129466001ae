"""`tagwake replay`: offline through a simulation, or to a broker through the indexer's own publisher."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import IO, Annotated

import click
from pydantic import SkipValidation

from tagwake.errors import BadInput
from tagwake.model.cluster import REPLAY
from tagwake.model.kinds import Resource
from tagwake.model.release import ImageEvent
from tagwake.model.rollout import NamespaceRules
from tagwake.model.workload import Json
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake_cli.command import argument, command, option, with_commas
from tagwake_cli.flags import Brokers, ConfigFlags, KafkaFlags, OutputFlags
from tagwake_cli.manifests.objects import unwatched
from tagwake_cli.render.terminal import SHOWN_FAULTS, say, say_data, warn
from tagwake_cli.replay.recording import Event, NamespaceEvent, StreamEvent, TimeMark, WorkloadEvent, read_recording
from tagwake_cli.replay.simulation import Simulation

Show = Callable[[Json], None]


class ReplayFlags(KafkaFlags, ConfigFlags, OutputFlags):
    """The flags of `tagwake replay`."""

    file: Annotated[SkipValidation[IO[bytes]], argument(type=click.File("rb"))]
    # Not a setting: a TAGWAKE_BROKERS that was meant for `history` must not make this publish.
    brokers: Annotated[
        Brokers,
        option(
            multiple=True, callback=with_commas, metavar="HOST:PORT", help="Publish to topics that no indexer uses."
        ),
    ] = ()


@command(ReplayFlags)
async def replay(flags: ReplayFlags) -> int:
    """Show what tagwake does with a recording; with --brokers, publish it instead.

    \b
    Examples:
      tagwake replay examples/shop.jsonl
      tagwake replay examples/bad-push.jsonl
      kubectl get deploy -w --output-watch-events -o json | tagwake replay - -o json
    """
    problems = 0

    def show(outcome: Json) -> None:
        nonlocal problems
        problems += "problem" in outcome
        if "warning" in outcome:
            warn(_as_text(outcome))
        elif flags.output == "text":
            say(_as_text(outcome))
        else:
            say_data(outcome, flags.output, in_stream=True)
            if "problem" in outcome:  # the JSON usually goes to a pipe, and the exit code needs its cause
                warn(_as_text(outcome))

    events = _usable(flags.file, flags.resources, show)
    await (_publish if flags.brokers else _simulate)(events, flags, SYSTEM_CLOCK, show)
    return 1 if problems else 0


def _usable(file: IO[bytes], watched: Sequence[Resource], show: Show) -> Iterator[Event]:
    """Yield the events of a recording. Show a problem for the first lines that cannot be used, and count the rest."""
    is_empty, unusable, line = True, 0, 0
    for line, event in read_recording(file, watched):
        is_empty = is_empty and isinstance(event, TimeMark)
        if isinstance(event, BadInput):
            if (unusable := unusable + 1) <= SHOWN_FAULTS:
                show({"key": None, "line": line, "problem": f"line {line}: {event}"})
        elif isinstance(event, WorkloadEvent) and (problem := unwatched(event.kind, event.workload, watched)):
            meta = event.workload.metadata
            show({"key": event.kind.key(meta.namespace, meta.name), "problem": problem})
        else:
            yield event
    if unusable > SHOWN_FAULTS:
        show({"key": None, "line": line, "problem": f"{unusable - SHOWN_FAULTS:,} more lines cannot be used"})
    if is_empty:
        show({"key": None, "line": 1, "problem": "the recording holds no events"})


async def _simulate(events: Iterator[Event], flags: ReplayFlags, clock: Clock, show: Show) -> None:
    simulation = Simulation(flags.config, clock)
    for offset, event in enumerate(events):
        for outcome in simulation.feed(event, offset):
            show(outcome)
    for outcome in simulation.left_alone():
        show(outcome)


async def _publish(events: Iterator[Event], flags: ReplayFlags, clock: Clock, show: Show) -> None:
    from tagwake.topics import Topic
    from tagwake.topics.owner import owner_record
    from tagwake.topics.views import image_record
    from tagwake_cli.broker import connect_broker
    from tagwake_indexer.leader.publisher import Publisher
    from tagwake_indexer.topic_state import TopicState

    async with connect_broker(flags) as topics:
        state = TopicState(topics)
        reading = asyncio.create_task(state.run())
        try:
            await state.catch_up()
            if state.tags.owner != REPLAY:
                # An earlier release named no owner, so any record may be a live cluster's.
                if state.tags.owner or not state.is_empty:
                    raise BadInput(
                        f"the topics tagwake.{flags.cluster}.* are a live cluster's, where a recording would roll "
                        "workloads; start a reactor with another --cluster and replay to that, or leave out --brokers"
                    )
                await topics.append(Topic.IMAGES, [owner_record(REPLAY)])
            publisher = Publisher(topics, state, flags.config, clock)
            await publisher.start()
            namespaces: dict[str, NamespaceRules] = {}
            for event in events:
                if isinstance(event, WorkloadEvent):
                    # Where the recording has no Namespace, an entry keeps the rules that the topic has for it.
                    rules_in = namespaces.__getitem__ if event.workload.metadata.namespace in namespaces else None
                    present = [(event.present, event.workload)]
                    for change in await publisher.workloads_changed(event.kind, present, rules_in=rules_in):
                        show({"key": change.key, "delta": change.delta})
                elif isinstance(event, NamespaceEvent):
                    namespaces[event.name] = event.rules
                    for change in await publisher.namespace_changed(event.name, namespaces.__getitem__):
                        show({"key": change.key, "delta": change.delta})
                elif isinstance(event, StreamEvent):
                    await publisher.streams_changed([(event.present, event.stream)])
                elif isinstance(event, ImageEvent):
                    await publisher.write(Topic.IMAGES, [image_record(event)])
                if publisher.last_refusal:
                    raise publisher.last_refusal
        finally:
            reading.cancel()
            await asyncio.wait([reading])


def _as_text(outcome: Json) -> str:
    time = f"{datetime.fromisoformat(outcome['time']):%H:%M:%S}" if "time" in outcome else None
    return "  ".join(filter(None, (time, outcome["key"], _what(outcome))))


def _what(outcome: Json) -> str:
    rejects = "".join(f"; rejects {fingerprint[:12]}" for fingerprint in outcome.get("rejected", ()))
    if "images" in outcome:
        images = ", ".join(f"{name}={image}" for name, image in outcome["images"].items())
        return f"{'rolled back' if 'rollback' in outcome else 'patched'}  {images}{rejects}"
    if "undo" in outcome:
        return f"undone  kubectl rollout undo is kept{rejects}"
    if "health" in outcome:
        return f"{outcome['health']}  " + "; ".join(outcome[name] for name in ("reason", "stays") if name in outcome)
    return outcome.get("delta") or next(
        f"{name}  {outcome[name]}" for name in ("problem", "warning", "gated") if name in outcome
    )
