"""Which of an entry's sources are withheld, because its own logins are not known to read them."""

from collections.abc import Mapping

from tagwake.model.entry import Entry
from tagwake.model.source import SourceKey

UNCHECKED = ""


def checked_sources(entry: Entry) -> set[SourceKey]:
    """Return the sources that the entry must be able to read by itself."""
    if not entry.observed.config.own_logins:
        return set()
    return {each.source.key for each in entry.triggers if each.source and entry.polls(each.source)}


def with_access(entry: Entry, old: Entry | None) -> Entry:
    """Return the entry with every source withheld, but for what is known from an old entry with the same logins."""
    withheld = dict.fromkeys(sorted(checked_sources(entry)), UNCHECKED)
    if withheld and old and old.observed.access == entry.observed.access:
        for source in checked_sources(old) & withheld.keys():
            withheld = after_check(withheld, source, old.observed.withheld.get(source))
    return entry.with_withheld(withheld)


def after_check(withheld: Mapping[SourceKey, str], source: SourceKey, cause: str | None) -> dict[SourceKey, str]:
    """Return what is withheld once a source has been tried. With no cause, it can be read."""
    others = {key: text for key, text in withheld.items() if key != source}
    return others if cause is None else others | {source: cause}
