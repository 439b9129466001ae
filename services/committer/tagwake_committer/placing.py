"""Which repository, branch and sources a workload comes from, and whether its namespace may write there."""

import posixpath
import re
from collections.abc import Callable, Iterable

from tagwake.annotations.follow import parse_follow
from tagwake.errors import BadInput, quoted
from tagwake.model.base import Value
from tagwake.model.entry import Entry
from tagwake.model.git import GitHint, WriteTo, check_branch
from tagwake.model.names import FOLLOW
from tagwake.model.rollout import RolloutRules
from tagwake.model.workload import Container
from tagwake_committer.appliers import Applier, Origin
from tagwake_committer.config import Repositories, Repository, same_repository, shown_url
from tagwake_committer.places import HelmOptions, ObjectId, Source, Want, is_within

_SAY_WHERE = "; or say where it is, as in git: {repository: NAME, branch: main, path: apps/shop}"
_NO_BRANCH = re.compile(r"refs/.*|[0-9a-f]{40,64}")
_MANIFEST = (".yaml", ".yml", ".json")

DefaultBranch = Callable[[Repository], str]
FindApplier = Callable[[str | None, ObjectId], Applier]


class Place(Value):
    """Where a workload is in Git. Of several sources, the last that renders it counts."""

    repository: str
    branch: str
    sources: tuple[Source, ...]
    allowed: tuple[str, ...]
    applier: Applier | None = None


def object_id(entry: Entry) -> ObjectId:
    workload = entry.workload
    return ObjectId(workload.kind.api_version.rpartition("/")[0], workload.kind.name, workload.namespace, workload.name)


def git_rules(entry: Entry) -> RolloutRules:
    rules = entry.rules_or_default
    return rules.last_known or rules


def place_of(entry: Entry, repositories: Repositories, find: FindApplier, default_branch: DefaultBranch) -> Place:
    """Return a workload's place, or raise BadInput. Whatever `find` and `default_branch` raise passes through."""
    rules, namespace = git_rules(entry), entry.workload.namespace
    hint, applier = rules.git, None
    try:
        applier = find(entry.observed.applier, object_id(entry))
        located = list(_located(applier.origins, repositories, default_branch))
    except BadInput as error:
        if not hint.repository:
            raise BadInput(f"{error}{_SAY_WHERE}") from None
        located = []
    if hint.repository:
        repository, branch, source = _hinted(entry, hint, repositories, default_branch)
        same = [each for each in located if (*each[:2], each[2].path) == (repository, branch, source.path)]
        located, applier = (same, applier) if same else ([(repository, branch, source)], None)
    if not located:
        assert applier
        raise BadInput(applier.problem or _unknown_repository(applier))
    paths = {(r.name, b): r.allowed(namespace, b, default_branch(r)) for r, b, _ in located}
    if len(writable := [key for key, allowed in paths.items() if allowed]) != 1:
        if writable:
            raise BadInput(f"its sources are on several branches{_SAY_WHERE}")
        name, branch = next(iter(paths))
        raise BadInput(f"--git-config lets the namespace {namespace} change no path of {name} on {quoted(branch)}")
    (name, branch), allowed = writable[0], paths[writable[0]]
    if applier is None and not any(
        is_within(path, each) for path in (hint.path, hint.file) if path for each in allowed
    ):
        raise BadInput(f"{quoted(hint.path)} is outside {', '.join(allowed)}, which --git-config allows its namespace")
    if rules.write is WriteTo.PULL_REQUEST and not repositories[name].forge:
        raise BadInput(f"for pull requests, --git-config must name the forge of {name}")
    return Place(name, branch, tuple(s for r, b, s in located if (r.name, b) == (name, branch)), allowed, applier)


def sources_on(repository: Repository, branch: str, default: str, appliers: Iterable[Applier]) -> set[Source]:
    """Return the sources that any applier takes from a branch."""
    origins = (each for applier in appliers for each in applier.origins)
    return {e.source for e in origins if (e.revision or default) == branch and same_repository(e.url, repository.url)}


def want_of(entry: Entry, place: Place, container: Container, image: str) -> Want:
    hint, rules = git_rules(entry).git, parse_follow(entry.guard_values.annotations.get(FOLLOW, "")).rules
    needs_tag = any(each.name is None and not each.policy for each in rules)
    pod_spec = entry.workload.kind.pod_spec
    return Want(object_id(entry), pod_spec, container, image, place.allowed, needs_tag, hint.file, hint.key)


def _located(
    origins: Iterable[Origin], repositories: Repositories, default_branch: DefaultBranch
) -> Iterable[tuple[Repository, str, Source]]:
    for origin in origins:
        for repository in (each for each in repositories.values() if same_repository(each.url, origin.url)):
            if _NO_BRANCH.fullmatch(origin.revision):
                raise BadInput(f"it is applied from {quoted(origin.revision)}, which is no branch")
            yield repository, check_branch(origin.revision or default_branch(repository)), origin.source


def _hinted(
    entry: Entry, hint: GitHint, repositories: Repositories, default_branch: DefaultBranch
) -> tuple[Repository, str, Source]:
    """Return the place that the rules name. A chart's release is by default called after the Application."""
    if (repository := repositories.get(hint.repository)) is None:
        raise BadInput(f"--git-config has no repository {quoted(hint.repository)}")
    release = hint.release or re.split(r"[/_]", entry.observed.applier or posixpath.basename(hint.path))[-1]
    helm = HelmOptions(release, value_files=(hint.file,) if hint.file.endswith(_MANIFEST) else ())
    source = Source(hint.path, entry.workload.namespace, recurses=True, helm=helm)
    return repository, hint.branch or default_branch(repository), source


def _unknown_repository(applier: Applier) -> str:
    urls = sorted({shown_url(each.url) for each in applier.origins})
    return f"{applier.name} reads {', '.join(map(quoted, urls)) or 'nothing'}, which --git-config does not name"
