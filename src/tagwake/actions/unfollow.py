"""Takes tagwake's annotations, labels and field ownership off workloads. `removal.py` says what goes.

The workloads go first, and then the copies of their annotations on ReplicaSets, which `kubectl rollout undo` would put
back. In the other order, a Deployment's controller would copy them again.
"""

import contextlib
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from functools import cache, partial
from typing import Literal, NamedTuple, cast

from pydantic import Field, create_model
from tenacity import AsyncRetrying, RetryError, retry_if_exception, stop_after_attempt

from tagwake.actions.removal import (
    WRITTEN_BY_PEOPLE,
    Removal,
    consequences,
    keys_that_return,
    merge_patch,
    own_keys,
    removal_for,
)
from tagwake.actions.runner import JUST_CHANGED, Done, Failure, Results, Runner, attempt, few_at_once
from tagwake.errors import BadInput, TagwakeError
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.discovery import discover
from tagwake.kube.lists import pages
from tagwake.kube.namespaces import read_namespace
from tagwake.model.base import Value, replace
from tagwake.model.entry import WorkloadId
from tagwake.model.follower import follower_path
from tagwake.model.kinds import Kind, Resource, WorkloadKey
from tagwake.model.names import TRIGGERS
from tagwake.model.revision import REPLICA_SETS
from tagwake.model.workload import Json, Metadata, Object, Workload, workload_model
from tagwake.rules.events import EventReason
from tagwake.runtime.backoff import wait_backoff
from tagwake.status.reading.namespaces import list_namespaces
from tagwake.status.reading.workloads import check_kinds, group_named, kind_and_name, named_resource, names_in
from tagwake.wire.ownership import MANAGED_FIELDS

_DEPLOYMENTS = "deployments.apps"
_ATTEMPTS = 8  # during a rollout, each change of its status costs one


class UnfollowOrder(Value, kw_only=True):
    """Some workloads, or all those of a namespace, or all."""

    workload: tuple[str, ...] = ()  # as kubectl names them
    labels: str = ""
    namespace: str = ""  # by default, the context's for a workload, and otherwise all
    resources: Sequence[Resource]
    openshift_triggers: Literal["remove", "keep"] | None = None  # with None, a workload that has them fails

    @property
    def with_triggers(self) -> bool:
        return self.openshift_triggers != "keep"


class Unfollowed(Done, kw_only=True):
    """What was taken off one workload."""

    removed: Removal
    replica_sets: tuple[str, ...] = ()  # those that lost their copies


class UnfollowResults(Results[Unfollowed]):
    """The results, and what stays on Namespaces, where it may still hold a workload that failed or was not listed."""

    kept_by_namespace: Mapping[str, Sequence[str]] = {}  # the keys of their annotations


class _Managed(Workload):
    """A workload with the whole of its managedFields, which the services never read."""

    managed: list[Json] = Field(default=[], validation_alias=MANAGED_FIELDS)


class _Target(NamedTuple):
    kind: Kind
    live: _Managed

    @property
    def id(self) -> WorkloadId:
        meta = self.live.metadata
        return WorkloadId(self.kind, meta.namespace, meta.name, meta.uid)

    def removal(self, order: UnfollowOrder) -> Removal:
        return removal_for(self.kind, self.live, self.live.managed, with_triggers=order.with_triggers)


async def unfollow(runner: Runner, order: UnfollowOrder) -> UnfollowResults:
    """Remove all that tagwake keeps on the workloads. No pod restarts."""
    if order.workload:
        named = await few_at_once(partial(_named, runner.cluster, order), names_in(order.workload))
        targets = list({each.id: each for each in named}.values())
        return UnfollowResults(await _unfollow_all(runner, order, targets, targets[0].id.namespace))
    namespaces = [] if order.labels else await _readable_namespaces(runner.cluster, order.namespace)
    kept = {each.name: keys for each in namespaces if (keys := list(own_keys(each.annotations)))}
    targets, is_complete = await _listed(runner, order)
    return UnfollowResults(await _unfollow_all(runner, order, targets, order.namespace), is_complete, kept)


async def _unfollow_all(
    runner: Runner, order: UnfollowOrder, targets: Sequence[_Target], namespace: str
) -> list[Unfollowed | Failure]:
    """Unfollow targets in `namespace`, which is empty for all. They are reported once their copies are gone."""
    results = await few_at_once(partial(attempt, partial(_unfollow_one, runner, order)), targets)
    deployments = [
        each for each in results if isinstance(each, Unfollowed) and each.target.kind.resource == _DEPLOYMENTS
    ]
    if deployments:
        cleaned = {each.target: each for each in await _remove_copies(runner, order, deployments, namespace)}
        results = [cleaned.get(each.target, each) for each in results]
    await few_at_once(runner.report, results)
    return results


