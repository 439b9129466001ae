"""`tagwake record`. Objects are rebuilt from the fields that tagwake reads, so no secret can slip through."""

import asyncio
import contextlib
import json
import signal
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import IO, Any

from tagwake.errors import TagwakeError, Unavailable
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.watch import Scope, Watch
from tagwake.model.kinds import Kind, Resource
from tagwake.model.names import DECISIVE, PAUSE_LABEL
from tagwake.model.release import ImageEvent
from tagwake.model.site import Site
from tagwake.model.stamp import Applied
from tagwake.model.workload import Json, PodSpec, Workload, workload_model
from tagwake.rules.indexing.index import entry_for
from tagwake.rules.indexing.streams import STREAMS, ImageStream, stream_events
from tagwake.rules.tables.tags import Outcome, TagTable
from tagwake.runtime.service import together
from tagwake.topics import Topic
from tagwake.topics.views import TagView
from tagwake_cli.flags import Flags, resources
from tagwake_cli.inputs.server import known_tags
from tagwake_cli.inputs.workloads import connect, namespace_of
from tagwake_cli.output.terminal import warn

_SERVER_SECONDS = 1


async def record(file: IO[str], flags: Flags) -> int:
    recorder, task = _Recorder(file), asyncio.current_task()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, lambda: task and task.cancel())
    with contextlib.suppress(asyncio.CancelledError):
        async with connect(flags) as cluster:
            await together(recorder.watch(cluster, flags), recorder.follow_images(flags))
    return 0


class _Recorder:
    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._objects: dict[str, Json] = {}
        self._tags = TagTable()

    async def watch(self, cluster: Cluster, flags: Flags) -> None:
        models: dict[Resource, Any] = {each: workload_model(each.pod_spec) for each in resources(flags)}
        models[Resource(STREAMS.resource)] = ImageStream
        namespace = namespace_of(cluster, flags)
        await together(*(Watch(cluster, Scope(each, namespace), model, self).run() for each, model in models.items()))

    async def follow_images(self, flags: Flags) -> None:
        if flags["server"]:
            while True:
                try:
                    for event in (await known_tags(flags["server"])).images:
                        self._image(event)
                except Unavailable as error:
                    warn(f"warning: {error}")
                await asyncio.sleep(_SERVER_SECONDS)
        elif flags["brokers"]:
            from tagwake_cli.inputs.broker import connect_broker

            def seen(key: str, *_: object) -> None:
                if known := view.table.latest(key):
                    self._image(known.dated())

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
            for applied in entry.stamp.values():
                self._stamped(applied)
        if not exists or document != before:
            self._write({"type": "DELETED" if not exists else "MODIFIED" if before else "ADDED", "object": document})

    def _stamped(self, applied: Applied) -> None:
        kind, _, name = applied.source.partition("/")
        with contextlib.suppress(ValueError):
            self._image(
                ImageEvent.model_validate({"kind": kind, "name": name, "image": applied.image, "time": applied.time})
            )

    def _image(self, event: ImageEvent) -> None:
        if self._tags.observe(event, datetime.now(UTC)) is Outcome.MOVED and (known := self._tags.latest(event.key)):
            self._write(known.dated().model_dump(mode="json", exclude_none=True))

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
