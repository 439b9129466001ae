"""Reads each digest's revision label once, for workloads with rollout rules. Only a group may wait for that."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping

import structlog

from tagwake.errors import TagwakeError
from tagwake.model.entry import Entry
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import try_reference
from tagwake.model.workload import PullAccess
from tagwake.registry.client import Registries
from tagwake.registry.picks import of_build
from tagwake.rules.groups import RevisionLabel
from tagwake.runtime.backoff import doubling
from tagwake.runtime.clock import Clock
from tagwake.runtime.service import together
from tagwake.status.workload import WorkloadStatus

_Image = tuple[str, str]  # a repository and a digest

_AT_ONCE = 4
_KEPT = 50_000  # beyond that, the Followers still have theirs
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 10, 900

log = structlog.get_logger()


class VersionReader:
    """The versions that are known, and the queue of digests to read. `listeners` hear of the workloads that asked."""

    def __init__(self, registries: Registries, clock: Clock) -> None:
        self._registries, self._clock = registries, clock
        self.listeners: list[Callable[[Iterable[str]], None]] = []
        self._known: OrderedDict[_Image, str] = OrderedDict()
        self._wanted: dict[_Image, dict[str, PullAccess]] = {}  # by the keys of those that wait
        self._failures: dict[_Image, tuple[int, str]] = {}  # how many, and the last cause
        self._queue: asyncio.Queue[_Image] = asyncio.Queue()

    def versions(self, entry: Entry, status: WorkloadStatus, stored: Mapping[str, str]) -> tuple[dict[str, str], bool]:
        """Return a status's versions, and whether some are on their way. `stored` has those of its Follower."""
        judged = {each.fingerprint for each in status.verdicts}
        versions = {image: version for image, version in stored.items() if fingerprint_of(image) in judged}
        is_awaited = False
        for text, image in _labelled_images(entry, status):
            if text in stored and image not in self._known:
                self._remember(image, stored[text])
            if (label := self.revision(entry, *image)).text is not None:
                versions[text] = label.text
            is_awaited |= label == RevisionLabel()
        return versions | dict(status.versions), is_awaited

    def revision(self, entry: Entry, repository: str, digest: str) -> RevisionLabel:
        """Return what is known of an image's label, and have it read with this workload's logins if it is not."""
        if (image := (repository, digest)) in self._known:
            return RevisionLabel(self._known[image])
        if image not in self._wanted:
            self._queue.put_nowait(image)
        self._wanted.setdefault(image, {})[entry.key] = entry.observed.access
        return RevisionLabel(failure=self._failures[image][1] if image in self._failures else None)

    async def run(self) -> None:
        await together(*(self._work() for _ in range(_AT_ONCE)))

    async def _work(self) -> None:
        while True:
            image = await self._queue.get()
            access = set(self._wanted[image].values())
            try:
                revision = await of_build(self._registries, *image, access, lambda document: document.revision)
            except TagwakeError as error:
                self._failed(image, error)
            else:
                self._failures.pop(image, None)
                self._remember(image, revision or "")
                self._on_read(self._wanted.pop(image))

    def _failed(self, image: _Image, error: TagwakeError) -> None:
        """After a pause, wake those that wanted it. They ask again if they still do."""
        failures, _ = self._failures.get(image, (0, ""))
        self._failures[image] = failures + 1, str(error)
        if not failures:
            log.info("cannot read an image's version", image="@".join(image), cause=str(error))
            self._on_read(self._wanted[image])
        pause = doubling(failures, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        self._clock.call_later(pause, lambda: self._on_read(self._wanted.pop(image)))

    def _on_read(self, keys: Iterable[str]) -> None:
        for listener in self.listeners:
            listener(keys)

    def _remember(self, image: _Image, version: str) -> None:
        self._known[image] = version
        if len(self._known) > _KEPT:
            self._known.popitem(last=False)


def _labelled_images(entry: Entry, status: WorkloadStatus) -> Iterator[tuple[str, _Image]]:
    """Yield the images whose label gives their version: pinned ones, of a repository that the workload may read."""
    for trigger in status.triggers if entry.asked.rules else ():
        source = trigger.source
        if source and not source.policy and entry.polls(source) and source.key not in entry.observed.withheld:
            for text in trigger.images:
                if (named := try_reference(text)) and named.digest and named.repository == source.key.repository:
                    yield text, (named.repository, named.digest)
