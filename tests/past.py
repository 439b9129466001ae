"""Made-up outcomes, for tests of history."""

from tagwake.model.base import replace
from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import kind_of
from tagwake.model.outcome import Outcome, OutcomeType
from tagwake.topics import Record
from tagwake.wire.outcomes import encode_outcome
from tests.support import R, at
from tools.sandbox.objects import digest


def image(number):
    return f"{R}:prod@{digest(number)}"


def updated(before, after, time, name="web", namespace="shop", uid="u-1", **more):
    workload = WorkloadId(kind_of("apps/v1", "Deployment"), namespace, name, uid)
    images = {"web": image(before)}, {"web": image(after)}
    made = Outcome(f"{workload.key}/{uid}/{after}", OutcomeType.UPDATED, workload, time, *images, "it was pushed")
    return replace(made, **{"known_since": at(0)} | more)


def records(*outcomes):
    return [Record(each.workload.key, encode_outcome(each, "default")) for each in outcomes]
