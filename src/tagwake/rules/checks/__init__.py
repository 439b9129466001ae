"""Checks: what `verify` runs through a release's soak.

Each kind of check is one file here, with one `Check`. It says what to ask and what an answer means, and the indexer
does the asking. `table.py` finds a check by its name, and `record.py` weighs its readings.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from tagwake.model.base import Value
from tagwake.model.checks import Reading
from tagwake.model.entry import Entry

Question = TypeVar("Question")
Answer = TypeVar("Answer")

_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"  # the alphabet of the names that Kubernetes generates
_NEVER_CUT = 46  # a longer name may have lost its end in its pods' names


class Subject(Value):
    """The release that is checked."""

    entry: Entry
    began_at: datetime  # none of its pods is older
    pods: tuple[str, ...] | None  # their names; None where they cannot be read
    old_pods: tuple[str, ...] = ()  # those on the images that a rollback would restore, if they were seen

    @property
    def any_pod(self) -> str:
        """A regular expression for the names of all the pods that its workload may have had."""
        name = self.entry.workload.name
        if len(name) > _NEVER_CUT:
            return f"{any_of([name[:_NEVER_CUT]])}.*"
        return f"{any_of([name])}(-{_RANDOM}{{1,10}})?-({_RANDOM}{{5}}|[0-9]+)"


class Check(ABC, Generic[Question, Answer]):
    """One kind of check."""

    interval: timedelta
    in_a_row = 1  # readings that it takes to pass, or to fail

    @abstractmethod
    def question(self, subject: Subject) -> Question:
        """Return what to ask about the release. Raises BadInput if that cannot be put."""

    @abstractmethod
    def read(self, subject: Subject, answer: Answer) -> Reading:
        """Return what the answer says."""

    @abstractmethod
    def question_before(self, subject: Subject) -> Question:
        """Return what to ask about the time before the release. It is asked only after a bad reading."""

    @abstractmethod
    def read_again(self, subject: Subject, answer: Answer, before: Answer) -> Reading:
        """Return what a bad answer says, beside the one about the time before."""


def any_of(names: Iterable[str]) -> str:
    """Return a regular expression for just these names. It has no backslash, so it suits each of PromQL's quotes."""
    return "|".join(re.sub(r"[^a-z0-9-]", lambda found: "[.]" if found[0] == "." else ".", name) for name in names)
