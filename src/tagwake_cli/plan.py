"""`tagwake plan`: what would change, and what a move from OpenShift needs."""

from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime

from pydantic import AliasPath, Field

from tagwake.errors import BadInput
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.watch import pages
from tagwake.model.entry import Entry
from tagwake.model.kinds import Kind
from tagwake.model.names import TRIGGERS
from tagwake.model.workload import Object, read_workload
from tagwake.rules.deciding.decide import State, decide
from tagwake.rules.indexing.annotations.openshift import parse_triggers
from tagwake.rules.indexing.index import entry_for
from tagwake.rules.indexing.streams import STREAMS, stream_events
from tagwake_cli.flags import Flags, resources
from tagwake_cli.inputs.manifests import Manifests, read_manifests
from tagwake_cli.inputs.objects import read_stream, unwatched
from tagwake_cli.inputs.survey import HEALTHY, Survey, row, say_rows
from tagwake_cli.inputs.workloads import connect, listed_entries, namespace_of
from tagwake_cli.output.terminal import say, say_json, warn

_CONFIGS = Kind("deploymentconfigs.apps.openshift.io", "apps.openshift.io/v1", "DeploymentConfig")
_SECTIONS = {
    "problems": "Problems",
    "unmappedStreams": "Streams that neither exist here nor are mapped with --stream-map",
    "deploymentConfigs": "DeploymentConfigs with native image triggers, which tagwake does not read",
    "openshiftDifferences": "Triggers that OpenShift reads differently",
}


class _Config(Object):
    triggers: object = Field(default=None, validation_alias=AliasPath("spec", "triggers"))

    def native(self) -> list[str]:
        listed = self.triggers if isinstance(self.triggers, list) else []
        found = any(isinstance(each, dict) and each.get("type") == "ImageChange" for each in listed)
        return [_CONFIGS.key(self.metadata.namespace, self.metadata.name)] if found else []


async def plan(flags: Flags) -> int:
    survey, manifests, problems = await Survey.begin(flags), Manifests(), list[str]()
    async with AsyncExitStack() as stack:
        # Files need no cluster, but one that is named supplies the ImageStreams.
        needs_cluster = not flags["filename"] or flags["kubeconfig"] or flags["context"]
        cluster = await stack.enter_async_context(connect(flags)) if needs_cluster else None
        if cluster and not flags["filename"]:
            namespace = namespace_of(cluster, flags)
            entries, complete = await listed_entries(cluster, namespace, flags, survey.site)
            configs = await _native_configs(cluster, namespace)
            problems += [] if complete else ["not every kind could be listed"]
        else:
            manifests = read_manifests(flags["filename"], resources(flags))
            entries, configs = _from_files(manifests, survey, problems)
        await survey.look_up(entries, cluster)

    decided = [(entry, decision) for entry in entries for decision in decide(entry, survey.tags)]
    unmapped = {
        id(decision): source.repository
        for _, decision in decided
        if decision.state is State.UNKNOWN and (source := decision.trigger.source) and source.kind == "ImageStreamTag"
    }
    problems += (
        f"{entry.key}: {each.trigger.problem or each.reason}"
        for entry, each in decided
        if each.state not in HEALTHY and (each.trigger.problem or id(each) not in unmapped)
    )
    sections = {
        "problems": problems,
        "unmappedStreams": sorted(set(unmapped.values())),
        "deploymentConfigs": configs,
        "openshiftDifferences": list(_openshift_differences(entries)),
    }
    rows = [row(*each) for each in decided]
    rollouts = len({entry.key for entry, decision in decided if decision.change})
    if flags["output"] == "json":
        say_json({"rollouts": rollouts, "triggers": rows, **sections})
    else:
        if rows:
            say_rows(rows)
        for name, lines in sections.items():
            for line in ("", f"{_SECTIONS[name]}:", *(f"  {line}" for line in lines)) if lines else ():
                say(line)
        say()
        say(f"{rollouts} of {len(entries)} workloads with triggers would roll.")
    return 2 if manifests.faults else 1 if rollouts or any(sections.values()) else 0


def _from_files(manifests: Manifests, survey: Survey, problems: list[str]) -> tuple[list[Entry], list[str]]:
    entries: dict[str, Entry] = {}
    configs, watched = [], resources(survey.flags)
    for manifest in manifests.items:
        kind, metadata = manifest.kind, manifest.document["metadata"]
        metadata["namespace"] = metadata.get("namespace") or survey.flags["namespace"] or "default"
        try:
            workload = read_workload(manifest.document, kind.pod_spec)
            if kind.resource == STREAMS.resource:
                for event in stream_events(read_stream(manifest.document)):
                    survey.tags.observe(event, datetime.now(UTC))
        except BadInput as error:
            manifests.fault(manifest.place, error)
            continue
        if kind.name == _CONFIGS.name:
            configs += _Config.model_validate(manifest.document).native()
        if problem := unwatched(kind, workload, watched):
            problems.append(f"{kind.key(workload.metadata.namespace, workload.metadata.name)}: {problem}")
        elif entry := entry_for(kind, workload, survey.site):
            if entries.setdefault(entry.key, entry) != entry:
                problems.append(f"{entry.key}: {manifest.place} defines it again, differently; the first one is shown")
    return list(entries.values()), configs


async def _native_configs(cluster: Cluster, namespace: str) -> list[str]:
    keys = []
    try:
        async for page, _ in pages(cluster, _CONFIGS.path(namespace), _Config):
            keys += [key for config in page for key in config.native()]
    except ApiError as error:
        if error.status != 404:
            warn(f"warning: DeploymentConfigs are left out: {error}")
    return keys


def _openshift_differences(entries: Sequence[Entry]) -> Iterator[str]:
    for entry in entries:
        if TRIGGERS in entry.annotations:
            parsed = parse_triggers(entry.annotations[TRIGGERS], entry.kind.pod_spec)
            ignored = (
                f"{r.place}: OpenShift does not follow a DockerImage" for r in parsed.rules if r.kind == "DockerImage"
            )
            yield from (f"{entry.key}: {text}" for text in (*parsed.warnings, *ignored))
