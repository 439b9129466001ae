"""A Namespace's defaults and its freeze, as part of each entry there."""

from tagwake.model.entry import Entry
from tagwake.model.names import FREEZE, ROLLOUT
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.model.value import replace
from tagwake.model.workload import Metadata
from tagwake.rules.indexing.annotations.unknown import unknown_annotations
from tagwake.wire.freeze import parse_freeze
from tagwake.wire.rollout import MAX_CHARACTERS, rules_of


def namespace_rules(namespace: Metadata) -> NamespaceRules:
    """Every entry there carries the texts, so no more is kept of one than shows that it is too long."""
    rollout, freeze = ((namespace.annotations or {}).get(name) for name in (ROLLOUT, FREEZE))
    if rollout is None and freeze is None:
        return NO_NAMESPACE_RULES
    return NamespaceRules(rollout and rollout[: MAX_CHARACTERS + 1], freeze and freeze[: MAX_CHARACTERS + 1])


def namespace_warnings(namespace: Metadata) -> tuple[str, ...]:
    return unknown_annotations(namespace.annotations or (), (ROLLOUT, FREEZE))


def in_namespace(entry: Entry, namespace: NamespaceRules) -> Entry:
    """The same entry under these rules. It needs no workload, so a Namespace's change costs no read."""
    asked = entry.asked
    if asked.namespace == namespace or not asked.triggers:
        return entry
    rules = rules_of(entry.guard_values.annotations.get(ROLLOUT), namespace)
    problems = tuple(each for each in asked.problems if not (asked.rules and each == asked.rules.problem))
    problems += (rules.problem,) if rules and rules.problem else ()
    freeze = parse_freeze(namespace.freeze)
    return replace(entry, asked=replace(asked, problems=problems, rules=rules, namespace=namespace, freeze=freeze))