# Finding the workloads.


async def _named(cluster: Cluster, order: UnfollowOrder, words: Sequence[str]) -> _Target:
    if group_named(words):
        raise BadInput("unfollow takes workloads, so name each member of the group, as tagwake status shows them")
    alias, name = kind_and_name(words)
    namespace = order.namespace or cluster.namespace
    kind = await discover(cluster, named_resource(alias, order.resources))
    if (target := await _read(cluster, WorkloadId(kind, namespace, name))) is None:
        raise BadInput(f"there is no {alias}/{name} in the namespace {namespace}")
    return target


async def _listed(runner: Runner, order: UnfollowOrder) -> tuple[list[_Target], bool]:
    """Return the workloads with anything of tagwake's, if only on a ReplicaSet, and whether every kind was listed."""
    cluster, targets, failures = runner.cluster, [], []
    copied: Collection[str] = ()
    with contextlib.suppress(ApiError):  # each Deployment gets a warning of that later
        copied = await _find_copies(cluster, order, order.namespace)
    for resource in order.resources:
        try:
            listed = _list(cluster, await discover(cluster, resource), order.namespace, order.labels)
            targets += [each async for each in listed if each.removal(order) or each.id.key in copied]
        except ApiError as error:
            failures.append(error)
    check_kinds(failures, len(order.resources), runner.on_warning, order.labels)
    return sorted(targets, key=lambda each: (each.id.namespace, each.id.key)), not failures


async def _readable_namespaces(cluster: Cluster, name: str) -> list[Metadata]:
    """Return the named Namespace, or all. A user who may not read them gets none."""
    try:
        if not name:
            return await list_namespaces(cluster)
        if found := await read_namespace(cluster, name):
            return [found]
    except ApiError as error:
        if error.status == 403:
            return []
        raise
    raise BadInput(f"there is no namespace {name}")


async def _read(cluster: Cluster, workload: WorkloadId) -> _Target | None:
    body = await cluster.find(workload.path)
    return None if body is None else _Target(workload.kind, _model(workload.kind.pod_spec).model_validate_json(body))


async def _list(cluster: Cluster, kind: Kind, namespace: str, labels: str) -> AsyncIterator[_Target]:
    query = {"labelSelector": labels} if labels else {}
    async for page, _ in pages(cluster, kind.path(namespace), _model(kind.pod_spec), query):
        for live in page:
            yield _Target(kind, live)


@cache
def _model(pod_spec: str) -> type[_Managed]:
    return cast("type[_Managed]", create_model("Managed", __base__=(workload_model(pod_spec), _Managed)))


# Writing to one workload.


async def _unfollow_one(runner: Runner, order: UnfollowOrder, target: _Target) -> Unfollowed:
    """Patch one workload, and read it again after each conflict."""
    tries = AsyncRetrying(
        runner.clock.sleep,
        retry=retry_if_exception(lambda error: isinstance(error, ApiError) and error.status == 409),
        stop=stop_after_attempt(_ATTEMPTS),
        wait=wait_backoff(0.02, 1),
    )
    with contextlib.suppress(RetryError):
        async for this_try in tries:
            if this_try.retry_state.attempt_number > 1:
                fresh = await _read(runner.cluster, target.id)
                if fresh is None or fresh.id != target.id:
                    break
                target = fresh
            with this_try:
                if removal := target.removal(order):
                    await _send(runner, order, target, removal)
                return _result(target, removal)
    raise TagwakeError(JUST_CHANGED)


async def _send(runner: Runner, order: UnfollowOrder, target: _Target, removal: Removal) -> None:
    has_triggers = TRIGGERS in (target.live.metadata.annotations or {})
    if has_triggers and not order.openshift_triggers:
        raise BadInput(
            f"nothing was written, as OpenShift may also read its {TRIGGERS}; add --openshift-triggers remove, "
            "or stop tagwake and add --openshift-triggers keep"
        )
    path, patch = target.id.path, merge_patch(target.live, removal)
    if has_triggers and not order.with_triggers:
        # The webhook puts back the stamp of a workload that still has a trigger, and so shows that tagwake runs.
        tried = Object.model_validate_json(await runner.merge(path, patch, only_try=True))
        if removal.annotations.keys() & (tried.metadata.annotations or {}).keys():
            raise BadInput(f"nothing was written, as tagwake's webhook still serves its {TRIGGERS}; stop tagwake")
    await runner.merge(path, patch)
    # A running tagwake does this too, and few people may.
    if target.id.namespace and not runner.dry_run:
        with contextlib.suppress(TagwakeError):
            await runner.cluster.call("DELETE", follower_path(target.id))


