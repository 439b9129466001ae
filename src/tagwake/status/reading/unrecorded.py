"""Checks stored entries against the cluster, since the topics alone do not show whether an indexer is running."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from tagwake.errors import TagwakeError
from tagwake.indexing.index import Indexed, index
from tagwake.kube.client import Cluster
from tagwake.kube.watch import Scope, pages
from tagwake.model.entry import Entry
from tagwake.model.kinds import Kind, Resource
from tagwake.model.workload import workload_model
from tagwake.status.reading import OnWarning
from tagwake.wire.history import HistoryQuery


async def index_again(
    cluster: Cluster, query: HistoryQuery, entries: Sequence[Entry], now: datetime, on_warning: OnWarning
) -> dict[str, Indexed]:
    """Return what an indexer's next list would make of these entries, by key. Those not found are left out."""
    by_kind: dict[Kind, dict[str, Entry]] = defaultdict(dict)
    for entry in entries:
        by_kind[entry.workload.kind][entry.workload.uid] = entry  # by uid, as the context may be another cluster's
    found = {}
    for kind, by_uid in by_kind.items():
        selector = Scope(Resource(kind.resource), name=query.name).selector
        try:
            async for page, _ in pages(cluster, kind.path(query.namespace), workload_model(kind.pod_spec), selector):
                for live in page:
                    if old := by_uid.get(live.metadata.uid):
                        new = index(kind, live, old, old.observed.config, now, relist=True)
                        found[old.key] = new if new.delta else Indexed(old.key, old)  # only a delta has the cursor
        except TagwakeError as error:
            on_warning(f"cannot check {kind.resource} in the cluster: {error}")
    return found
