"""The stamp as an annotation's text."""

import sys
from functools import lru_cache

from pydantic import TypeAdapter, ValidationError

from tagwake.model.source import SourceKey
from tagwake.model.stamp import Applied, Intent, Phase, Proposal, Stamp
from tagwake.wire import v1
from tagwake.wire.groups import load_state, stored_state

STAMP_ADAPTER = TypeAdapter(dict[str, v1.Applied])
_STANDINGS = {Phase.ON_TRIAL: "trial", Phase.PROVEN: "proven"}  # `left` tells the other two apart
_PHASES: dict[str | None, Phase] = {text: phase for phase, text in _STANDINGS.items()}


@lru_cache(maxsize=1024)  # the followers of a tag mostly have the same text, and so share one stamp
def parse_stamp(text: str) -> Stamp | None:
    try:
        stored = STAMP_ADAPTER.validate_json(text)
    except ValidationError:
        return None
    return {label: _load(applied) for label, applied in stored.items()}


def own_stamp(text: str | None, *, copied: bool) -> Stamp:
    """Read a workload's stamp. It is empty if there is none, it cannot be read, or it came from another object."""
    if text is None or copied:
        return {}
    return parse_stamp(text) or {}


def format_stamp(stamp: Stamp) -> str:
    stored = {label: _stored(applied) for label, applied in stamp.items()}
    return STAMP_ADAPTER.dump_json(stored, exclude_none=True).decode()


def _load(a: v1.Applied) -> Applied:
    return Applied(
        source=SourceKey.parse(a.source),
        image=sys.intern(a.image),
        time=a.time,
        offset=a.offset,
        previous=a.previous,
        revision=a.revision,
        healthy=a.healthy,
        healthy_before=a.healthy_before,
        phase=_PHASES.get(a.standing) or (Phase.APPLIED if a.left is None else Phase.RESTORED),
        rolled_back_from=a.left,
        appeared=a.appeared,
        group=load_state(a.group) if a.group else None,
        in_git=bool(a.git),
        proposals=tuple(Proposal(Intent(p.intent), _load(p.record), p.replaces, p.time) for p in a.proposed or ()),
    )


def _stored(a: Applied) -> v1.Applied:
    return v1.Applied(
        source=str(a.source),
        image=a.image,
        time=a.time,
        offset=a.offset,
        previous=a.previous,
        revision=a.revision,
        healthy=a.healthy,
        healthy_before=a.healthy_before,
        standing=_STANDINGS.get(a.phase),
        left=a.rolled_back_from,
        appeared=a.appeared,
        group=stored_state(a.group) if a.group else None,
        git=a.in_git or None,
        proposed=[v1.Proposal(p.intent.value, _stored(p.record), p.time, p.replaces) for p in a.proposals] or None,
    )
