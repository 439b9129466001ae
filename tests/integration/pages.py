"""Runs the commands of a page of the manual, and compares what they print with what it shows."""

import contextlib
import re

from tests.support import ROOT
from tools.playground.terminal import COLOUR
from tools.sandbox.process import until

LEFT_OUT = "…"
ONLY_LOOKS = ("tagwake status", "tagwake history", "tagwake where", "tagwake explain", "kubectl get")
# Digests are not among these: the same pushes give the same ones.
VARYING = {
    r"127\.0\.0\.1:\d+": "HOST",
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d": "TIME",
    r"\b(\d+[ms])+\b": "AGE",
    r"\b(web|worker)-\w+-\w{5}\b": "POD",
    r"Approval [\w-]+": "APPROVAL",
    r"/\S+/activate": "ACTIVATE",
    r"(?<=\S) +": " ",
}


def steps(page):
    """Each command, with the output that the page shows."""
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return [step.split("\n", 1) for block in blocks for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]


def steady(text):
    text = COLOUR.sub("", text)
    for pattern, name in VARYING.items():
        text = re.sub(pattern, name, text)
    return text


def matches(shown, printed):
    lines = [r"(.*\n)*" if line == LEFT_OUT else re.escape(f"{line}\n") for line in steady(shown).splitlines()]
    return re.fullmatch("".join(lines), steady(printed)) is not None


async def check(terminal, command, shown):
    """A reader is slower than the cluster, so a command that only looks may be repeated."""
    results = []

    async def prints_it():
        results.append(await terminal.run(command))
        return matches(shown, results[-1].out) or not command.startswith(ONLY_LOOKS)

    with contextlib.suppress(TimeoutError):
        await until(prints_it, command, timeout=60, every=0.3)
    last = results[-1]
    assert matches(shown, last.out), f"$ {command}\n{last.out}\nbut the page shows\n{shown}"
    assert last.code == 0, command
