"""Finds workloads in the cluster, as kubectl's arguments name them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tagwake.errors import BadInput, quoted
from tagwake.indexing.entries import entry_as_stamped
from tagwake.indexing.namespaces import in_namespace
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.discovery import discover
from tagwake.kube.lists import Scope, pages
from tagwake.model.base import replace
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Asked, Entry, WorkloadId
from tagwake.model.group import GROUP
from tagwake.model.kinds import Kind, Resource, parse_resource
from tagwake.model.names import FOLLOW, ROLLOUT, TRIGGERS
from tagwake.model.rollout import NO_NAMESPACE_RULES
from tagwake.model.workload import Workload, workload_model
from tagwake.rules.groups.membership import last_group
from tagwake.status.reading import OnWarning
from tagwake.status.reading.namespaces import rules_by_namespace

ModelFor = Callable[[str], type[Workload]]  # by where a kind keeps its pod spec


class Found(NamedTuple):
    """A workload's entry, and the object that it was read from."""

    entry: Entry
    live: Workload

    @property
    def id(self) -> WorkloadId:
        """The object's identity, with its uid even if it follows nothing."""
        return replace(self.entry.workload, uid=self.live.metadata.uid)


class WorkloadReader:
    """Reads workloads of these kinds as entries that have their Namespace's rules."""

    def __init__(
        self,
        cluster: Cluster,
        resources: Sequence[Resource],
        config: IndexerConfig,
        on_warning: OnWarning,
        model: ModelFor = workload_model,
    ) -> None:
        self._cluster, self._resources, self._config = cluster, resources, config
        self._on_warning, self._model = on_warning, model
        self._kinds: dict[Resource, Kind] = {}

    async def named(self, words: Sequence[str], namespace: str) -> Found:
        """Read the workload that kubectl's arguments name, or raise BadInput."""
        found = await self.find_bare(words, namespace, must_exist=True)
        assert found
        return (await with_namespace_rules(self._cluster, [found], self._on_warning))[0]

    async def named_or_members(self, words: Sequence[str], namespace: str) -> list[Found]:
        """Do as `named`, or read the members of `group/NAME`."""
        if group := group_named(words):
            return [whole for _, whole in await self.members(group, namespace)]
        return [await self.named(words, namespace)]

    async def members(self, name: str, namespace: str, *, must_exist: bool = True) -> list[tuple[Found, Found]]:
        """Read a group's members, each without and with its Namespace's rules."""
        bare, _ = await self.list_bare(namespace)
        group, whole = (
            WorkloadId(GROUP, namespace, name),
            await with_namespace_rules(self._cluster, bare, self._on_warning),
        )
        found = [each for each in zip(bare, whole, strict=True) if last_group(each[1].entry) == group]
        if not found and must_exist:
            others = sorted({each.entry.rules_or_default.group for each in whole} - {""})
            hint = f"its groups are {', '.join(others[:10])}" if others else f"no {ROLLOUT} there names one"
            raise BadInput(f"there is no group {quoted(name)} in the namespace {namespace}; {hint}")
        return found

    async def listed(self, namespace: str, labels: str = "") -> tuple[list[Found], bool]:
        """Return the workloads that ask to follow a tag, and whether every kind could be listed."""
        found, is_complete = await self.list_bare(namespace, labels)
        return await with_namespace_rules(self._cluster, found, self._on_warning), is_complete

    async def find_bare(self, words: Sequence[str], namespace: str, *, must_exist: bool) -> Found | None:
        """Do as `named`, without the Namespace's rules."""
        alias, name = kind_and_name(words)
        workload = WorkloadId(await self._kind(named_resource(alias, self._resources)), namespace, name)
        if (found := await read_workload_by_id(self._cluster, workload, self._config, self._model)) or not must_exist:
            return found
        raise BadInput(f"there is no {alias}/{name} in the namespace {namespace}")

    async def list_bare(self, namespace: str, labels: str = "") -> tuple[list[Found], bool]:
        """Do as `listed`, without the Namespaces' rules."""
        found, failures = [], []
        for resource in self._resources:
            try:
                kind = await self._kind(resource)
                query = Scope(resource, labels=labels).selector
                async for page, _ in pages(self._cluster, kind.path(namespace), self._model(kind.pod_spec), query):
                    for live in page:
                        if entry := entry_as_stamped(kind, live, self._config):
                            found.append(Found(entry, live))
            except ApiError as error:
                failures.append(error)
        check_kinds(failures, len(self._resources), self._on_warning, labels)
        found.sort(key=lambda each: (each.entry.workload.namespace, each.entry.key))
        return found, not failures

    async def _kind(self, resource: Resource) -> Kind:
        if resource not in self._kinds:
            self._kinds[resource] = await discover(self._cluster, resource)
        return self._kinds[resource]


async def with_namespace_rules(cluster: Cluster, found: Sequence[Found], on_warning: OnWarning) -> list[Found]:
    names = (entry.workload.namespace for entry, _ in found if entry.triggers)
    rules = await rules_by_namespace(cluster, names, on_warning)
    return [
        Found(in_namespace(entry, rules.get(entry.workload.namespace, NO_NAMESPACE_RULES)), live)
        for entry, live in found
    ]


def names_in(words: Sequence[str]) -> list[tuple[str, ...]]:
    """Split kubectl's arguments into one name for each workload: `deploy/a sts/b`, or `deploy a b`."""
    if len(words) < 2 or "/" not in words[0]:
        return [(words[0], name) for name in dict.fromkeys(words[1:])] or [tuple(words)]
    return [(word,) for word in dict.fromkeys(words)]


def kind_and_name(words: Sequence[str]) -> tuple[str, str]:
    """Split `deploy/web` or `deploy web` into its two parts."""
    alias, _, name = "/".join(words).partition("/")
    if not (alias and name) or "/" in name:
        raise BadInput(f"{quoted(' '.join(words))} is not one KIND/NAME, such as deploy/web")
    return alias, name


def group_named(words: Sequence[str]) -> str | None:
    """Return the name in `group/core` or `group core`, and None for anything else."""
    alias, _, name = "/".join(words).partition("/")
    return name.lower() if alias.lower() in ("group", "groups") and name and "/" not in name else None


def named_resource(alias: str, resources: Sequence[Resource]) -> Resource:
    wanted = parse_resource(alias)
    return next((each for each in resources if each.name == wanted.name), wanted)


async def read_workload_by_id(
    cluster: Cluster, workload: WorkloadId, config: IndexerConfig, model: ModelFor = workload_model
) -> Found | None:
    """Read one workload, without its Namespace's rules. If it follows nothing, its entry says so and has no uid."""
    if (body := await cluster.find(workload.path)) is None:
        return None
    live = model(workload.kind.pod_spec).model_validate_json(body)
    nothing = Asked(problems=(f"it follows no tag: it has no rule in {FOLLOW} or {TRIGGERS}",))
    entry = entry_as_stamped(workload.kind, live, config) or Entry(replace(workload, uid=""), nothing)
    return Found(in_namespace(entry, NO_NAMESPACE_RULES), live)


def check_kinds(failures: Sequence[ApiError], kinds: int, on_warning: OnWarning, labels: str = "") -> None:
    """Warn of each kind that could not be listed. Raise if none could be, or if the label selector was refused."""
    if labels and (refusal := next((each for each in failures if each.status == 400), None)):
        raise BadInput(f"-l: {quoted(labels)} is not a label selector, such as team=shop,tier!=db: {refusal}")
    if len(failures) == kinds:
        raise failures[0]
    for failure in failures:
        on_warning(f"a kind is left out: {failure}")
