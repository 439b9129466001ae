"""Writes a recording of a cluster.

One watch for each kind and for Namespaces, the watches of rolling workloads' pods and one follower of image events run
side by side until a signal cancels them. Each line is flushed as it is written, so the file is whole whenever that
comes. A last line then marks the time, so that a replay knows for how long nothing more happened.
"""

import asyncio
import contextlib
import json
from collections.abc import Callable, Sequence
from typing import IO, Any

import click

from tagwake.errors import BadInput, TagwakeError, Unavailable
from tagwake.indexing.entries import entry_for
from tagwake.indexing.namespaces import namespace_rules
from tagwake.indexing.streams import STREAMS, ImageStream, stream_events
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.lists import Scope
from tagwake.kube.namespaces import NAMESPACES
from tagwake.kube.watch import Watch
from tagwake.model.config import IndexerConfig
from tagwake.model.kinds import Kind, Resource, WorkloadKey
from tagwake.model.names import FREEZE, ROLLOUT
from tagwake.model.release import ImageEvent
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.model.workload import Json, Object, Workload, workload_model
from tagwake.rules.releases.container import ContainerReleases, releases_of
from tagwake.rules.tables.tags import Arrival, TagTable
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together
from tagwake.topics import Topic
from tagwake.topics.views import TagChange, TagView
from tagwake.wire.images import image_document, read_image_event
from tagwake_cli.broker import connect_broker
from tagwake_cli.flags import KafkaFlags, ResourceFlags, ScopeFlags, ServerFlags
from tagwake_cli.render.terminal import say_warning, warn
from tagwake_cli.replay.pod_recorder import PodRecorder
from tagwake_cli.replay.recording import END_LINE, PODS_LINE, logged_at
from tagwake_cli.replay.stripping import stripped_workload

_SERVER_SECONDS = 1


class RecorderFlags(KafkaFlags, ServerFlags, ResourceFlags, ScopeFlags):
    """What to record, and where to learn of image events."""


class NamespaceRecorder:
    """Calls `write` with a watch event whenever the two annotations change. A Namespace without them has no line."""

    def __init__(self, cluster: Cluster, clock: Clock, write: Callable[[Json], None]) -> None:
        self._cluster, self._clock, self._write = cluster, clock, write
        self._rules: dict[str, NamespaceRules] = {}
        self.settled = asyncio.Event()  # they are listed, or may not be

    def rules(self, name: str) -> NamespaceRules:
        return self._rules.get(name, NO_NAMESPACE_RULES)

    async def run(self, name: str) -> None:
        """Watch one Namespace or, with an empty name, all of them, until cancelled."""
        await Watch(self._cluster, Scope(Resource(NAMESPACES.resource), name=name), Object, self, self._clock).run()

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Object]], *, relist: bool) -> None:
        for exists, thing in present:
            self._put(thing.metadata.name, namespace_rules(thing.metadata) if exists else NO_NAMESPACE_RULES)

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        for name in [name for name in self._rules if NAMESPACES.key("", name) not in keys]:
            self._put(name, NO_NAMESPACE_RULES)
        self.settled.set()

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        say_warning(f"cannot watch {scope}, so any rules or freeze there are left out: {error}")
        if isinstance(error, ApiError) and error.status in (403, 404):
            self.settled.set()

    def _put(self, name: str, rules: NamespaceRules) -> None:
        if rules != self.rules(name):
            texts = {key: text for key, text in ((ROLLOUT, rules.rollout), (FREEZE, rules.freeze)) if text is not None}
            document = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": texts}}
            self._write({"type": "MODIFIED" if name in self._rules else "ADDED", "object": document})
            self._rules[name] = rules


