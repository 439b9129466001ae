"""A group as one thing: in words, for `status` and `explain`, and as JSON."""

from collections.abc import Iterator

from tagwake.model.group import GroupRelease
from tagwake.model.workload import Json
from tagwake.rules.gates.table import GateName
from tagwake.rules.reasons import time_in_words
from tagwake.status.groups import GroupSummary, gates_of
from tagwake.status.workload import HeldRelease
from tagwake_cli.render.rows import held_json


def group_in_lines(group: GroupSummary, *, with_all_offers: bool = False) -> Iterator[str]:
    """Yield where a group stands, and then, indented, what waits and why."""
    yield group.in_words()
    if group.status.problem:
        yield f"  {group.status.problem}"
    for offer in group.status.offers if with_all_offers else group.status.offers[:1]:
        gates = gates_of(offer)
        if gates[0].gate is GateName.REJECTED:
            yield f"  {gates[0].reason}"
        else:
            until = f" until {time_in_words(offer.rolls_at)}" if offer.rolls_at else ""
            yield f"  {group.name_of(offer.release)} is held{until}"
            yield from (f"    {each.gate}: {each.reason}" for each in gates)


def group_json(group: GroupSummary) -> Json:
    def release_json(release: GroupRelease) -> Json:
        images = {each.source.name: each.digest for each in release.images}
        return {"version": group.version_of(release), "digest": release.digest, "images": images}

    state = group.state
    return {
        "key": group.id.key,
        "release": release_json(state.release) | {"job": state.release.job or None} if state else None,
        "proven": bool(state and state.is_proven),
        "problem": group.status.problem,
        "offers": [
            release_json(each.release) | held_json(HeldRelease(each.release.digest, gates_of(each), each.rolls_at))
            for each in group.status.offers
        ],
    }
