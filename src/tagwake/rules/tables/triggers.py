"""The trigger cache: the triggers topic, folded into each workload's last entry."""

from collections.abc import Collection

from tagwake.model.entry import Entry
from tagwake.model.source import SourceKey

_Followed = set[tuple[SourceKey, str | None]]  # sources, each with its policy


class TriggerCache:
    """Entries by key, with an index by source and policy, so that finding a tag's followers is never a scan."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self._followers: dict[SourceKey, dict[str | None, dict[str, None]]] = {}  # then by policy: ordered sets of keys

    def put(self, key: str, entry: Entry | None) -> None:
        old = self.entries.get(key)
        if not (old and entry and old.triggers == entry.triggers):
            self._refile(key, _followed(old), _followed(entry))
        if entry is None:
            self.entries.pop(key, None)
        else:
            self.entries[key] = entry

    def is_followed(self, source: SourceKey) -> bool:
        return source in self._followers

    def rules(self, repository: SourceKey) -> list[str]:
        """Return the distinct policies on a repository, as they are written."""
        return [rule for rule in self._followers.get(repository, {}) if rule]

    def followers(self, source: SourceKey, rules: Collection[str] | None = None) -> list[str]:
        """Return the keys of a source's followers. `rules` keeps only those with one of these policies."""
        by_rule = self._followers.get(source, {})
        groups = by_rule.values() if rules is None else (by_rule.get(rule, {}) for rule in rules)
        return list(dict.fromkeys(key for keys in groups for key in keys))

    def affected_by(self, source: SourceKey, rules: Collection[str] | None = None) -> list[str]:
        """Return the keys of those that follow this tag, or have a policy on its repository."""
        by_policy = self.followers(source.without_tag(), rules)
        return self.followers(source) + by_policy if source.tag else by_policy

    def _refile(self, key: str, before: _Followed, after: _Followed) -> None:
        for source, rule in before - after:
            by_rule = self._followers[source]
            del by_rule[rule][key]
            if not by_rule[rule]:
                del by_rule[rule]
            if not by_rule:
                del self._followers[source]
        for source, rule in after - before:
            self._followers.setdefault(source, {}).setdefault(rule, {})[key] = None


def _followed(entry: Entry | None) -> _Followed:
    return {(t.source.key, t.source.policy) for t in entry.triggers if t.source} if entry else set()
