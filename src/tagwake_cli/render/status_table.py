"""The rows of `status` as lines of text: within 120 columns, or wide and whole.

Where a table is too wide, images give way first, down to their digests. Names that still do not fit go on a line of
their own above their row, so no name is ever shortened.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

import click

from tagwake.model.base import Value
from tagwake.model.health import HealthState
from tagwake.model.reference import digest_of
from tagwake.rules.reasons import State
from tagwake.status.versions import short_version, start_of_hash
from tagwake.status.wording import short_image
from tagwake.status.workload import OK_STATES, ON_ITS_WAY
from tagwake_cli.render.rows import Row, serving_in_words, source_in_words
from tagwake_cli.render.terminal import printable
from tagwake_cli.render.text import WIDTH, age_in_words, pieces, width_of

Cells = dict[str, str]  # by the column's title
Widths = Mapping[str, int]

_GAP = 2
_DIGITS = 12
_NAMES = ("NAMESPACE", "WORKLOAD", "CONTAINER")
_IMAGES = ("WANTED", "NEXT")
_ROOM_TO_CHANGE = {"STATE": len(State.CURRENT), "HEALTH": len(HealthState.UNPROVEN), "AGE": len("9m59s")}
_COLOURS: dict[str, str] = {
    **{state: "red" for state in State if state not in OK_STATES},
    **dict.fromkeys((*ON_ITS_WAY, State.PAUSED, State.GATED, HealthState.ROLLING, HealthState.SOAKING), "yellow"),
    State.CURRENT: "green",
    HealthState.HEALTHY: "green",
    HealthState.FAILED: "red",
}


class Table(Value):
    """Which columns are shown, and how."""

    is_wide: bool = False
    has_namespaces: bool = False
    has_times: bool = False  # for a watch
    has_colour: bool = False

    def cells(self, rows: Sequence[Row], now: datetime) -> list[Cells]:
        has_containers = len({each.workload.key for each in rows}) < len(rows)
        left_out = {"NAMESPACE": not self.has_namespaces, "CONTAINER": not has_containers}
        left_out["VERSION"] = not any(each.has_label_version for each in rows)  # a policy's is in the image's name
        time = {"TIME": f"{now:%TZ}"} if self.has_times else {}
        whole = (_wide(each, now) if self.is_wide else _narrow(each, now) for each in rows)
        return [
            time
            | {title: printable(text or "-") for title, text in each.items() if self.is_wide or not left_out.get(title)}
            for each in whole
        ]

    def widths(self, rows: Sequence[Cells]) -> Widths:
        """Return each column's width. Unless the table is wide, they fit within 120 columns."""
        widths = {title: max(len(title), *(width_of(each[title]) for each in rows)) for title in rows[0]}
        if self.has_times:  # so that later rows usually fit under the same header
            widths |= {title: max(widths[title], least) for title, least in _ROOM_TO_CHANGE.items()}
        if self.is_wide:
            return widths
        if self.has_times:
            widths["NEXT"] = max(widths["NEXT"], widths["WANTED"])
        room = WIDTH - _GAP * (len(widths) - 1) - sum(n for title, n in widths.items() if title not in _NAMES + _IMAGES)
        widths |= _name_widths(rows, room - sum(min(widths[title], _DIGITS) for title in _IMAGES))
        room -= sum(widths.get(title, 0) for title in _NAMES)
        shorter, longer = sorted(_IMAGES, key=widths.__getitem__)
        widths[shorter] = min(widths[shorter], room // 2)
        widths[longer] = min(widths[longer], room - widths[shorter])
        return widths

    def header(self, widths: Widths) -> str:
        return self._line({title: title for title in widths}, widths)

    def lines(self, cells: Cells, widths: Widths) -> Iterator[str]:
        names = [title for title in _NAMES if title in widths]
        if any(width_of(cells[title]) > widths[title] for title in names):
            yield from _names_apart([cells[title] for title in names])
            cells = cells | dict.fromkeys(names, "")
        if not self.is_wide:
            cells = cells | {title: _image_within(cells[title], widths[title]) for title in _IMAGES}
        yield self._line(cells, widths)

    def _line(self, cells: Cells, widths: Widths) -> str:
        line = ""
        for title, width in widths.items():
            text = cells[title]
            colour = self.has_colour and title in ("STATE", "HEALTH") and _COLOURS.get(text)
            line += (click.style(text, fg=colour) if colour else text) + " " * (width - width_of(text) + _GAP)
        return line.rstrip()


def _narrow(row: Row, now: datetime) -> dict[str, str | None]:
    trigger = row.trigger
    return {
        "NAMESPACE": row.workload.namespace,
        "WORKLOAD": row.workload.short,
        "CONTAINER": trigger.container,
        "STATE": row.state,
        "HEALTH": row.health.state if row.health else None,
        "VERSION": row.version and short_version(row.version),
        "WANTED": _release(trigger.running, row.version),
        "AGE": _age(trigger.written_at, now),
        "NEXT": _release(trigger.next, row.next_version),
        "WAITED": _age(trigger.next_since, now),
    }


def _wide(row: Row, now: datetime) -> dict[str, str | None]:
    """Return the cells of `-o wide`. Scripts may count on the first seven, in this order."""
    trigger = row.trigger
    return {
        "NAMESPACE": row.workload.namespace,
        "WORKLOAD": row.workload.short,
        "CONTAINER": trigger.container,
        "SOURCE": source_in_words(trigger),
        "RUNNING": trigger.running,
        "NEWEST": trigger.newest,
        "STATE": row.state,
        "HEALTH": row.health.state if row.health else None,
        "SERVING": serving_in_words(trigger),
        "AGE": _age(trigger.written_at, now),
        "NEXT": trigger.next,
        "WAITED": _age(trigger.next_since, now),
        "GATES": ",".join(each.gate for each in trigger.held.gates) if trigger.held else None,
        "VERSION": row.version,
        "REASON": trigger.message,
    }


def _release(image: str | None, version: str | None) -> str:
    """Return an image's short name, with only the start of a long hash in its tag."""
    short = short_image(image)
    return short.replace(f":{version}", f":{short_version(version)}") if version else short


def _age(time: datetime | None, now: datetime) -> str | None:
    return age_in_words(now - time) if time else None


def _name_widths(rows: Sequence[Cells], room: int) -> dict[str, int]:
    """Return widths for the name columns that fit as many rows as possible, the shortest first."""
    widths = {title: len(title) for title in _NAMES if title in rows[0]}
    for cells in sorted(rows, key=lambda each: sum(len(each[title]) for title in widths)):
        wider = {title: max(width, width_of(cells[title])) for title, width in widths.items()}
        if sum(wider.values()) <= room:
            widths = wider
    return widths


def _names_apart(names: Sequence[str]) -> list[str]:
    """Return the lines for names that are too long for their columns."""
    line = (" " * _GAP).join(names)
    return [line] if width_of(line) <= WIDTH else [piece for name in names for piece in pieces(name, WIDTH)]


def _image_within(image: str, width: int) -> str:
    """Shorten an image to a width. It loses its start, since the tag and the digest tell releases apart."""
    if width_of(image) <= width:
        return image
    name, _, digest = image.partition("@")
    if (
        digest
        and (start := start_of_hash(tag := name.rpartition(":")[2])) is not None
        and width < len(f":{tag}@{digest}") + 1
    ):
        return (
            tag if len(tag) <= width else tag[start:][:width]
        )  # a commit is known by its start, and says more than a digest
    if width <= _DIGITS + len("…@") and 0 < width_of(digest_of(image)) <= width:
        return digest_of(image)
    return "…" + pieces(image[::-1], width - 1)[0][::-1]
