"""The progress of a wait: one line that is written over on a terminal, and a line for each change elsewhere."""

import shutil
import sys
from collections import Counter
from collections.abc import Mapping

import click

from tagwake.status.wait import Stage, WaitStatus
from tagwake_cli.render.terminal import printable, warn

_CLEAR_LINE = "\r\x1b[K"


class Progress:
    """Shows how a wait goes, on standard error, so that standard output has the result alone."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._said: dict[str, WaitStatus] = {}

    def show(self, statuses: Mapping[str, WaitStatus]) -> None:
        """Show the statuses, which are by each workload's name."""
        if self._is_terminal:
            line = printable(tally(statuses))[: shutil.get_terminal_size().columns - 1]
            click.echo(_CLEAR_LINE + line, err=True, nl=False)
            return
        for name, each in statuses.items():
            if self._said.get(name) != each and each.stage is not Stage.FAILED:
                warn(f"{name}: {each.word}" + (f": {each.reason}" if each.stage is Stage.WAITING else ""))
        self._said = dict(statuses)

    def close(self) -> None:
        if self._is_terminal:
            click.echo(_CLEAR_LINE, err=True, nl=False)


def tally(statuses: Mapping[str, WaitStatus]) -> str:
    done = sum(each.stage is Stage.DONE for each in statuses.values())
    words = Counter(map(_word, statuses.values()))
    return f"{done} of {len(statuses)} done: " + ", ".join(f"{count} {word}" for word, count in sorted(words.items()))


def _word(status: WaitStatus) -> str:
    return f"{status.word} ({', '.join(each.gate for each in status.held.gates)})" if status.held else status.word
