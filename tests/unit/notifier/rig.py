"""A notifier on a journal in memory, with a set clock."""

import itertools

from prometheus_client import REGISTRY

from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import kind_of
from tagwake.model.outcome import Outcome, OutcomeType
from tagwake.topics import Record
from tagwake.topics.memory_journal import MemoryJournal
from tagwake.wire.outcomes import encode_outcome
from tagwake_notifier.chat.grouping import USUAL_CHAT_TYPES, Group
from tagwake_notifier.service import Notifier, outlets_for
from tagwake_notifier.targets import read_targets
from tests.support import D1, D2, R, at
from tools.sandbox.clock import MovableClock
from tools.sandbox.process import until

OLD, NEW = f"{R}:prod@{D1}", f"{R}:prod@{D2}"
SECRET = "s3cr3tT0ken"
DEPLOYMENT = kind_of("apps/v1", "Deployment")
_ids = itertools.count()


def outcome(name="web", type="updated", namespace="shop", kind=DEPLOYMENT, **fields):
    usual = {"id": f"id-{next(_ids)}", "cause": "the tag moved", "image": NEW}
    usual["how"] = "release" if type == "updated" else None
    workload = WorkloadId(kind, namespace, name, "u-1")
    return Outcome(
        type=OutcomeType(type), workload=workload, time=at(0), before={"web": OLD}, after={"web": NEW}, **usual | fields
    )


def group_of(*outcomes):
    group = Group(outcomes[0])
    for each in outcomes:
        group.add(each)
    return group


def record(each):
    return Record(each.workload.key, encode_outcome(each, "default"))


def metric(name, target="TAGWAKE_NOTIFY[1]", **labels):
    return REGISTRY.get_sample_value(f"tagwake_{name}", {"target": target, **labels}) or 0


class Rig:
    def __init__(self):
        self.clock = MovableClock(at(0))
        self.journal = MemoryJournal(self.clock)

    async def notifier(self, urls="", is_alone=True, **named):
        variables = {"TAGWAKE_NOTIFY": urls} | {f"TAGWAKE_NOTIFY_{name}": each for name, each in named.items()}
        outlets = await outlets_for(read_targets(variables), USUAL_CHAT_TYPES, self.clock)
        return Notifier(self.journal, outlets, self.clock, is_alone=is_alone).started()

    async def write(self, *outcomes):
        await self.journal.append([record(each) for each in outcomes])

    def is_committed(self):
        return set(self.journal.committed.values()) == {self.journal.end}

    async def committed(self):
        await until(self.is_committed, "every target to commit")

    async def pass_time_until(self, condition):
        await until(lambda: condition() or self.clock.skip(1), "time to pass")
