"""Fills a journal with pushes to 1,000 workloads.

Nothing outside a process can fill its memory, so `python -m tools.bench.many_outcomes COUNT run …` is a
`tagwake run` that fills its own journal first.
"""

import sys
from datetime import UTC, datetime, timedelta
from unittest import mock

from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import kind_of
from tagwake.model.outcome import How, Outcome, OutcomeType
from tagwake.topics import Journal, Record
from tagwake.wire.outcomes import encode_outcome
from tagwake_cli.main import main
from tagwake_indexer.service import Indexer
from tools.sandbox.objects import digest

WORKLOADS, NAMESPACE = 1_000, "shop"
_TAG = "registry.example/shop/base:stable"
_DEPLOYMENT = kind_of("apps/v1", "Deployment")


async def fill(journal: Journal, count: int) -> None:
    """Each push is encoded once, and the names and ids are put into its bytes, which is many times quicker."""
    now, pushes = datetime.now(UTC), range(0, count, WORKLOADS)
    for push, first in enumerate(pushes):
        event = encode_outcome(_update(push, now - timedelta(minutes=len(pushes) - push)), "default")
        await journal.append(
            [
                Record(
                    _DEPLOYMENT.key(NAMESPACE, f"web-{n}"),
                    event.replace(b"NAME", b"web-%d" % n).replace(b"NUMBER", b"%032x" % (first + n)),
                )
                for n in range(min(WORKLOADS, count - first))
            ]
        )


def _update(push: int, time: datetime) -> Outcome:
    workload = WorkloadId(_DEPLOYMENT, NAMESPACE, "NAME", "7c9e6679-7425-40de-944b-e07fc1f90ae7")
    old, new = (f"{_TAG}@{digest(n)}" for n in (push, push + 1))
    images = {"web": old}, {"web": new}
    return Outcome(
        "NUMBER", OutcomeType.UPDATED, workload, time, *images, f"it follows {_TAG}", new, How.RELEASE, known_since=time
    )


def _run_filled(count: int) -> None:
    run = Indexer.run

    async def fill_and_run(indexer: Indexer) -> None:
        await fill(indexer._topics.outcomes, count)
        await run(indexer)

    with mock.patch.object(Indexer, "run", fill_and_run):
        main()


if __name__ == "__main__":
    _run_filled(int(sys.argv.pop(1)))
