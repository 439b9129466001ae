"""One commit's files, of which only some have been fetched."""

import posixpath
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from tagwake.errors import BadInput, quoted
from tagwake_committer.places import ChartRef, Files

MAX_FILES = 20_000  # that one source reads


class Missing(Exception):
    """Raised for files and charts that are needed and not fetched yet. The caller fetches them, and asks again."""

    def __init__(self, paths: Collection[str] = (), charts: Collection[ChartRef] = ()) -> None:
        super().__init__()
        self.paths, self.charts = paths, charts


@dataclass
class Tree:
    """A link's text is its target. Nothing here can name a file outside the commit."""

    paths: list[str]  # sorted
    texts: dict[str, str]
    links: Collection[str] = ()
    charts: Mapping[ChartRef, Files | str] = field(default_factory=dict)  # each one's files, or why there are none

    @classmethod
    def of(cls, files: Files) -> "Tree":
        return cls(sorted(files), dict(files))

    def has_file(self, path: str) -> bool:
        position = bisect_left(self.paths, path)
        return self.paths[position : position + 1] == [path]

    def under(self, folder: str) -> list[str]:
        if folder == ".":
            return self.paths
        return self.paths[bisect_left(self.paths, f"{folder}/") : bisect_left(self.paths, f"{folder}0")]

    def need(self, paths: Collection[str]) -> None:
        if len(paths) > MAX_FILES:
            raise BadInput(f"it reads more than {MAX_FILES:,} files")
        if missing := [each for each in paths if each not in self.texts]:
            raise Missing(missing)

    def targets(self, paths: Iterable[str]) -> dict[str, str]:
        """Return the file that each link among these paths leads to. Raise BadInput for one that leads to none."""
        self.need(links := [each for each in paths if each in self.links])
        found = {each: joined(posixpath.dirname(each), self.texts[each]) for each in links}
        for link, target in found.items():
            if not self.has_file(target) or target in self.links:
                raise BadInput(f"{quoted(link)} is a link, and not to a file of the repository")
        return found

    def read(self, paths: Collection[str]) -> dict[str, str]:
        targets = self.targets(paths)
        self.need([targets.get(each, each) for each in paths])
        return {each: self.texts[targets.get(each, each)] for each in paths}

    def chart(self, chart: ChartRef) -> Files:
        if (found := self.charts.get(chart)) is None:
            raise Missing(charts=[chart])
        if isinstance(found, str):
            raise BadInput(found)
        return found


def joined(folder: str, path: str) -> str:
    """Return a path from the repository's root, or raise BadInput if it leads outside."""
    whole = posixpath.normpath(posixpath.join(folder, path))
    if "://" in path or whole.startswith("/") or whole.partition("/")[0] == "..":
        shown = "an address" if "://" in path else quoted(path)  # an address may hold a login
        raise BadInput(f"{shown} in {quoted(folder or '.')} is outside the repository, and tagwake reads nothing there")
    return whole
