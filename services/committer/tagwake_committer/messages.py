"""The words of commits and pull requests. What a person typed is kept to one line, and in Markdown to a code span."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from tagwake.model.kinds import WorkloadKey
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import digest_of, path_and_name
from tagwake.model.stamp import Intent
from tagwake.rules.gates import except_days, window
from tagwake.rules.gates.after import upstreams_of
from tagwake.rules.history.people import approvers_of, how_it_passed
from tagwake_committer.branch import TRAILER
from tagwake_committer.subjects import Item, Unit

_MOST_ROWS = 100


def title_of(units: Sequence[Unit]) -> str:
    items = [each for unit in units for each in unit.items]
    intents, images = {each.order.intent for each in items}, {_short(each.order.image) for each in items}
    whom = f"{units[0].id.short} in {units[0].id.namespace}"
    if len(units) > 1 and (count := len({each.entry.key for each in items})) > 1:
        whom = f"{count} workloads"
    state = items[0].order.group if len(units) == 1 and not units[0].is_way_back else None
    what = images.pop() if len(images) == 1 else state.release.name if state else ""
    if intents == {Intent.WAY_BACK}:
        return f"Take {whom} back" + (f" to {what}" if what else "")
    if intents == {Intent.PIN}:
        return f"Pin {whom} to {what or 'the digests that run'}"
    return f"Release {what or 'new images'} to {whom}"


def commit_message(units: Sequence[Unit]) -> str:
    """Each proposal has a trailer, by which a new process knows what was committed and then reverted."""
    items = [each for unit in units for each in unit.items]
    lines = [f"{_name(each)}: {_one_line(each.in_git)} -> {each.order.image}" for each in items]
    trailers = [f"{TRAILER}: {each.order.id}" for each in items if each.order.id]
    return "\n\n".join(filter(None, (title_of(units), "\n".join(lines), "\n".join(trailers)))) + "\n"


def request_text(unit: Unit, now: datetime) -> str:
    rows = [f"| {_code(_name(e))} | {_code(e.in_git)} | {_code(e.order.image)} |" for e in unit.items[:_MOST_ROWS]]
    table = "\n".join(["| Container | From | To |", "|---|---|---|", *rows])
    notes = dict.fromkeys(note for each in unit.items for note in _notes(each, now))
    if unit.is_way_back:
        ending = "**A bad image keeps running until this is merged.** The branch refused tagwake's own commit."
    elif any(each.order.intent is Intent.RELEASE for each in unit.items):
        ending = "Its gates have passed. Merging releases it, and closing this rejects the version."
    else:
        ending = "This pins a bare tag to a digest. Releases follow once it is merged."
    return "\n\n".join(filter(None, (table, "\n".join(f"- {each}" for each in notes), ending)))


def _notes(item: Item, now: datetime) -> Iterator[str]:
    entry, image, rules = item.entry, item.order.image, item.entry.asked.rules
    if item.order.intent is not Intent.RELEASE:
        return
    passed = how_it_passed(entry, image, now)
    if not (passed and passed.startswith("a hot fix")):
        yield from (f"Proven on {_code(WorkloadKey.parse(each).as_typed)}." for each in upstreams_of(entry))
    if passed:
        approvers = approvers_of(entry, fingerprint_of(image))
        yield f"Approval: {_code(passed)}" + (
            f", because {_code(approvers.reason)}." if approvers and approvers.reason else "."
        )
    if window.KEY.of(rules) or except_days.KEY.of(rules):
        yield "Its windows do not bind the merge: it is applied whenever it is merged."


def _name(item: Item) -> str:
    workload = item.entry.workload
    return f"{workload.namespace}/{workload.short} {item.order.container.label}"


def _short(image: str) -> str:
    return path_and_name(image)[1] + (f"@{fingerprint_of(image)[:12]}" if digest_of(image) else "")


def _one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text[:400])


def _code(text: str) -> str:
    """A code span mentions nobody, links nowhere and closes no issue."""
    return "`" + _one_line(text).translate(str.maketrans("`|<", "'/(")) + "`"
