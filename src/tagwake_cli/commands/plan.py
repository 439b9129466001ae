"""`tagwake plan`: what would change, and what a move from OpenShift needs."""

from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Annotated

from pydantic import AliasPath, Field

from tagwake.annotations.follow import parse_follow
from tagwake.annotations.openshift import parse_triggers
from tagwake.errors import BadInput
from tagwake.indexing.entries import entry_for
from tagwake.indexing.namespaces import in_namespace, namespace_rules
from tagwake.indexing.streams import STREAMS, stream_events
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.lists import pages
from tagwake.kube.namespaces import NAMESPACES
from tagwake.model.entry import Entry
from tagwake.model.kinds import Kind
from tagwake.model.names import FOLLOW, TRIGGERS
from tagwake.model.rollout import NO_NAMESPACE_RULES
from tagwake.model.workload import Object, read_workload
from tagwake.rules.deciding.step import Update
from tagwake.rules.reasons import Reason
from tagwake.rules.releases.proposals import writes_git
from tagwake.runtime.logs import configure_logs
from tagwake.status.reading.decision_inputs import DecisionInputs
from tagwake.status.reading.namespaces import rules_by_namespace
from tagwake.status.reading.workloads import WorkloadReader
from tagwake.status.wording import short_image
from tagwake.status.workload import Observations, TriggerStatus, build_status
from tagwake_cli.command import command, option
from tagwake_cli.flags import DecisionInputFlags, OutputFlags, ScopeFlags
from tagwake_cli.git_flags import GitFlags
from tagwake_cli.manifests.files import Manifests, read_manifests
from tagwake_cli.manifests.objects import read_stream, unwatched
from tagwake_cli.manifests.warnings import nothing_found, wrappers
from tagwake_cli.render.git import diff_in_lines, git_json
from tagwake_cli.render.rows import Row, held_in_lines, plan_json, rows_of, skipped_in_words, source_in_words
from tagwake_cli.render.terminal import say, say_data, say_section, say_table, say_warning

_CONFIGS = Kind("deploymentconfigs.apps.openshift.io", "apps.openshift.io/v1", "DeploymentConfig")
_COLUMNS = ("NAMESPACE", "WORKLOAD", "CONTAINER", "SOURCE", "RUNNING", "NEWEST", "STATE")
_SECTIONS = {
    "problems": "Problems",
    "unmappedStreams": "Streams that neither exist here nor are mapped with --stream-map",
    "deploymentConfigs": "DeploymentConfigs with native image triggers, which tagwake does not read",
    "openshiftDifferences": "Triggers that OpenShift reads differently",
}


class _Config(Object):
    """An OpenShift DeploymentConfig."""

    triggers: object = Field(default=None, validation_alias=AliasPath("spec", "triggers"))

    def native(self) -> list[str]:
        """Return its key in a list if it has an image trigger of OpenShift's, and otherwise an empty list."""
        listed = self.triggers if isinstance(self.triggers, list) else []
        found = any(isinstance(each, dict) and each.get("type") == "ImageChange" for each in listed)
        return [_CONFIGS.key(self.metadata.namespace, self.metadata.name)] if found else []


class PlanFlags(OutputFlags, GitFlags, DecisionInputFlags, ScopeFlags):
    """The flags of `tagwake plan`."""

    filename: Annotated[
        tuple[str, ...],
        option("-f", multiple=True, metavar="FILE|DIR|-", help="Read manifests instead of the cluster."),
    ] = ()


