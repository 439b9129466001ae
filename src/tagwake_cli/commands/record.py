"""`tagwake record`. Objects are rebuilt from the fields that tagwake reads, so no secret can slip through.

One watch for each kind and one follower of image events run side by side until a signal cancels them. Each line is
flushed as it is written, so the file is whole whenever that comes.
"""

import asyncio
import contextlib
import json
import signal
from collections.abc import Sequence
from typing import IO, Annotated, Any

import click
from pydantic import SkipValidation

from tagwake.errors import BadInput, TagwakeError, Unavailable
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.watch import Scope, Watch
from tagwake.model.kinds import Kind, Resource
from tagwake.model.names import DECISIVE, PAUSE_LABEL
from tagwake.model.release import ImageEvent
from tagwake.model.site import Site
from tagwake.model.stamp import Applied
from tagwake.model.workload import Json, PodSpec, Workload, workload_model
from tagwake.rules.indexing.entries import entry_for
from tagwake.rules.indexing.streams import STREAMS, ImageStream, stream_events
from tagwake.rules.tables.tags import Arrival, TagTable
from tagwake.runtime.clock import SYSTEM_CLOCK, Clock
from tagwake.runtime.service import together
from tagwake.topics import Topic
from tagwake.topics.views import TagChange, TagView
from tagwake.wire.images import image_document, read_image_event
from tagwake_cli.command import argument, command
from tagwake_cli.flags import KafkaFlags, ResourceFlags, ScopeFlags, ServerFlags
from tagwake_cli.inputs.broker import connect_broker
from tagwake_cli.inputs.server import known_tags
from tagwake_cli.inputs.workloads import connect
from tagwake_cli.output.terminal import warn

_SERVER_SECONDS = 1


class RecordFlags(KafkaFlags, ServerFlags, ResourceFlags, ScopeFlags):
    """The flags of `tagwake record`."""

    file: Annotated[SkipValidation[IO[str]], argument(type=click.File("w", encoding="utf-8"), default="-")]


@command(RecordFlags)
async def record(flags: RecordFlags) -> int:
    """Write a cluster's watch and image events for replay, until interrupted.

    It keeps only what tagwake reads: no env values, commands or other annotations.

    \b
    Examples:
      tagwake record -A --server http://127.0.0.1:8080 incident.jsonl
    """
    recorder, task = _Recorder(flags.file, SYSTEM_CLOCK), asyncio.current_task()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, lambda: task and task.cancel())
    with contextlib.suppress(asyncio.CancelledError):
        async with connect(flags) as cluster:
            await together(recorder.watch(cluster, flags), recorder.follow_images(flags))
    return 0


class _Recorder:
    def __init__(self, file: IO[str], clock: Clock) -> None:
        self._file, self._clock = file, clock
        self._objects: dict[str, Json] = {}
        self._tags = TagTable()

    async def watch(self, cluster: Cluster, flags: RecordFlags) -> None:
        models: dict[Resource, Any] = {each: workload_model(each.pod_spec) for each in flags.resources}
        models[Resource(STREAMS.resource)] = ImageStream
        namespace = flags.scope(cluster.namespace)
        watches = (Watch(cluster, Scope(each, namespace), model, self, self._clock) for each, model in models.items())
        await together(*(watch.run() for watch in watches))

    async def follow_images(self, flags: RecordFlags) -> None:
        if flags.server:
            while True:
                try:
                    for event in (await known_tags(flags.server)).images:
                        self._image(event)
                except Unavailable as error:
                    warn(f"warning: {error}")
                await self._clock.sleep(_SERVER_SECONDS)
        elif flags.brokers:

            def seen(change: TagChange) -> None:
                if release := view.table.latest(change.source):
                    self._image(release.dated())

            view = TagView(seen)
            async with connect_broker(flags) as topics:
                await topics.reader(Topic.IMAGES, view).run()

    async def changed(self, kind: Kind, present: Sequence[tuple[bool, Any]], *, relist: bool) -> None:
        for exists, thing in present:
            if isinstance(thing, ImageStream):
                for event in stream_events(thing) if exists else ():
                    self._image(event)
            else:
                self._workload(kind, thing, exists)

    async def listed(self, scope: Scope, keys: set[str]) -> None:
        for key in [key for key in self._objects if key.startswith(f"{scope.resource.name}/") and key not in keys]:
            self._write({"type": "DELETED", "object": self._objects.pop(key)})
        warn(f"recording {scope}")

    def failed(self, scope: Scope, error: TagwakeError) -> None:
        if not (scope.resource.name == STREAMS.resource and isinstance(error, ApiError) and error.status == 404):
            warn(f"warning: cannot watch {scope}: {error}")

    def _workload(self, kind: Kind, workload: Workload, exists: bool) -> None:
        key = kind.key(workload.metadata.namespace, workload.metadata.name)
        entry, before = entry_for(kind, workload, Site()), self._objects.pop(key, None)
        if not (entry or before):
            return
        document = _stripped(kind, workload)
        if entry and exists:
            self._objects[key] = document
            # The stamp names the event behind a patch. Written first, the cause never trails its effect.
            for applied in entry.observed.stamp.values():
                self._stamped(applied)
        if not exists or document != before:
            self._write({"type": "DELETED" if not exists else "MODIFIED" if before else "ADDED", "object": document})

    def _stamped(self, applied: Applied) -> None:
        event = {"kind": applied.source.kind, "name": applied.source.name, "image": applied.image, "time": applied.time}
        with contextlib.suppress(BadInput):  # anyone may have edited the stamp
            self._image(read_image_event(event))

    def _image(self, event: ImageEvent) -> None:
        arrival = self._tags.observe(event, self._clock.now())
        if arrival is Arrival.MOVED and (release := self._tags.latest(event.source)):
            self._write(image_document(release.dated()))

    def _write(self, line: Json) -> None:
        print(json.dumps(line, separators=(",", ":")), file=self._file, flush=True)


def _stripped(kind: Kind, workload: Workload) -> Json:
    meta, pod = workload.metadata, workload.pod
    metadata = meta.model_dump(
        by_alias=True, exclude_defaults=True, include={"name", "namespace", "uid", "owner_references"}
    )
    for name, found, kept in (("labels", meta.labels, (PAUSE_LABEL,)), ("annotations", meta.annotations, DECISIVE)):
        if selected := {key: value for key, value in (found or {}).items() if key in kept}:
            metadata[name] = selected
    body: Json = {}
    if isinstance(pod, PodSpec):
        body = pod.model_dump(by_alias=True, exclude_none=True, include={"init_containers", "containers"})
        if any(volume.reference for volume in pod.volumes or ()):
            body["volumes"] = [
                {"name": each.name, "image": {"reference": each.reference}} for each in pod.volumes or ()
            ]
    for step in reversed(kind.pod_spec.split(".")):
        body = {step: body}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **body}
