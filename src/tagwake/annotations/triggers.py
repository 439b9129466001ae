"""Both trigger annotations parse into the same rules, which `targets.bind` ties to a workload."""

from tagwake.model.base import Value
from tagwake.model.workload import Group

MAX_TRIGGERS = 64


class Selector(Value):
    """Which container a rule is for."""

    group: Group
    index: int | None = None
    name: str | None = None  # with neither an index nor a name, every container


class Rule(Value):
    """One line or item of an annotation, before it has met the workload."""

    place: str  # for messages: "trigger 2"
    selector: Selector | None = None
    kind: str | None = "DockerImage"  # None if the rule is not for this kind of workload
    name: str | None = None  # None follows what the container names
    namespace: str = ""
    policy: str | None = None
    paused: bool = False
    problem: str | None = None


class Parsed(Value):
    """All that an annotation says."""

    rules: tuple[Rule, ...] = ()
    problems: tuple[str, ...] = ()  # the annotation cannot be used at all
    warnings: tuple[str, ...] = ()
