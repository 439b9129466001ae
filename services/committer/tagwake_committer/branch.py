"""One branch as it is at its last fetch: what it gives each workload, and which commit would change that."""

import asyncio
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from tagwake.errors import BadInput, TagwakeError, quoted
from tagwake.model.base import Value, field
from tagwake.model.entry import Entry
from tagwake.model.git import LineChange
from tagwake.runtime.clock import Clock
from tagwake_committer.charts import fetch_chart
from tagwake_committer.git.clone import File
from tagwake_committer.git.remote import Remote
from tagwake_committer.places import ChartRef, Files, Objects, Source, is_within
from tagwake_committer.places.commit import Plan, Request, plan_commit
from tagwake_committer.places.comparing import image_in
from tagwake_committer.places.inputs import Inputs, inputs_of
from tagwake_committer.places.lines import changes_by_request
from tagwake_committer.places.tree import Missing, Tree
from tagwake_committer.placing import Place, object_id
from tagwake_committer.renderer import Capabilities, Renderer

T = TypeVar("T")
TRAILER = "Tagwake-Release"
_IDS = re.compile(rf"^[* ]*{TRAILER}: ([0-9a-f]{{16}})", re.MULTILINE)
_RENDERS_AT_ONCE = 3
_CHART_SECONDS, _NO_CHART_SECONDS = 3600, 30  # a range of versions may gain a new one


class Sighting(Value):
    """A workload in the branch: its source and its images by the container's label, or else why it is not found."""

    source: Source | None = None
    images: Mapping[str, str] = field(default_factory=dict)
    problem: str | None = None


class Branch:
    """Its work runs on threads of its own, so that a slow render delays no other branch."""

    def __init__(
        self,
        remote: Remote,
        name: str,
        remotes: Mapping[str, Remote],
        scratch: Path,
        cluster: Capabilities,
        clock: Clock,
    ) -> None:
        self.remote, self.name, self._remotes, self._scratch, self._clock = remote, name, remotes, scratch, clock
        self.clone, self._render = remote.clone(), Renderer(scratch, cluster)
        self._threads = ThreadPoolExecutor(_RENDERS_AT_ONCE + 1)
        self.head = ""
        self.commits: list[str] = []  # the last ones, the newest first
        self.landed: set[str] = set()  # the ids of the proposals that they name
        self._files: dict[str, File] = {}
        self._tree = Tree([], {})
        self._charts: dict[ChartRef, Files | str] = {}
        self._charts_expire: dict[ChartRef, float] = {}
        self._inputs: dict[Source, Inputs] = {}
        self._objects: dict[Source, Objects | str] = {}

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def fetch(self) -> bool:
        """Bring it up to date, and return whether it has moved."""
        for chart in [each for each, time in self._charts_expire.items() if time < self._clock.monotonic()]:
            del self._charts[chart], self._charts_expire[chart]
            self._inputs, self._objects = {}, {}
        return await self.move_to(await self.clone.fetch(f"refs/heads/{self.name}"))

    async def move_to(self, commit: str) -> bool:
        if commit == self.head:
            return False
        files, messages = await self.clone.files(commit), await self.clone.messages(commit)
        texts = {path: text for path, text in self._tree.texts.items() if files.get(path) == self._files[path]}
        links = {path for path, each in files.items() if each.is_link}
        self.head, self._files, self._tree = commit, files, Tree(sorted(files), texts, links, self._charts)
        self.commits, self.landed = list(messages), set(_IDS.findall("\n".join(messages.values())))
        self._inputs, self._objects = {}, {}
        self._render.age()
        return True

    async def look(self, placed: Iterable[tuple[Entry, Place]]) -> dict[str, Sighting]:
        """Find each workload in its sources."""
        placed = list(placed)
        if sources := list({source for _, place in placed for source in place.sources} - self._objects.keys()):
            await self._with_files(lambda: self._read(sources))
        return {entry.key: self._sighting(entry, place) for entry, place in placed}

    async def plan(self, requests: Sequence[Request], others: Collection[Source]) -> Plan:
        return await self._with_files(
            lambda: plan_commit(self._tree, requests, others, self._render, self._threads.map)
        )

    async def lines(self, requests: Sequence[Request], plan: Plan) -> dict[str, tuple[LineChange, ...]]:
        taken = [each for each in requests if each.name not in plan.refused]
        return await self._with_files(lambda: changes_by_request(taken, self._inputs, plan.changes))

    async def commit(self, changes: Files, message: str) -> str:
        return await self.clone.commit(self.head, self._files, changes, message)

    def _read(self, sources: Sequence[Source]) -> None:
        paths, charts = set[str](), set[ChartRef]()
        for source in sources:
            try:
                if source not in self._inputs:
                    self._inputs[source] = inputs_of(self._tree, source)
            except Missing as missing:
                paths.update(missing.paths)
                charts.update(missing.charts)
            except BadInput as error:
                self._objects[source] = str(error)
        if paths or charts:
            raise Missing(paths, charts)
        readable = [each for each in sources if each in self._inputs]
        self._objects.update(zip(readable, self._threads.map(self._rendered, readable), strict=True))

    def _rendered(self, source: Source) -> Objects | str:
        try:
            return self._render(self._inputs[source], self._inputs[source].files, 0)
        except BadInput as error:
            return str(error)

    def _sighting(self, entry: Entry, place: Place) -> Sighting:
        id, problems = object_id(entry), []
        for source in reversed(place.sources):
            where = f"{quoted(source.path)} in {place.repository}"
            if isinstance(objects := self._objects[source], str):
                return Sighting(problem=f"{where} cannot be rendered: {objects}")
            try:
                images = {
                    c.label: image_in(objects, id, entry.workload.kind.pod_spec, c)[1] for c in entry.observed.images
                }
            except BadInput as error:
                guessed = place.applier is None and self._inputs[source].chart
                advice = f"; if its release is not {source.helm.release}, say so with git: {{release: NAME}}"
                problems.append(f"{where} is rendered, and {error}{advice if guessed else ''}")
                continue
            if any("${" in each for each in images.values()):
                return Sighting(problem=f"in {where} its image has a variable, which is filled in from elsewhere")
            if not any(is_within(path, each) for path in self._inputs[source].files for each in place.allowed):
                return Sighting(
                    problem=f"{where} is outside {', '.join(place.allowed)}, which its namespace may change"
                )
            return Sighting(source, images)
        return Sighting(problem=problems[0])

    async def _with_files(self, work: Callable[[], T]) -> T:
        """Do pure work on a thread, again and again until it has all the files and charts that it asks for."""
        while True:
            try:
                return await asyncio.get_running_loop().run_in_executor(self._threads, work)
            except Missing as missing:
                paths, charts = missing.paths, missing.charts
            if paths:
                texts = await self.clone.read({self._files[each].blob for each in paths})
                self._tree.texts.update({each: texts[self._files[each].blob] for each in paths})
            for chart in charts:
                try:
                    self._charts[chart] = await fetch_chart(chart, self.remote.repository, self._remotes, self._scratch)
                except TagwakeError as error:  # the branch's other sources must not wait for it
                    self._charts[chart] = str(error)
                is_final = not isinstance(self._charts[chart], str)
                lasts = _CHART_SECONDS if is_final else _NO_CHART_SECONDS
                self._charts_expire[chart] = self._clock.monotonic() + lasts
