"""Checks stored entries against the cluster, since the topics do not show whether anyone is watching it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime

from tagwake.errors import TagwakeError
from tagwake.indexing.index import Indexed, index
from tagwake.kube.client import Cluster
from tagwake.kube.lists import Scope, pages
from tagwake.model.entry import Entry
from tagwake.model.kinds import Kind, Resource
from tagwake.model.workload import workload_model
from tagwake.status.reading import OnWarning
from tagwake.wire.history import HistoryQuery


async def index_again(
    cluster: Cluster,
    query: HistoryQuery,
    entries: Iterable[Entry],
    now: datetime,
    on_warning: OnWarning,
    namespaces: Collection[str] = (),
) -> dict[str, Indexed]:
    """Return what an indexer's next list would make of these entries, by key. Those not found are left out.

    With `namespaces`, each is listed by itself, for an account that may list no others.
    """
    by_list: dict[tuple[Kind, str], dict[str, Entry]] = defaultdict(dict)
    for entry in entries:
        workload = entry.workload
        place = workload.kind, workload.namespace if namespaces else query.namespace
        by_list[place][workload.uid] = entry  # by uid, as the context may be another cluster's
    found = {}
    for (kind, namespace), by_uid in by_list.items():
        selector = Scope(Resource(kind.resource), name=query.name).selector
        try:
            async for page, _ in pages(cluster, kind.path(namespace), workload_model(kind.pod_spec), selector):
                for live in page:
                    if old := by_uid.get(live.metadata.uid):
                        new = index(kind, live, old, old.observed.config, now, relist=True)
                        found[old.key] = new if new.delta else Indexed(old.key, old)  # only a delta has the cursor
        except TagwakeError as error:
            on_warning(f"cannot check {kind.resource} in the cluster: {error}")
    return found
