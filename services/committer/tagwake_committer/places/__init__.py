"""Finds the place of an image in a repository: edit, render and compare. All of it is pure, but for `Run`.

inputs.py      which files does a source read?
rendering.py   which objects do they give?
comparing.py   has an edit changed the wanted containers, and no other workload?
search.py      tries the edits that manifests.py, overlays.py and values.py suggest, for one source
commit.py      joins the sources' edits, and checks them against every other source that reads those files
yaml_text.py   changes a YAML text's characters, and leaves all the others
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tagwake.model.base import Value
from tagwake.model.reference import digest_of, try_reference
from tagwake.model.workload import Container

Files = Mapping[str, str]  # by path. Bytes that are no UTF-8 are kept as surrogates
Run = Callable[[Sequence[str], Files], str]  # runs a program among these files, and returns its output or raises


class ObjectId(NamedTuple):
    """One object of a render."""

    group: str
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"[:200]


Objects = Mapping[ObjectId, dict[str, Any]]


class ChartRef(Value):
    """A chart that is not in the branch: in a chart repository or, with `is_in_git`, at a path of another revision."""

    url: str
    name: str
    version: str = ""
    is_in_git: bool = False


class HelmOptions(Value):
    """What an applier gives Helm beside the chart."""

    release: str = ""
    namespace: str = ""  # by default, the source's
    chart: ChartRef | str = ""  # by default, the source's own path
    value_files: tuple[str, ...] = ()
    may_lack_files: bool = False
    values: str = ""  # YAML, which beats the files
    parameters: tuple[tuple[str, str], ...] = ()  # each flag and its NAME=VALUE, which beat all
    helm_release: ObjectId | None = None  # Flux's, which the path holds. Its values are those of the chart


class Source(Value):
    """A folder, and how its applier renders it."""

    path: str
    namespace: str  # for objects that name none
    recurses: bool = False
    include: str = ""
    exclude: str = ""
    overlay: str = "{}"  # JSON: fields that the applier adds to the kustomization
    is_flux: bool = False
    helm: HelmOptions = HelmOptions()


class Want(Value):
    """One container is to have this image."""

    object: ObjectId
    pod_spec: str
    container: Container
    image: str
    allowed: tuple[str, ...] = (".",)  # the paths that its namespace may change
    needs_tag: bool = False  # its trigger takes the tag from the image
    file: str = ""
    key: str = ""

    def may_write(self, path: str) -> bool:
        return self.file in ("", path) and any(is_within(path, each) for each in self.allowed)

    def is_met_by(self, image: Any) -> bool:
        found, wanted = try_reference(str(image)), try_reference(self.image)
        if found is None or wanted is None or found.repository != wanted.repository:
            return str(image) == self.image
        has_tag = found.tag == wanted.tag or not wanted.tag or not (found.tag or self.needs_tag)
        return has_tag and digest_of(str(image)) == digest_of(self.image)


class Goal(Value):
    """The containers of a source that have one image, and are to have one other."""

    old: str
    wants: tuple[Want, ...]

    @property
    def new(self) -> str:
        return self.wants[0].image

    def may_write(self, path: str) -> bool:
        return all(each.may_write(path) for each in self.wants)


def is_within(path: str, folder: str) -> bool:
    return folder == "." or path == folder or path.startswith(f"{folder}/")