class Recorder:
    """Handles the watches of workloads and ImageStreams, and writes a line for whatever is news."""

    def __init__(self, file: IO[str], cluster: Cluster, clock: Clock) -> None:
        self._file, self._cluster, self._clock = file, cluster, clock
        self._objects: dict[str, Json] = {}
        self._tags = TagTable()
        self._pods = PodRecorder(cluster, clock, lambda fields: self._write({"type": PODS_LINE, **fields}))
        self._namespaces = NamespaceRecorder(cluster, clock, self._write)

    async def run(self, flags: RecorderFlags) -> None:
        try:
            namespaces = self._namespaces.run(flags.scope(self._cluster.namespace))
            await together(namespaces, self._watch(flags), self._pods.run(), self._follow_images(flags))
        except asyncio.CancelledError:
            self._write({"type": END_LINE})
            raise

    async def _watch(self, flags: RecorderFlags) -> None:
        models: dict[Resource, Any] = {each: workload_model(each.pod_spec) for each in flags.resources}
        models[Resource(STREAMS.resource)] = ImageStream
        namespace = flags.scope(self._cluster.namespace)
        watches = (
            Watch(self._cluster, Scope(each, namespace), model, self, self._clock) for each, model in models.items()
        )
        await self._namespaces.settled.wait()  # or a replay would let a release past their rules
        await together(*(watch.run() for watch in watches))

    async def _follow_images(self, flags: RecorderFlags) -> None:
        if indexer := flags.indexer:
            while True:
                try:
                    for event in (await indexer.known_tags()).images:
                        self._image(event)
                except Unavailable as error:
                    say_warning(f"{error}")
                await self._clock.sleep(_SERVER_SECONDS)
        elif flags.brokers:

            def seen(change: TagChange) -> None:
                if release := view.table.latest(change.source):
                    self._image(release.dated())

            view = TagView(seen)
            async with connect_broker(flags) as topics:
                await topics.reader(Topic.IMAGES, view).run()

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Any]], *, relist: bool) -> None:
        await self._pods.wait_for_causes(kind, (thing for _, thing in present if isinstance(thing, Workload)))
        for exists, thing in present:
            if isinstance(thing, ImageStream):
                for event in stream_events(thing) if exists else ():
                    self._image(event)
            else:
                self._workload(kind, thing, exists)

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        for key in [key for key in self._objects if key not in keys]:
            if WorkloadKey.parse(key).resource == scope.resource.name:
                self._write({"type": "DELETED", "object": self._objects.pop(key)})
                self._pods.forget(key)
        warn(f"recording {scope}")

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        if not (scope.resource.name == STREAMS.resource and isinstance(error, ApiError) and error.status == 404):
            say_warning(f"cannot watch {scope}: {error}")

    def _workload(self, kind: Kind, workload: Workload, exists: bool) -> None:
        key = kind.key(workload.metadata.namespace, workload.metadata.name)
        entry, before = entry_for(kind, workload, IndexerConfig()), self._objects.pop(key, None)
        if not (entry or before):
            return
        document = stripped_workload(kind, workload)
        if entry and exists:
            self._objects[key] = document
            # The stamp names the event behind a patch. Written first, the cause never trails its effect.
            for trigger in entry.triggers:
                self._stamped(releases_of(entry, trigger.container))
        if not exists or document != before:
            self._write({"type": "DELETED" if not exists else "MODIFIED" if before else "ADDED", "object": document})
        if exists:
            self._pods.see(kind, workload, self._namespaces.rules(workload.metadata.namespace))
        else:
            self._pods.forget(key)

    def _stamped(self, releases: ContainerReleases) -> None:
        """Record the image event that a container's stamp names."""
        if event := releases.event:
            fields = {"kind": event.source.kind, "name": event.source.name, "image": event.image, "time": event.time}
            with contextlib.suppress(BadInput):  # anyone may have edited the stamp
                self._image(read_image_event(fields), has_appeared=releases.appeared is not None)

    def _image(self, event: ImageEvent, *, has_appeared: bool = False) -> None:
        """Record an image event, unless it is no news."""
        old = self._tags.latest(event.source)
        arrival = self._tags.observe(event, logged_at(event, self._clock.now()))
        # A stamp may have a repeat's time, beside which the first event would look late.
        is_later = old and event.time and event.time != old.event.time and arrival is Arrival.REPEATED
        release = self._tags.latest(event.source)
        # A recording has no tag lists, so for `newest:` the stamp must tell of a tag that a poll found.
        is_first_report = has_appeared and old and release and release.reported != old.reported
        if release and (arrival is Arrival.MOVED or is_later or is_first_report):
            self._write(image_document(release.dated()))

    def _write(self, line: Json) -> None:
        seen = f"{self._clock.now():%Y-%m-%dT%H:%M:%S.%f}Z"
        try:
            print(json.dumps({"seen": seen, **line}, separators=(",", ":")), file=self._file, flush=True)
        except click.FileError as error:  # it is opened for its first line
            raise TagwakeError(f"cannot write the recording to {self._file.name}: {error.message}") from None
        except OSError as error:  # which a watch would take for its own connection's, and go on
            with contextlib.suppress(OSError):
                self._file.close()  # or closing it later would fail on the same line again
            raise TagwakeError(f"cannot write the recording to {self._file.name}: {error.strerror}") from None
