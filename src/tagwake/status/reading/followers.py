"""Reads Followers, and the Leases that say whether they can be believed."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.heartbeat import read_heartbeat
from tagwake.kube.lists import LIST_TIMEOUT, Scope
from tagwake.model.base import Value
from tagwake.model.entry import Entry, WorkloadId
from tagwake.model.follower import FOLLOWERS, follower_name
from tagwake.model.kinds import Resource
from tagwake.model.outcome import Outcome
from tagwake.model.workload import Json
from tagwake.rules.reasons import time_in_words
from tagwake.status.published import Coverage, Published, load_outcome, mark_of
from tagwake.status.reading import OnWarning
from tagwake.status.workload import WorkloadStatus

PATIENCE_SECONDS = 4  # for a Follower that is behind. The leader holds a fleeting status back for three
AGAIN_SECONDS = 0.2
_PAGE = 2_000


class _Paging(Value):
    next: str = msgspec.field(default="", name="continue")


class _Item(Value):
    """A Follower whose parts are parsed only when they are needed, and each by itself."""

    status: msgspec.Raw = msgspec.Raw(b"null")
    outcomes: msgspec.Raw = msgspec.Raw(b"[]")


class _Page(Value):
    metadata: _Paging
    items: list[_Item]


_PUBLISHED = msgspec.json.Decoder(Published)


class Follower(Value):
    """One Follower."""

    published: Published
    stored_outcomes: msgspec.Raw

    @property
    def outcomes(self) -> Iterator[Outcome]:
        """Its outcomes, the oldest first, but for any that only a later version can read."""
        for each in msgspec.json.decode(self.stored_outcomes, type=list[Json]):
            with suppress(ValueError):
                yield load_outcome(each, self.published)


async def list_followers(
    cluster: Cluster, namespace: str, name: str = "", *, may_be_cached: bool = False
) -> dict[str, Follower] | None:
    """Return Followers by their workloads' keys, or None if the cluster has no such kind. Raises if it is forbidden.

    The API server's cache may be a moment behind, and answers in a quarter of the time that a read of etcd takes.
    """
    found, token, selector = {}, "", Scope(Resource(FOLLOWERS.resource), name=name).selector
    while True:
        query = {"resourceVersion": "0"} if may_be_cached else {"limit": str(_PAGE), "continue": token}
        try:
            body = await cluster.call("GET", FOLLOWERS.path(namespace), query | selector, timeout=LIST_TIMEOUT)
            page = msgspec.json.decode(body, type=_Page)
        except ApiError as error:
            # The roles that let people read them go with the definitions, and anyone may ask for those.
            if error.status == 404 or (
                error.status == 403 and not await cluster.find(f"/apis/{FOLLOWERS.api_version}")
            ):
                return None
            raise
        for item in page.items:
            with suppress(msgspec.ValidationError):  # another version's, which counts as missing
                published = _PUBLISHED.decode(item.status)
                found[published.detail.workload.key] = Follower(published, item.outcomes)
        if not (token := page.metadata.next):
            return found


async def followers_if_allowed(cluster: Cluster, namespace: str, name: str = "") -> dict[str, Follower]:
    """Return the Followers that can be read, for an action that also works without."""
    try:
        return await list_followers(cluster, namespace, name) or {}
    except ApiError as error:
        if error.status != 403:
            raise
        return {}


async def follower_of(cluster: Cluster, workload: WorkloadId) -> Published | None:
    """Return what a workload's Follower says, however old that is."""
    found = (await followers_if_allowed(cluster, workload.namespace, follower_name(workload))).get(workload.key)
    return found.published if found and found.published.detail.workload.uid == workload.uid else None


class Installation(Value):
    """The tagwake that wrote some Followers, as its Lease shows it."""

    absence: str | None  # why its Followers are old news, if they are
    coverage: Coverage | None = None  # None where the Lease may not be read

    def keeps(self, workload: WorkloadId) -> bool:
        return self.absence is None and (self.coverage is None or self.coverage.covers(workload))


async def installations(
    cluster: Cluster, followers: Iterable[Follower], on_warning: OnWarning
) -> dict[str, Installation]:
    """Return the installations that wrote these Followers, by their Leases."""
    leases = sorted({each.published.lease for each in followers})
    return {lease: await _installation(cluster, lease, on_warning) for lease in leases}


async def _installation(cluster: Cluster, lease: str, on_warning: OnWarning) -> Installation:
    try:
        heartbeat = await read_heartbeat(cluster, lease)
    except ApiError as error:
        if error.status == 403:
            on_warning(f"you may not get the Lease {lease}, so tagwake may have stopped since it wrote this")
            return Installation(None)
        if error.status != 404:
            raise
        return Installation(f"no tagwake is running: its Lease {lease} is gone")
    if not heartbeat.is_live:
        since = f"since {time_in_words(heartbeat.renewed_at)}" if heartbeat.renewed_at else "lately"
        return Installation(f"no tagwake has been running {since}")
    try:
        return Installation(None, msgspec.json.decode(heartbeat.coverage, type=Coverage))
    except msgspec.DecodeError:
        return Installation(f"the Lease {lease} is not a tagwake's")


async def why_uncommitted(cluster: Cluster, workload: WorkloadId) -> str | None:
    """Return why a proposal may not be committed now, as far as the workload's Follower tells."""
    if (published := await follower_of(cluster, workload)) is None:
        return "only a running tagwake can commit this, and no Follower says that there is one"
    if absence := (await _installation(cluster, published.lease, lambda _: None)).absence:
        return f"{absence}, so nothing is committed until one runs; meanwhile, revert the release in Git yourself"
    if (report := published.detail.git) is None:
        return "no committer has reported on it, so nothing is committed until one runs, with --git-config"
    cause = report.problem or report.failure
    return cause and f"it cannot be committed now: {cause}"


async def current_status(cluster: Cluster, entry: Entry, on_warning: OnWarning) -> WorkloadStatus | None:
    """Return a workload's status, if a running tagwake keeps one. It waits a moment for one that is behind."""
    published = await follower_of(cluster, entry.workload)
    if published is None or not (await _installation(cluster, published.lease, on_warning)).keeps(entry.workload):
        return None
    ends = time.monotonic() + PATIENCE_SECONDS
    while published and published.mark != mark_of(entry):
        if time.monotonic() >= ends:
            return None
        await asyncio.sleep(AGAIN_SECONDS)
        published = await follower_of(cluster, entry.workload)
    return published.detail if published else None
