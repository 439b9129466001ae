"""Puts a table between its markers in docs/performance.md."""

import re


def with_table(page: str, name: str, table: str, *, whole: bool) -> str:
    """Of a table that was not measured `whole`, the other rows stay. A row is known by its first cell."""
    found = re.search(rf"(?s)<!-- {name} -->\n(.*?)<!-- end {name} -->", page)
    if not found:
        raise ValueError(f"the page has no markers <!-- {name} --> and <!-- end {name} -->")
    lines = table.splitlines()
    if not whole:
        lines = list({line.partition(" | ")[0]: line for line in [*found[1].splitlines(), *lines]}.values())
    return page[: found.start(1)] + "".join(f"{line}\n" for line in lines) + page[found.end(1) :]
