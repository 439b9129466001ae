"""`tagwake.dev/follow`: one rule a line, `CONTAINER[=IMAGE] [POLICY]`."""

import re
from functools import lru_cache

from tagwake.annotations.triggers import MAX_TRIGGERS, Parsed, Rule, Selector
from tagwake.errors import BadInput, quoted
from tagwake.model.names import FOLLOW
from tagwake.model.reference import parse_reference
from tagwake.model.text import stray_character
from tagwake.rules.policies import make_policy

_LINE = re.compile(r"(?P<target>[^ =]+)(?: ?= ?(?P<image>[^ ]*))?(?: (?P<policy>.+))?")
_TARGET = re.compile(r"\*|containers\[(?P<index>[0-9]{1,6})\]|(?P<volume>volume/)?(?P<name>[a-z0-9][a-z0-9-]{0,62})")
_ANY_VERSION = ("0.0.0",)
_ONE_A_LINE = "write one rule a line, in a YAML block that starts with |"


@lru_cache(maxsize=1024)
def parse_follow(text: str) -> Parsed:
    rules: dict[Selector | None, Rule] = {}
    problems: list[str] = []
    for number, raw in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not (line := re.split(r"(?:^| )#", " ".join(raw.split()))[0]):
            continue
        if len(rules) + len(problems) == MAX_TRIGGERS:
            return Parsed(problems=(f"{FOLLOW}: it has more than {MAX_TRIGGERS} rules",))
        try:
            rule = _rule(f"line {number}", line)
            if (first := rules.setdefault(rule.selector, rule)) is not rule:
                raise BadInput(f"{first.place} already has a rule for that container")
        except BadInput as error:
            problems.append(f"{FOLLOW}: line {number}: {error}")
    if problems:
        return Parsed(problems=tuple(problems))
    policies = ((rule.place, make_policy(rule.policy, _ANY_VERSION)) for rule in rules.values() if rule.policy)
    warnings = tuple(f"{place}: {warning}" for place, policy in policies for warning in policy.warnings())
    return Parsed(tuple(rules.values()), warnings=warnings)


def _rule(place: str, line: str) -> Rule:
    if stray := stray_character(line):
        raise BadInput(stray)
    found = _LINE.fullmatch(line)
    target = _TARGET.fullmatch(found["target"]) if found else None
    if not (found and target):
        raise BadInput(f"{quoted(line)} must start with * or a container's name, as in web=ghcr.io/acme/web:prod")
    image, policy = found["image"], found["policy"]
    if re.search(r"[ ,;][a-z][a-z0-9-]*=", line):
        raise BadInput(f"{quoted(line)} holds several rules: {_ONE_A_LINE}")
    if image is not None:
        reference = parse_reference(image)
        if reference.digest:
            raise BadInput(f"{quoted(image)} has a digest, which never moves: name a tag")
        if reference.tag and policy:
            raise BadInput(f"{quoted(image)} has a tag, but the policy picks the tag: leave one out")
    if policy:
        make_policy(policy, _ANY_VERSION)
    if target["index"]:
        selector = Selector("containers", index=int(target["index"]))
    else:
        selector = Selector("volumes" if target["volume"] else "containers", name=target["name"])
    return Rule(place, selector, name=image, policy=policy)
