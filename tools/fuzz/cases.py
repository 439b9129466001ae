"""Seeds come from the tests, so that a new case is a new seed and no corpus is kept in git."""

import ast
import json
from pathlib import Path
from typing import Any

_TESTS = Path(__file__).parents[2] / "tests"


def strings_in(*test_files: str) -> list[str]:
    """Every string that these files of tests/unit spell out."""
    nodes = (node for name in test_files for node in ast.walk(ast.parse((_TESTS / "unit" / name).read_bytes())))
    return sorted({node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)})


def cases(name: str) -> Any:
    return json.loads((_TESTS / f"data/cases/{name}.json").read_bytes())