@command(PlanFlags)
async def plan(flags: PlanFlags) -> int:
    """Show what tagwake would change. It need not be installed.

    It exits with 1 if a workload would roll or something needs attention, and with 2 if a file cannot be read.

    \b
    Examples:
      tagwake plan -A
      tagwake plan -n shop --git-config git.yaml
      tagwake plan -f manifests/ --stream-map 'shop/*=ghcr.io/acme/*'
    """
    inputs = await DecisionInputs.load(flags.input_settings, say_warning)
    manifests, problems = Manifests(), list[str]()
    async with AsyncExitStack() as stack:
        # Files need no cluster, but one that is named supplies the ImageStreams.
        needs_cluster = not flags.filename or flags.kubeconfig or flags.context or flags.git_config
        cluster = await stack.enter_async_context(flags.connect()) if needs_cluster else None
        if cluster and not flags.filename:
            namespace = flags.scope(cluster.namespace)
            listed, complete = await WorkloadReader(cluster, flags.resources, inputs.config, say_warning).listed(
                namespace
            )
            entries = [each.entry for each in listed]
            configs = await _native_configs(cluster, namespace)
            if not complete:
                problems.append("not every kind could be listed")
        else:
            manifests = read_manifests(flags.filename, flags.resources)
            entries, configs = _from_files(manifests, flags, inputs, problems)
            entries = await _in_namespaces(entries, manifests, cluster)
        await inputs.look_up(entries, cluster)
        in_git = [each for each in entries if writes_git(each) and not each.observed.ignored]
        if cluster and flags.git_config and in_git:
            from tagwake_committer.preview import preview

            configure_logs("error")
            await preview(cluster, flags.repositories, in_git, inputs.step, inputs.put_git_report)
        reports = {each.key: report for each in in_git if (report := inputs.facts(each).git(each.key))}
        if len(reports) < len(in_git):
            say_warning("to see the commits of the workloads that write to Git, give --git-config or --server")

    rows, rollouts = list[Row](), 0
    for entry in entries:
        action = inputs.step(entry)
        rollouts += isinstance(action, Update) and bool(action.changes)
        for warning in parse_follow(entry.guard_values.annotations.get(FOLLOW, "")).warnings:
            say_warning(f"{entry.key}: {warning}")
        rows += rows_of(build_status(entry, action.decisions, Observations(tags=inputs.tags_of(entry))))
    problems += [f"{row.workload.key}: {problem}" for row in rows if (problem := _problem(row.trigger))]
    problems += [f"{key}: {each.no_edit}" for key, each in reports.items() if each.no_edit]
    sections = {
        "problems": problems,
        "unmappedStreams": sorted(_unmapped_streams(rows)),
        "deploymentConfigs": configs,
        "openshiftDifferences": list(_openshift_differences(entries)),
    }
    held = [row for row in rows if row.trigger.held]
    waiting = len({row.workload.key for row in held})
    if flags.output != "text":
        shown = {"triggers": list(map(plan_json, rows)), "git": {key: git_json(each) for key, each in reports.items()}}
        say_data({"rollouts": rollouts, "held": waiting, **shown, **sections}, flags.output)
    else:
        if rows:
            say_table(_COLUMNS, map(_cells, rows))
        say_section(
            "Held releases", [line for row in held for line in held_in_lines(row.trigger, f"{row.workload.key}: ")]
        )
        for key, each in reports.items():
            say_section(f"Next commit for {key}, in {each.place}", diff_in_lines(each) if each.changes else [])
        skipped = [f"{row.workload.key}: {note}" for row in rows if (note := skipped_in_words(row.trigger))]
        say_section("Newer tags that were passed over", skipped)
        for name, lines in sections.items():
            say_section(_SECTIONS[name], lines)
        say()
        gated = f" Held by gates: {waiting}." if waiting else ""
        say(f"{rollouts} of {len(entries)} workloads with triggers would roll.{gated}")
    if manifests.faults:
        return 2
    return 1 if rollouts or any(sections.values()) else 0


def _cells(row: Row) -> list[str | None]:
    workload, trigger = row.workload, row.trigger
    names = [workload.namespace, workload.short, trigger.container, source_in_words(trigger)]
    return [*names, short_image(trigger.running), short_image(trigger.newest), trigger.state]


