"""Reads the targets from TAGWAKE_NOTIFY and TAGWAKE_NOTIFY_NAME. A URL is a secret, so messages name its `place`."""

import hashlib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from tagwake.model.text import stray_character

VARIABLE = "TAGWAKE_NOTIFY"

_SCHEME = r"[a-z][a-z0-9+]*://"
# Apprise's URLs hold lists with commas, so a comma or semicolon separates only where a scheme follows.
_SEPARATOR = re.compile(rf"\s+|[,;](?=[\"']?{_SCHEME})", re.IGNORECASE)
_COMMENT = re.compile(r"(^\s*#|\s#(\s|$)).*")  # a # that touches a word may name a channel
# As Slack, Discord, Teams and Google Chat hand them out. None of them takes a CloudEvent. Teams' hosts for US
# Government and China are in Power Automate's docs, "IP address configuration".
_CHAT_HOOK = re.compile(
    r"https://(hooks\.slack(-gov)?\.com|([\w-]+\.)?discord(app)?\.com|chat\.googleapis\.com"
    r"|[\w.-]+\.(logic\.azure\.(com|us|cn)|webhook\.office(365)?\.(com|us)|appsplatform\.us"
    r"|powerplatform\.(com|microsoft\.us|partner\.microsoftonline\.cn))|outlook\.office(365)?\.com)(:443)?/",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Target:
    """One URL, and every variable that holds it."""

    url: str = field(repr=False)
    place: str  # where it is first written, such as TAGWAKE_NOTIFY[2]
    variables: frozenset[str]
    problem: str | None = None  # it is no URL, or may be only the start of one

    @property
    def consumer(self) -> str:
        """The name of its consumer.

        It comes from the URL, so a target that moves to another place keeps its offsets.
        """
        return "notify-" + hashlib.sha256(self.url.encode()).hexdigest()[:12]

    @property
    def is_chat(self) -> bool:
        return not self.url.lower().startswith(("http://", "https://")) or bool(_CHAT_HOOK.match(self.url))

    @property
    def routes(self) -> list[str]:
        """The `notify` names that it is limited to. Empty if it gets every workload's outcomes."""
        names = (each.removeprefix(f"{VARIABLE}_").lower() for each in self.variables)
        return [] if VARIABLE in self.variables else sorted(names)

    def gets(self, notify: str | None) -> bool:
        """Whether it receives the outcomes of a workload with this `notify` name."""
        return VARIABLE in self.variables or (notify is not None and variable_for(notify) in self.variables)


def variable_for(notify: str) -> str:
    return f"{VARIABLE}_{re.sub('[^A-Z0-9]', '_', notify.upper())}"


def read_targets(environment: Mapping[str, str]) -> list[Target]:
    targets: dict[str, Target] = {}
    for name in sorted(each for each in environment if each == VARIABLE or each.startswith(f"{VARIABLE}_")):
        variable = name if name == VARIABLE else variable_for(name.removeprefix(f"{VARIABLE}_"))
        places = (f"{name}[{position}]" for position in itertools.count(1))
        for words in _lines(environment[name]):
            line = list(zip(words, places, strict=False))
            problems = [_problem(url, place) for url, place in line]
            # A URL with a space in it falls apart into a good word and a bad one, and neither may be used.
            for (url, place), own, following in zip(line, problems, [*problems[1:], None], strict=False):
                earlier = targets.get(url, Target(url, place, frozenset(), own or following))
                targets[url] = replace(earlier, variables=earlier.variables | {variable})
    return list(targets.values())


def _problem(url: str, place: str) -> str | None:
    if re.match(f"{_SCHEME}.", url, re.IGNORECASE) and url.isprintable():
        return None
    advice = stray_character(url) or "write a space in a URL as %20"
    return f"{place} is not a URL such as https://… or slack://…; {advice}"


def _lines(text: str) -> Iterator[list[str]]:
    """Yield the words of each line, without its comment."""
    for line in text.splitlines():
        words = (word.strip(",\"'") for word in _SEPARATOR.split(_COMMENT.sub("", line)))
        yield list(filter(None, words))