def _result(target: _Target, removal: Removal) -> Unfollowed:
    kind, live = target
    changes = _changes(removal, ())
    return Unfollowed(
        target=target.id,
        summary="unfollowed",
        changes=changes,
        event=EventReason.UNFOLLOWED,
        event_note=_event_note(changes),
        advice=tuple(consequences(kind, live, live.managed, removal)),
        warnings=tuple(
            f"the next apply by {manager} brings back {', '.join(keys)}; remove that from the chart or manifest"
            for manager, keys in keys_that_return(live.managed, removal).items()
        ),
        removed=removal,
    )


def _changes(removal: Removal, replica_sets: Sequence[str]) -> tuple[str, ...]:
    """Return what was removed, in words. What people wrote is shown in full, since nothing else keeps it."""

    def keys(present: Mapping[str, str]) -> list[str]:
        return [f"{key}={text!r}" if key in WRITTEN_BY_PEOPLE else key for key, text in present.items()]

    parts = {
        "annotations": keys(removal.annotations),
        "labels": keys(removal.labels),
        "field ownership": removal.managers,
        "copies on ReplicaSets": replica_sets,
    }
    return tuple(f"removed {title}: {', '.join(items)}" for title, items in parts.items() if items)


def _event_note(changes: Sequence[str]) -> str:
    return f"tagwake unfollow: {'; '.join(changes)}"


# The copies on ReplicaSets.


async def _find_copies(cluster: Cluster, order: UnfollowOrder, namespace: str) -> dict[str, list[Metadata]]:
    """Return the ReplicaSets that hold copies, by their Deployment's key."""
    found: dict[str, list[Metadata]] = {}
    async for page, _ in pages(cluster, REPLICA_SETS.path(namespace), Object):
        for meta in (each.metadata for each in page):
            owners = (each.name for each in meta.owner_references or () if each.kind == "Deployment")
            if (owner := next(owners, None)) and own_keys(meta.annotations, with_triggers=order.with_triggers):
                key = WorkloadKey(namespace=meta.namespace, resource=_DEPLOYMENTS, name=owner)
                found.setdefault(str(key), []).append(meta)
    return found


async def _remove_copies(
    runner: Runner, order: UnfollowOrder, deployments: Sequence[Unfollowed], namespace: str
) -> list[Unfollowed]:
    """Remove the Deployments' copies, and return their results with what came of that."""
    try:
        copies = await _find_copies(runner.cluster, order, namespace)
    except TagwakeError as error:
        return [_copy_stays(each, "its ReplicaSets", error) for each in deployments]

    async def remove_all(result: Unfollowed) -> Unfollowed:
        names = []
        for copy in copies.get(result.target.key, ()):
            try:
                await _remove_copy(runner, order, copy)
                names.append(copy.name)
            except TagwakeError as error:
                result = _copy_stays(result, f"rs/{copy.name}", error)
        changes = _changes(result.removed, sorted(names))
        return replace(result, replica_sets=tuple(sorted(names)), changes=changes, event_note=_event_note(changes))

    return await few_at_once(remove_all, deployments)


async def _remove_copy(runner: Runner, order: UnfollowOrder, copy: Metadata) -> None:
    if TRIGGERS in (copy.annotations or {}) and not order.openshift_triggers:
        raise BadInput(f"it has {TRIGGERS}; add --openshift-triggers remove or keep")
    annotations = dict.fromkeys(own_keys(copy.annotations, with_triggers=order.with_triggers))
    try:
        await runner.merge(REPLICA_SETS.path(copy.namespace, copy.name), {"metadata": {"annotations": annotations}})
    except ApiError as error:
        if error.status != 404:  # old ones are deleted as new ones come
            raise


def _copy_stays(result: Unfollowed, where: str, error: TagwakeError) -> Unfollowed:
    warning = f"kubectl rollout undo may bring tagwake's annotations back from {where}: {error}"
    return replace(result, warnings=(*result.warnings, warning), is_partial=True)
