"""What the committer would report of some workloads, for `tagwake plan`. It writes nothing."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence

from tagwake.errors import TagwakeError
from tagwake.kube.client import Cluster
from tagwake.model.entry import Entry
from tagwake.model.git import GitReport
from tagwake.rules.deciding.step import Action
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.runtime.service import until_first
from tagwake_committer.appliers.store import NotListedYet
from tagwake_committer.config import Repositories
from tagwake_committer.places import Source
from tagwake_committer.placing import Place
from tagwake_committer.subjects import Subject
from tagwake_committer.survey import Survey
from tagwake_committer.workspace import Workspace

Step = Callable[[Entry], Action]
Put = Callable[[str, GitReport], None]
Placed = list[tuple[Entry, Place]]


async def preview(cluster: Cluster, repositories: Repositories, entries: Sequence[Entry], step: Step, put: Put) -> None:
    """Give `put` each workload's report. `step` must see them, since a first pin depends on what the pods run."""
    async with Workspace.open(cluster, repositories, SYSTEM_CLOCK) as workspace:
        by_branch: dict[tuple[str, str], Placed] = defaultdict(list)

        async def place_all() -> None:
            for entry in entries:
                try:
                    place = await _place(workspace, entry)
                    by_branch[place.repository, place.branch].append((entry, place))
                except TagwakeError as error:
                    put(entry.key, GitReport(problem=str(error)))

        await until_first(workspace.run(), place_all())
        for key, placed in by_branch.items():
            branch = workspace.branch(*key)
            try:
                await branch.fetch()
                await _report(Survey(branch, cluster), placed, workspace.sources_on(branch), step, put)
            except TagwakeError as error:
                for entry, _ in placed:
                    put(entry.key, GitReport(*key, problem=str(error)))


async def _place(workspace: Workspace, entry: Entry) -> Place:
    while True:
        changed = asyncio.Event()
        workspace.changed = changed.set
        try:
            return workspace.place(entry)
        except NotListedYet:
            await changed.wait()


async def _report(survey: Survey, placed: Placed, others: set[Source], step: Step, put: Put) -> None:
    def decided() -> list[Subject]:
        return [Subject(entry, place, step(entry), None, is_frozen=False) for entry, place in placed]

    subjects = decided()
    await survey.look(subjects)
    await survey.ask_pods(subjects)
    for each in subjects:
        put(each.entry.key, survey.report(each))
    await survey.preview(decided(), others)
    for each in subjects:
        put(each.entry.key, survey.report(each))
