"""`group`: no member gets a version that another lacks or is held from. `rules/groups/` weighs that for them all."""

import re

from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Entry
from tagwake.model.facts import FactKey
from tagwake.rules.gates.keys import NO_NAMES, Key
from tagwake.rules.reasons import GateReason, Outlook


class Reasons(GateReason):
    """Why this gate holds a release."""

    NOT_WEIGHED = "it is not known what {group} may take, as {cause}", Outlook.A_FACT
    VERSION_UNREAD = "its revision label has yet to be read", Outlook.A_FACT
    VERSION_UNREADABLE = "its revision label cannot be read: {cause}", Outlook.MENDING
    INCOMPLETE = "the version {version} is not yet in {sources}"
    NOT_AT_PRESENT = "{group} is at {version}, which is not known to be in {source}, so it joins at the next version"
    MEMBER_PAUSED = "{member} is paused; to lift that, run: {resume}"
    MEMBER_BROKEN = "{member} must be mended first: {problem}", Outlook.MENDING
    MEMBER_WAITS = "{member} waits for its registry's answer for {source}", Outlook.A_FACT
    MEMBER_NOT_FOUND = "the committer has yet to find {member} in Git", Outlook.A_FACT
    MEMBER_BEHIND = "{member} has yet to get {version}, which the others have"
    MEMBER_AHEAD = "{member} cannot take it, since {cause}", Outlook.HOPELESS


_NAME = re.compile(rf"(?!(?:none|{NO_NAMES})$)[a-z]([a-z0-9-]{{0,61}}[a-z0-9])?")


def _parse(text: str) -> str:
    name = text.lower().removeprefix("group/")
    if name != "none" and not _NAME.fullmatch(name):
        raise BadInput(
            f"{quoted(text)} is not none, or a name of up to 63 letters, digits and '-', with a letter first"
        )
    return "" if name == "none" else name


KEY = Key(
    "group",
    _parse,
    "",
    "The workloads of a namespace that have this name move from version to version as one. none lifts a default.",
    {"type": "string", "pattern": f"^(none|{_NAME.pattern})$"},
)


def needs(entry: Entry) -> list[FactKey]:
    return [FactKey.group(entry.group.key)] if entry.group else []
