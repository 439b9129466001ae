"""The targets by name."""

from collections.abc import Callable
from typing import NamedTuple

from tools.fuzz import durations, rules, tags, windows


class Target(NamedTuple):
    check: Callable[[str], bool]  # whether the text was accepted, so that its properties were checked
    seeds: Callable[[], list[str]]


TARGETS = {
    "rules": Target(rules.check, rules.seeds),
    "windows": Target(windows.check, windows.seeds),
    "durations": Target(durations.check, durations.seeds),
    "tags": Target(tags.check, tags.seeds),
}
