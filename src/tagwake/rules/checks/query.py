"""A query of the operator's: its value must stay within bounds."""

import math
import re
from collections.abc import Sequence

from tagwake.errors import BadInput
from tagwake.model.base import replace
from tagwake.model.checks import PromQuery, Query, Reading, Result, Sample
from tagwake.rules.checks import Check, Subject, any_of

VARIABLES = ("namespace", "workload", "pods")
VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")
_PLAIN = re.compile(r"[a-z0-9.-]*")


class QueryCheck(Check[PromQuery, Sequence[Sample]]):
    """It fails when it is out of bounds twice in a row, and passes when its last two values are within them."""

    in_a_row = 2

    def __init__(self, query: Query) -> None:
        self._query, self.interval = query, query.interval

    def question(self, subject: Subject) -> PromQuery:
        return PromQuery(self._text(subject, any_of(subject.pods or ())))

    def read(self, subject: Subject, answer: Sequence[Sample]) -> Reading:
        """Judge each series. One that is NaN, as a ratio is for a pod with no traffic, says nothing."""
        if not (values := [each.value for each in answer if not math.isnan(each.value)]):
            value = "NaN" if answer else "no data"
            return Reading(Result.INCONCLUSIVE, value, f"its query gives {value}")
        below, above, highest, lowest = self._query.below, self._query.above, max(values), min(values)
        if below is not None and not highest < below:
            return Reading(Result.BAD, f"{highest:.4g}", f"it is {highest:.4g}, and must be below {below:g}")
        if above is not None and not lowest > above:
            return Reading(Result.BAD, f"{lowest:.4g}", f"it is {lowest:.4g}, and must be above {above:g}")
        return Reading(Result.GOOD, f"{lowest if below is None else highest:.4g}")

    def question_before(self, subject: Subject) -> PromQuery:
        return PromQuery(self._text(subject, any_of(subject.old_pods) or subject.any_pod), subject.began_at)

    def read_again(self, subject: Subject, answer: Sequence[Sample], before: Sequence[Sample]) -> Reading:
        return replace(self.read(subject, answer), was_bad_before=self.read(subject, before).result is Result.BAD)

    def _text(self, subject: Subject, pods: str) -> str:
        workload = subject.entry.workload
        if not _PLAIN.fullmatch(workload.namespace + workload.name):
            raise BadInput("the workload's name cannot stand in a query")
        values = dict(zip(VARIABLES, (workload.namespace, workload.name, pods), strict=True))

        def value(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            if name == "pods" and not pods:  # an empty pattern would match the series that have no pod
                raise BadInput("its query needs $pods, and the release's pods are not known")
            return values[name]

        return VARIABLE.sub(value, self._query.text)
