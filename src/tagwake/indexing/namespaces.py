"""A Namespace's defaults and its freeze, as part of each entry there."""

from collections.abc import Collection

from tagwake.annotations.freeze import parse_freeze
from tagwake.annotations.rollout import MAX_CHARACTERS, rules_of
from tagwake.annotations.unknown import misspelt_name
from tagwake.model.base import replace
from tagwake.model.entry import Entry
from tagwake.model.names import FREEZE, LAST_ORDER, ROLLOUT
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.model.workload import Metadata


def namespace_rules(namespace: Metadata) -> NamespaceRules:
    """Return a Namespace's annotations. Every entry there carries them, so one that is too long is cut."""
    names = (ROLLOUT, FREEZE, LAST_ORDER)
    rollout, freeze, order = (
        text and text[: MAX_CHARACTERS + 1] for text in map((namespace.annotations or {}).get, names)
    )
    rules = NamespaceRules(rollout, freeze, None, misspelt_name(namespace, names), order)
    return NO_NAMESPACE_RULES if rules == NO_NAMESPACE_RULES else rules


def in_namespace(entry: Entry, namespace: NamespaceRules) -> Entry:
    """Return the same entry under these rules. It needs no workload, so a Namespace's change costs no read."""
    asked = entry.asked
    if asked.namespace == namespace or not asked.triggers:
        return entry
    rules = rules_of(entry.guard_values.annotations.get(ROLLOUT), namespace, asked.misspelt)
    problems = tuple(each for each in asked.problems if not (asked.rules and each == asked.rules.problem))
    problems += (rules.problem,) if rules and rules.problem else ()
    freeze = parse_freeze(namespace.freeze)
    return replace(entry, asked=replace(asked, problems=problems, rules=rules, namespace=namespace, freeze=freeze))


ALL = ""  # in place of a name
_UNREAD = "its Namespace has not been read yet, and may have rules or a freeze"
_REQUIRED = (
    "the indexer may not read its Namespace, which may have rules or a freeze; let it list and watch namespaces, "
    "or start it with --no-require-namespace-rules"
)
_OUT_OF_SIGHT = (
    "its Namespace had rules or a freeze, and the indexer may no longer read it; let it list and watch namespaces"
)


class KnownNamespaces:
    """Where a Namespace's rules are in doubt, it gives a problem that holds its releases."""

    def __init__(self, *, required: bool) -> None:
        self._required = required
        self._last: dict[str, NamespaceRules] = {}  # only of those that have any
        self._read: dict[str, str] = {}  # their uids
        self._forbidden: set[str] = set()

    def rules(self, name: str) -> NamespaceRules:
        last = self._last.get(name, NO_NAMESPACE_RULES)
        if name in self._read or not name:
            return last
        if not self.is_settled(name):
            return replace(last, problem=_UNREAD)
        if replace(last, last_order=None) != NO_NAMESPACE_RULES:
            return replace(last, problem=_OUT_OF_SIGHT)
        return NamespaceRules(problem=_REQUIRED) if self._required else NO_NAMESPACE_RULES

    def uid(self, name: str) -> str:
        return self._read.get(name, "")

    def is_settled(self, name: str) -> bool:
        """Whether a Namespace has been read, or may not be. An object outside any has none to wait for."""
        return name in self._read or not name or not self._forbidden.isdisjoint((name, ALL))

    def inherit(self, name: str, carried: NamespaceRules) -> None:
        """Remember a Namespace's rules from an entry that an earlier leader published."""
        if replace(carried, problem=None) != NO_NAMESPACE_RULES:
            self._last[name] = replace(carried, problem=None)

    def put(self, name: str, rules: NamespaceRules, uid: str = "") -> bool:
        """Record a Namespace's rules, and return whether they have changed."""
        before = self.rules(name)
        self._read[name] = uid
        self._last.pop(name, None)
        self.inherit(name, rules)
        return rules != before

    def remove(self, name: str) -> None:
        self._read.pop(name, None)
        self._last.pop(name, None)

    def listed(self, scope: str, names: Collection[str]) -> None:
        self._forbidden.discard(scope)
        for name in {scope} if scope else {*self._read, *self._last}:
            if name not in names:
                self.remove(name)

    def forbidden(self, scope: str) -> None:
        self._forbidden.add(scope)
        self._read = {name: uid for name, uid in self._read.items() if scope not in (name, ALL)}
