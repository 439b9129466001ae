"""A workload's place in Git, and the diff of its next release."""

import msgspec

from tagwake.model.git import GitReport
from tagwake.model.workload import Json


def place_in_words(report: GitReport) -> str:
    return f"{report.place}, {report.path}" if report.path else report.place


def diff_in_lines(report: GitReport) -> list[str]:
    if report.no_edit:
        return [f"its next image cannot be committed: {report.no_edit}"]
    return [
        line
        for each in report.changes
        for line in (f"{each.file}:{each.line}", *(f"- {e}" for e in each.removed), *(f"+ {e}" for e in each.added))
    ]


def git_json(report: GitReport | None) -> Json | None:
    if report is None:
        return None
    fields: Json = msgspec.to_builtins(report)
    shown = {name: fields[name] for name in ("repository", "branch", "path", "images", "changes")}
    return shown | {"pullRequest": report.pull_request, "problem": report.problem or report.failure or report.no_edit}
