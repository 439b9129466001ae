"""What `tagwake notifier --test` sends."""

import uuid
from datetime import datetime

from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import kind_of
from tagwake.model.outcome import How, Outcome, OutcomeType


def sample(cluster: str, now: datetime) -> Outcome:
    """Its id is new each time, or a receiver would drop the second test as a duplicate."""
    before, after = (f"registry.example/tagwake/test:prod@sha256:{digit * 64}" for digit in "01")
    return Outcome(
        id=f"test-{uuid.uuid4()}",
        type=OutcomeType.UPDATED,
        workload=WorkloadId(kind_of("apps/v1", "Deployment"), "tagwake-test", "sample"),
        time=now,
        before={"sample": before},
        after={"sample": after},
        cause="this is a test of notifications, and nothing has changed",
        image=after,
        how=How.RELEASE,
        cluster=cluster,
    )
