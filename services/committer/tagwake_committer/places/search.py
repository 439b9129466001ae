"""Finds the edit of one source that gives some containers their images: try, render and compare."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value
from tagwake_committer.places import Files, Goal, Objects, Want
from tagwake_committer.places.comparing import Judgement, Noise, image_in, judge, noise_between
from tagwake_committer.places.inputs import Inputs, Tool
from tagwake_committer.places.manifests import in_containers
from tagwake_committer.places.overlays import overlay_edits
from tagwake_committer.places.rendering import forced_namespace
from tagwake_committer.places.values import values_edits

# Renders an edited source. Equal calls may share a result, so a second render of the same files has another number.
Render = Callable[[Inputs, Files, int], Objects]
Edits = Iterator[Iterable[dict[str, str]]]
_MOST_TRIES = 24  # for one goal


class Found(Value):
    """The files to change for the wants that can be met, and why each of the others cannot."""

    changes: Files
    refused: Mapping[Want, str]


def noise_of(inputs: Inputs, render: Render) -> Noise:
    """Only a chart can render differently each time."""
    if not inputs.chart:
        return Noise()
    return noise_between(render(inputs, inputs.files, 0), render(inputs, inputs.files, 1))


def find_edit(
    inputs: Inputs, wants: Sequence[Want], render: Render, earlier: Files, banned: Mapping[str, str]
) -> Found:
    """Search from the `earlier` changes of the same commit. `banned` says why each of some files must stay."""
    search = _Search(inputs, wants, render, earlier, banned)
    if len(search.goals()) > 1 or inputs.tool is Tool.NONE:
        search.try_all_at_once()
    while goals := search.goals():
        search.pursue(goals[0])
    return Found(search.changes, search.refused)


class _Search:
    def __init__(
        self, inputs: Inputs, wants: Sequence[Want], render: Render, earlier: Files, banned: Mapping[str, str]
    ) -> None:
        self._inputs, self._wants, self._render, self._banned = inputs, wants, render, banned
        self._files = inputs.edited(earlier)
        self._objects, self._noise = render(inputs, self._files, 0), noise_of(inputs, render)
        self.changes: dict[str, str] = {}
        self.refused: dict[Want, str] = {}

    def goals(self) -> list[Goal]:
        """Group the wants that are left by their old and new images."""
        alike = defaultdict(list)
        for each in self._wants:
            old = image_in(self._objects, each.object, each.pod_spec, each.container)[1]
            if each not in self.refused and not each.is_met_by(old):
                alike[old, each.image, each.allowed, each.file, each.key].append(each)
        return [Goal(key[0], tuple(wants)) for key, wants in alike.items()]

    def try_all_at_once(self) -> None:
        """Take each goal's likeliest edit, which usually settles them all in one render."""
        goals = self.goals()
        if self._is_plain:
            changes = self._in_manifests([want for each in goals for want in each.wants])
        else:
            changes = {}
            for goal in goals:
                edits = (each for alike in self._edits(goal, {**self._files, **changes}) for each in alike)
                changes |= next(filter(None, edits), {})
        judgement = self._judged(changes) if changes else Judgement()
        if judgement.met and not judgement.side_effects:
            self._keep(changes)

    def pursue(self, goal: Goal) -> None:
        """Keep the first edit that meets some of a goal's wants, or refuse them."""
        faults = []
        for alike in islice(self._edits(goal, self._files), _MOST_TRIES):
            passed: list[tuple[int, int, Files]] = []
            for changes in islice(filter(None, alike), _MOST_TRIES):
                judgement = self._judged(changes)
                if judgement.fault:
                    faults.append(f"an edit of {quoted(min(changes))} {judgement.fault}")
                elif judgement.met.intersection(goal.wants):
                    passed.append((judgement.side_effects, len(passed), changes))
                    if not judgement.side_effects:
                        break
            if passed:
                return self._keep(min(passed)[2])
        if self._is_plain and len(goal.wants) > 1:  # one of them must not stop the others
            half = len(goal.wants) // 2
            self.pursue(Goal(goal.old, goal.wants[:half]))
            return self.pursue(Goal(goal.old, goal.wants[half:]))
        self.refused |= dict.fromkeys(goal.wants, faults[0] if faults else self._why_none(goal))
        return None

    @property
    def _is_plain(self) -> bool:
        return self._inputs.tool is Tool.NONE and not self._inputs.chart

    def _edits(self, goal: Goal, files: Files) -> Edits:
        if self._inputs.chart:
            return values_edits(self._inputs, files, goal, self._objects)
        if self._is_plain:
            return iter([[self._in_manifests(goal.wants)]])
        return iter([overlay_edits(self._inputs, files, goal, self._objects)])

    def _in_manifests(self, wants: Sequence[Want]) -> dict[str, str]:
        forced, usual = forced_namespace(self._inputs), self._inputs.source.namespace
        return in_containers(
            self._files,
            self._inputs.manifests,
            wants,
            lambda id: id._replace(namespace=forced or id.namespace or usual),
        )

    def _judged(self, changes: Files) -> Judgement:
        for path in changes:
            if path in self._inputs.links or not path.isprintable():
                return Judgement(fault="is not made, as that is a link or has an odd name")
            if path in self._banned:
                return Judgement(fault=self._banned[path])
        try:
            after = self._render(self._inputs, {**self._files, **changes}, 0)
        except BadInput as error:
            return Judgement(fault=f"would break the render: {error}")
        installers = filter(None, [self._inputs.source.helm.helm_release])
        return judge(self._objects, after, self._wants, self._noise, list(installers))

    def _keep(self, changes: Files) -> None:
        self.changes |= changes
        self._files = {**self._files, **changes}
        self._objects = self._render(self._inputs, self._files, 0)

    def _why_none(self, goal: Goal) -> str:
        source, want = self._inputs.source, goal.wants[0]
        if not any(map(goal.may_write, self._files)):
            where = (
                f"{quoted(want.file)} is not one of its files that" if want.file else "none of its files is one that"
            )
            return f"{where} its namespace may change; --git-config allows {', '.join(want.allowed)}"
        if source.helm.parameters or source.helm.values or "images" in source.overlay:
            return "no edit changes its image, which its Application or Kustomization may set over what the files say"
        if self._inputs.chart:
            return "no value that tagwake tried changes its image; name one, as in git: {key: image.tag}"
        return f"no edit in {quoted(source.path)} that its namespace may make changes its image"
