"""Builds the records that set and clear a source's `RegistryProblem`, for both polls and hooks."""

from datetime import datetime

from tagwake.model.release import ANNOUNCEMENT_ORIGIN, ImageEvent, RegistryProblem
from tagwake.model.source import SourceKey
from tagwake.registry.errors import RegistryError
from tagwake.rules.tables.tags import TagTable
from tagwake.topics import Record
from tagwake.topics.views import image_record, problem_tombstone


def hinted(table: TagTable, source: SourceKey) -> datetime | None:
    """Return the time of a source's hook that is still unchecked, if it has one."""
    problem = table.problem(source)
    return problem.hinted if problem else None


def unchecked_announcement(table: TagTable, source: SourceKey, error: RegistryError) -> ImageEvent | None:
    """Return the announcement that waits for a check, if this failure shows that none is coming soon."""
    problem = table.problem(source)
    if problem is None or problem.announced is None or error.is_outage:
        return None
    return ImageEvent(source, f"{source.repository}@{problem.announced}", problem.hinted, ANNOUNCEMENT_ORIGIN)


def problem_records(
    table: TagTable, source: SourceKey, error: RegistryError | None, checked: datetime | None = None
) -> list[Record]:
    """Return the records, if any, that bring a source's problem up to date after a request.

    `checked` is the hint that was known before the request, which an answer clears. Any other hint stays.
    """
    old, hint = table.problem(source), hinted(table, source)
    is_answer = error is None or error.cause in ("missing", "flapping")
    if is_answer and hint == checked:
        hint = None
    if error is None:
        return [problem_tombstone(source)] if old and not hint else []
    # Only an answer can bring back a tag that the registry said was gone.
    missing = error.cause == "missing" if is_answer else bool(old and old.missing)
    announced = old.announced if old and hint and (is_answer or error.is_outage) else None
    new = RegistryProblem(source, str(error), missing, hint, announced)
    return [image_record(new)] if new != old else []
