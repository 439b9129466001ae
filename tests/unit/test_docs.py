"""The manual, the dashboard and the alerts name only what exists, and the reference names all of it."""

import re

import pytest
from prometheus_client import REGISTRY

import tagwake
from tagwake.rules.deciding.reasons import State
from tagwake.runtime import metrics  # noqa: F401 - registers them
from tagwake_cli.main import COMMANDS, load_command
from tagwake_indexer.hooks.vendors import VENDORS
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs/reference.md").read_text()
METRICS = {
    each.name + ("_total" if each.type == "counter" else "")
    for each in REGISTRY.collect()
    if each.name.startswith("tagwake_")
}


def flags_of(command):
    return {name for parameter in load_command(command).params for name in parameter.opts if name.startswith("-")}


@pytest.mark.parametrize(
    "file",
    [*PAGES, ROOT / "monitoring/alerts.yaml", ROOT / "k8s/components/monitoring/dashboard.json"],
    ids=lambda file: file.name,
)
def test_each_metric_that_is_named_exists(file):
    named = {re.sub("_(bucket|count)$", "", name) for name in re.findall(r"\btagwake_[a-z_]+", file.read_text())}
    assert named - {"tagwake_cli", "tagwake_indexer", "tagwake_reactor"} <= METRICS


def test_the_reference_is_complete():
    service_flags = set().union(*map(flags_of, ("run", "admission")))
    assert [name for name in (*METRICS, *COMMANDS, *service_flags - {"-n"}) if f"`{name}`" not in REFERENCE] == []
    assert all(f"`{state}`" in (ROOT / "docs/incidents.md").read_text() for state in State)
    first_cells = re.findall(r"^\| ([^|]*)", (ROOT / "docs/registries.md").read_text(), re.MULTILINE)
    assert all(f"`{vendor}`" in "".join(first_cells) for vendor in VENDORS)
    assert tagwake.__all__ == ["__version__"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_example_and_link_is_real(page):
    text = page.read_text()
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for command, rest in re.findall(r"(?:^ *|[|…] )tagwake (\w+)([^#\n]*)", block, re.MULTILINE):
            assert set(re.findall(r"(?<= )--?[a-zA-Z][a-z-]*", rest)) <= flags_of(command)
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            ]
