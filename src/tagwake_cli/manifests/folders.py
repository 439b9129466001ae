"""What a folder's layout says of its files: which are a Helm chart's templates, and which are kustomize's patches."""

import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tagwake.model.base import Value
from tagwake.model.workload import Json

_SUFFIXES = (".yaml", ".yml", ".json")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_PATCH_FIELDS = ("patches", "patchesStrategicMerge", "patchesJson6902")
_INERT_FIELDS = ("apiVersion", "kind", "metadata", "resources", "bases", "buildMetadata", "sortOptions")


@dataclass
class Tree:
    """The files to read, and the charts whose templates were left out."""

    files: list[Path] = field(default_factory=list)
    charts: list[Path] = field(default_factory=list)


def walk(folder: Path, on_error: Callable[[OSError], None]) -> Tree:
    tree = Tree()
    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if "Chart.yaml" in names:
            tree.charts.append(Path(parent))
            folders[:] = [name for name in folders if name not in ("templates", "charts", "ci", "tests")]
            names = [name for name in names if name != "Chart.yaml" and not name.startswith("values")]
        wanted = (name for name in names if name.lower().endswith(_SUFFIXES) or name in _KUSTOMIZATIONS)
        tree.files += filter(Path.is_file, (Path(parent, name) for name in wanted if not name.startswith(".")))
    tree.files.sort()
    return tree


class Kustomization(Value):
    """A kustomization file. tagwake does not build it, and only learns from it which files are not what they seem."""

    file: Path
    document: Json

    @property
    def advice(self) -> str:
        return (
            f"build it first, and give the output of `kubectl kustomize {shlex.quote(str(self.file.parent))}` instead"
        )

    def patches(self) -> list[Path]:
        named = (each.get("path") if isinstance(each, dict) else each for each in self._listed(*_PATCH_FIELDS))
        return [self._path(name) for name in named if isinstance(name, str)]

    def changes(self, files: set[Path]) -> list[str]:
        """Return the fields that make its output differ from these files, and from the folders that they are in."""
        fields = [name for name, value in self.document.items() if value and name not in _INERT_FIELDS]
        elsewhere = any(self._path(str(each)) not in files for each in self._listed("resources", "bases"))
        return fields + (["resources from elsewhere"] if elsewhere else [])

    def _listed(self, *fields: str) -> list[object]:
        return [each for name in fields if isinstance(listed := self.document.get(name), list) for each in listed]

    def _path(self, name: str) -> Path:
        return normal(self.file.parent / name)


def is_kustomization(file: Path, document: Json) -> bool:
    """Whether it is kustomize's own file. Flux has a kind of the same name, which is an ordinary object."""
    if version := document.get("apiVersion"):
        return str(version).startswith("kustomize.config.k8s.io/")
    return file.name in _KUSTOMIZATIONS


def normal(path: Path) -> Path:
    """Return the absolute path without `..`. The disk is not asked, as the name may be an inline patch or a URL."""
    return Path(os.path.normpath(path.absolute()))
