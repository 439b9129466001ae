"""The manual, the dashboard and the alerts name only what exists, and the reference names all of it."""

import re

import pytest
import yaml
from prometheus_client import REGISTRY

import tagwake
from tagwake.annotations.rollout import RolloutAnnotation, parse_rollout
from tagwake.model import names
from tagwake.model.health import HealthState
from tagwake.rules.events import EventReason
from tagwake.rules.gates.table import GateName
from tagwake.rules.reasons import State
from tagwake.runtime import metrics  # noqa: F401 - registers them
from tagwake_cli.main import COMMANDS, load_command
from tagwake_indexer.http.vendors import VENDORS
from tests.support import ROOT

MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "SECURITY.md", ROOT / "CHANGELOG.md", *MANUAL]
REFERENCE = (ROOT / "docs/reference.md").read_text()
METRICS = {
    each.name + ("_total" if each.type == "counter" else "")
    for each in REGISTRY.collect()
    if each.name.startswith("tagwake_")
}


def path_in_repository(file):
    return str(file.relative_to(ROOT))


def flags_of(command):
    return {
        name
        for parameter in load_command(command).params
        for name in (*parameter.opts, *parameter.secondary_opts)
        if name.startswith("-")
    }


@pytest.mark.parametrize(
    "file",
    [*PAGES, ROOT / "monitoring/alerts.yaml", ROOT / "k8s/components/monitoring/dashboard.json"],
    ids=path_in_repository,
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


def test_the_reference_has_each_event_label_and_annotation():
    own = {value for value in vars(names).values() if isinstance(value, str) and names.PREFIX in value}
    assert [name for name in (*EventReason, *own - {names.EVENT_CONTROLLER}) if f"`{name}" not in REFERENCE] == []


def test_the_page_on_rollouts_has_each_health_and_key_and_its_example_works():
    text = (ROOT / "docs/rollouts.md").read_text()
    keys = [field.alias for field in RolloutAnnotation.model_fields.values()]
    first_cells = "".join(re.findall(r"^\| ([^|]*)", text, re.MULTILINE))
    assert [name for name in (*HealthState, *keys) if f"`{name}`" not in first_cells] == []
    example = yaml.safe_load(re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1])
    assert parse_rollout(example[names.ROLLOUT]).rolls_back


def test_the_page_on_gates_has_each_gate_and_its_rules_and_windows_can_be_read():
    text = (ROOT / "docs/gates.md").read_text()
    assert [gate for gate in GateName if f"| `{gate}` |" not in text] == []
    blocks = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    documents = [each for block in blocks for each in yaml.safe_load_all(block)]
    rules = [each.get("metadata", {}).get("annotations", each)[names.ROLLOUT] for each in documents]
    rules += re.findall(r"`(\w+: [^`*]+)`", text)
    windows = re.findall(r"^\| `(.*?)` \|", re.search(r"### Windows(.*?)###", text, re.DOTALL)[1], re.MULTILINE)
    rules += [f"windows: [{each}]" for each in windows]
    assert documents
    assert windows
    assert {parse_rollout(each).problem for each in rules} == {None}


@pytest.mark.parametrize("page", PAGES, ids=path_in_repository)
def test_each_example_and_link_is_real(page):
    text = page.read_text()
    for block in re.findall(r"```(?:sh|console)\n(.*?)```", text, re.DOTALL):
        for command, rest in re.findall(r"(?:^ *|[|…$] )tagwake (\w+)([^#|\n]*)", block, re.MULTILINE):
            assert set(re.findall(r"(?<= )--?[a-zA-Z][a-z-]*", rest)) <= flags_of(command)
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]  # as GitHub


def test_the_index_leads_to_every_page():
    linked = set(re.findall(r"\]\(([\w-]+\.md)", (ROOT / "docs/README.md").read_text()))
    assert {page.name for page in MANUAL} - linked == {"README.md"}


def test_contributing_names_every_target():
    targets = re.findall(r"^([a-z-]+):(?!=)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert "test" in targets
    assert [name for name in targets if f"`make {name}`" not in (ROOT / "CONTRIBUTING.md").read_text()] == []