def _problem(trigger: TriggerStatus) -> str | None:
    if trigger.is_ok:
        return None
    if trigger.problem:
        return trigger.problem
    return None if trigger.reason == Reason.NO_STREAM.name else trigger.message  # those have a section of their own


def _unmapped_streams(rows: Sequence[Row]) -> set[str]:
    sources = (row.trigger.source for row in rows if row.trigger.reason == Reason.NO_STREAM.name)
    return {source.key.repository for source in sources if source}


def _from_files(
    manifests: Manifests, flags: PlanFlags, inputs: DecisionInputs, problems: list[str]
) -> tuple[list[Entry], list[str]]:
    """Return the manifests' entries, and their DeploymentConfigs with native triggers. It adds to `problems`."""
    entries: dict[str, Entry] = {}
    places: dict[str, str] = {}
    configs, without_triggers, watched = [], [], flags.resources
    for manifest in manifests.items:
        kind, metadata = manifest.kind, manifest.document["metadata"]
        metadata["namespace"] = metadata.get("namespace") or flags.namespace or "default"
        try:
            workload = read_workload(manifest.document, kind.pod_spec)
            if kind.resource == STREAMS.resource:
                for event in stream_events(read_stream(manifest.document)):
                    inputs.tags.observe(event, inputs.clock.now())
        except BadInput as error:
            manifests.fault(manifest.place, error)
            continue
        if kind.name == _CONFIGS.name:
            configs += _Config.model_validate(manifest.document).native()
        if problem := unwatched(kind, workload, watched):
            problems.append(f"{kind.key(workload.metadata.namespace, workload.metadata.name)}: {problem}")
        elif entry := entry_for(kind, workload, inputs.config):
            first = places.setdefault(entry.key, manifest.place)
            if entries.setdefault(entry.key, entry) != entry:
                problems.append(f"{entry.key}: {first} and {manifest.place} define it differently; the first is shown")
        else:
            without_triggers.append(manifest)
    for line in wrappers(without_triggers, watched):
        say_warning(f"{line}")
    if manifests.items and not (entries or configs or problems or manifests.faults):
        say_warning(f"{nothing_found(manifests.items)}")
    return list(entries.values()), configs


async def _in_namespaces(entries: Sequence[Entry], manifests: Manifests, cluster: Cluster | None) -> list[Entry]:
    """Give the entries their Namespaces' rules: from the files, and for the rest from the cluster, if one is named."""
    rules = {}
    for each in manifests.items:
        if each.kind.resource == NAMESPACES.resource:
            with suppress(BadInput):  # reported with the other objects
                metadata = read_workload(each.document, each.kind.pod_spec).metadata
                rules[metadata.name] = namespace_rules(metadata)
    if cluster:
        rules |= await rules_by_namespace(
            cluster, {entry.workload.namespace for entry in entries} - rules.keys(), say_warning
        )
    return [in_namespace(entry, rules.get(entry.workload.namespace, NO_NAMESPACE_RULES)) for entry in entries]


async def _native_configs(cluster: Cluster, namespace: str) -> list[str]:
    """Return the keys of the cluster's DeploymentConfigs that have native image triggers."""
    keys = []
    try:
        async for page, _ in pages(cluster, _CONFIGS.path(namespace), _Config):
            keys += [key for each in page for key in each.native()]
    except ApiError as error:
        if error.status != 404:
            say_warning(f"DeploymentConfigs are left out: {error}")
    return keys


def _openshift_differences(entries: Sequence[Entry]) -> Iterator[str]:
    for entry in entries:
        if TRIGGERS in entry.guard_values.annotations:
            parsed = parse_triggers(entry.guard_values.annotations[TRIGGERS], entry.workload.kind.pod_spec)
            ignored = (
                f"{r.place}: OpenShift does not follow a DockerImage" for r in parsed.rules if r.kind == "DockerImage"
            )
            yield from (f"{entry.key}: {text}" for text in (*parsed.warnings, *ignored))
