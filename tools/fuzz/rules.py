"""The annotations: each text is tried as `tagwake.dev/follow`, as `tagwake.dev/rollout` and as OpenShift's triggers."""

import json
import re

from tagwake.annotations.follow import parse_follow
from tagwake.annotations.openshift import TRIGGER_LIST, parse_triggers, read_triggers
from tagwake.annotations.rollout import MAX_CHARACTERS, parse_rollout
from tagwake.annotations.triggers import MAX_TRIGGERS, Parsed
from tagwake.indexing.entries import entry_for
from tagwake.model.base import replace
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Delta
from tagwake.model.kinds import kind_of
from tagwake.model.names import FOLLOW, ROLLOUT, TRIGGERS
from tagwake.model.rollout import RolloutRules
from tagwake.model.workload import read_workload
from tagwake.wire.entries import decode_entry, encode_entry
from tools.fuzz.cases import cases, strings_in
from tools.fuzz.messages import accepted, check_message

_KIND = kind_of("apps/v1", "Deployment")
_POD = {"containers": [{"name": "web", "image": "acme/web:1.2.3"}, {"name": "log", "image": "log"}]}


def seeds() -> list[str]:
    objects = filter(None, (case["object"] for case in cases("index") + cases("react")))
    annotations = (each["metadata"].get("annotations") or {} for each in objects)
    triggers = sorted({each[TRIGGERS] for each in annotations if TRIGGERS in each})
    policies = sorted({f"web=acme/web {case['rule']}" for case in cases("tags")})
    texts = strings_in("annotations/test_rollout.py", "annotations/test_gate_rules.py", "indexing/test_spellings.py")
    # Those files do not spell these out, and mutation is slow to find them.
    rare = ["notify: payments", "web=acme/web:prod semver:*", f"web=acme/web@sha256:{'0' * 64}"]
    return triggers + policies + texts + rare


def check(text: str) -> bool:
    # Rollout rules have a lower limit, and a long text would only ever meet that.
    rollouts = {text, text[:MAX_CHARACTERS]}
    return any([_check_follow(text), _check_triggers(text), *map(_check_rollout, rollouts)])


def _check_follow(text: str) -> bool:
    parsed = parse_follow(text)
    if not _is_usable(parsed):
        return False
    assert len({rule.selector for rule in parsed.rules}) == len(parsed.rules)
    assert parse_follow(f"{text}\n# a comment\n") == parsed
    _check_entry({FOLLOW: text})
    return True


def _check_triggers(text: str) -> bool:
    if not _is_usable(parse_triggers(text, _KIND.pod_spec)):
        return False
    triggers, _ = read_triggers(text)
    written = json.dumps(TRIGGER_LIST.dump_python(triggers, by_alias=True))
    assert read_triggers(written) == (triggers, [])
    _check_entry({TRIGGERS: text})
    return True


def _check_rollout(text: str) -> bool:
    rules = parse_rollout(text)
    as_defaults = parse_rollout("", text)
    if rules.problem:
        check_message(rules.problem)
        # Rules that cannot be read hold releases, and no half of them is used.
        assert replace(rules, problem=None) == RolloutRules()
        assert as_defaults.problem
        return False
    assert as_defaults == parse_rollout(text, text) == rules
    _check_entry({FOLLOW: "web", ROLLOUT: text})
    return rules != RolloutRules()


def _is_usable(parsed: Parsed) -> bool:
    for message in (*parsed.problems, *parsed.warnings):
        check_message(message)
    assert not (parsed.problems and parsed.rules)
    assert len(parsed.rules) <= MAX_TRIGGERS
    return bool(parsed.rules)


def _check_entry(annotations: dict[str, str]) -> None:
    """What the indexer makes of the annotations is what a reactor reads."""
    if re.search("[\ud800-\udfff]", "".join(annotations.values())):
        return  # an API server serves only UTF-8
    metadata = {"name": "web", "namespace": "shop", "annotations": annotations}
    workload = accepted(read_workload, {"metadata": metadata, "spec": {"template": {"spec": _POD}}}, _KIND.pod_spec)
    if workload is None or not (entry := entry_for(_KIND, workload, IndexerConfig())):
        return
    for problem in (*entry.asked.problems, *(each.problem for each in entry.triggers if each.problem)):
        check_message(problem)
    assert decode_entry(entry.key, encode_entry(Delta.ADDED, entry)) == entry
