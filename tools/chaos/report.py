"""What a run leaves: a table of its counts, and after a failure all that is needed to find the cause."""

import dataclasses
import json
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from tools.chaos.checker.findings import Findings
from tools.chaos.checker.writes import lives_of
from tools.chaos.stage import Stage


def summary(found: Findings) -> str:
    kinds = Counter(kind for kind, _ in found.violations)
    rows = [(name[0].upper() + name[1:], f"{count:,}") for name, count in sorted(found.counts.items())]
    rows.append(("Violations", "; ".join(f"{count} {kind}" for kind, count in kinds.items()) or "0"))
    return "\n".join(["| | |", "|---|---|", *(f"| {name} | {value} |" for name, value in rows)])


def keep_evidence(stage: Stage) -> Path:
    kept, record = Path(tempfile.mkdtemp(prefix="tagwake-chaos-")), stage.record
    for number, service in enumerate(stage.services):
        shutil.copy(service.process.log, kept / f"{number}-{service.process.log.name}")
    writes = (write for life in lives_of(record).values() for write in life.writes)
    files = {
        "writes": [{"author": each.author.name, **dataclasses.asdict(each.after)} for each in writes],
        "outcomes": [each for round in record.rounds for each in round.outcomes],
        "pushes": [{"image": image, **dataclasses.asdict(push)} for image, push in record.pushes.items()],
        "rounds": [{"start": each.start, "losses": [loss.name for loss in each.losses]} for each in record.rounds],
        "freezes": list(map(dataclasses.asdict, record.freezes)),
        "clocks": list(map(dataclasses.asdict, record.skews)),
    }
    for name, lines in files.items():
        (kept / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return kept
