from pathlib import Path

import pytest

from tools.bench.load_report import load_table
from tools.bench.page import with_table
from tools.bench.report import ratio, tables
from tools.bench.rig import LOADED, QUIET, Over, Samples

PAGE = "<!-- a -->\n| Work | x |\n| one | 1 |\n| two | 2 |\n<!-- end a -->\ntext\n<!-- b -->\n<!-- end b -->\n"


def test_a_whole_table_replaces_only_what_is_between_its_markers() -> None:
    assert with_table(PAGE, "a", "| Work | x |\n| one | 3 |", whole=True) == PAGE.replace("1 |\n| two | 2", "3")


def test_rows_that_were_not_measured_stay() -> None:
    assert with_table(PAGE, "a", "| Work | x |\n| one | 3 |", whole=False) == PAGE.replace("1", "3")


@pytest.mark.parametrize("name", [*tables(Samples(list)), "pods", "load", "history", "manifests", "hardware"])
def test_the_page_has_markers_for_each_table(name: str) -> None:
    page = (Path(__file__).parents[3] / "docs/performance.md").read_text()
    assert f"<!-- {name} -->\nnew\n<!-- end {name} -->" in with_table(page, name, "new", whole=True)


@pytest.mark.parametrize(
    ("loaded", "cells"),
    [([300.0], "| 100 ms | 300 ms | **3.00×** |"), ([300.0, Over(30)], "| 100 ms | over 30 s |  |")],
)
def test_a_loaded_case_has_a_ratio_unless_it_was_given_up(loaded: list[float], cells: str) -> None:
    assert cells in load_table(Samples(list, {("hook", QUIET): [100.0], ("hook", LOADED): loaded}))


def test_a_ratio_is_taken_round_by_round_and_has_a_margin_once_there_are_enough() -> None:
    assert ratio([2, 20], [1, 10]) == "**2.00×**"
    assert ratio([2, 20] * 10, [1, 10] * 10) == "**2.00×** ±0%"
    assert ratio([2.2, 2 / 1.1] * 10, [1] * 20) == "**2.00×** ±5%"
