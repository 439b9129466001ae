"""Printing. Text from a cluster or a file never reaches the terminal as control characters."""

import json
import os
import sys
from collections.abc import Iterable, Sequence

import click

SHOWN_FAULTS = 20  # of one input; the rest are counted


def printable(text: object) -> str:
    """Return the text with its control characters escaped."""
    if (whole := str(text)).isprintable():
        return whole
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in whole)


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(line: str = "") -> None:
    click.echo(printable(line))


def warn(line: str) -> None:
    """Print a line to standard error."""
    click.echo(printable(line), err=True)


def say_warning(text: str) -> None:
    warn(f"warning: {text}")


def say_data(document: object, output: str, *, in_stream: bool = False) -> None:
    """Print a document as `-o json` or `-o yaml` asks. In a stream, JSON takes one line and YAML starts with `---`."""
    text = json.dumps(document, indent=None if in_stream else 2)
    if output == "yaml":
        import yaml

        text = yaml.dump(
            json.loads(text), Dumper=yaml.CSafeDumper, sort_keys=False, explicit_start=in_stream, width=2**20
        )
    click.echo(text.removesuffix("\n"))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([printable(cell or "-") for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("   ".join(map(str.ljust, line, widths)).rstrip())


def scope_in_words(namespace: str) -> str:
    return f"the namespace {namespace}" if namespace else "any namespace"


def say_section(title: str, lines: Sequence[str]) -> None:
    """Print a title and its lines, or nothing if there are no lines."""
    if lines:
        say()
        say(f"{title}:")
        for line in lines:
            say(f"  {line}")
