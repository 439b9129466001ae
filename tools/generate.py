"""`make generate`: writes schemas/, the PrometheusRule, the definitions' copies, and the chart's schema and files."""

import json
import textwrap
from pathlib import Path
from typing import Any

import msgspec
from pydantic import TypeAdapter

from tagwake.annotations.freeze import FreezeAnnotation
from tagwake.annotations.openshift import TRIGGER_LIST
from tagwake.annotations.overrides import OverridesAnnotation
from tagwake.annotations.rollout import RolloutAnnotation
from tagwake.wire.arrivals import StoredArrivals
from tagwake.wire.facts import FACT_RECORD
from tagwake.wire.outcomes import OUTCOME_RECORD
from tagwake.wire.owner import StoredOwner
from tagwake.wire.stamp import STAMP_ADAPTER
from tagwake.wire.v1 import ImageEvent, RegistryProblem, TriggerRecord
from tools.chart_schema import values_schema

ROOT = Path(__file__).parents[1]
_MODELS: dict[str, TypeAdapter[Any]] = {
    "arrivals": TypeAdapter(StoredArrivals),
    "cluster": TypeAdapter(StoredOwner),
    "fact": FACT_RECORD,
    "outcome": OUTCOME_RECORD,
    "image-event": TypeAdapter(ImageEvent),
    "registry-problem": TypeAdapter(RegistryProblem),
    "triggers-annotation": TRIGGER_LIST,
    "overrides-annotation": TypeAdapter(OverridesAnnotation),
    "rollout-annotation": TypeAdapter(RolloutAnnotation),
    "freeze-annotation": TypeAdapter(FreezeAnnotation),
    "stamp-annotation": STAMP_ADAPTER,
}


_CHART = "k8s/charts/tagwake"
_FROM_ALERTS = "# Written by `make generate` from monitoring/alerts.yaml.\n"
_FROM_DEFINITIONS = "# Written by `make generate` from src/tagwake/definitions.yaml.\n"
_RULES = f"""{_FROM_ALERTS}apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: tagwake
spec:
"""


def generated() -> dict[str, str]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    schemas = {name: model.json_schema() for name, model in _MODELS.items()}
    schemas["trigger-event"] = msgspec.json.schema(TriggerRecord)
    files = {f"schemas/{name}.json": json.dumps(dialect | each, indent=2) + "\n" for name, each in schemas.items()}
    alerts = (ROOT / "monitoring/alerts.yaml").read_text()
    definitions = _FROM_DEFINITIONS + (ROOT / "src/tagwake/definitions.yaml").read_text()
    return files | {
        "k8s/base/definitions.yaml": definitions,
        "k8s/components/monitoring/rules.yaml": _RULES + textwrap.indent(alerts, "  "),
        # A chart can read no file outside its own folder.
        f"{_CHART}/files/definitions.yaml": definitions,
        f"{_CHART}/files/alerts.yaml": _FROM_ALERTS + alerts,
        f"{_CHART}/files/dashboard.json": (ROOT / "k8s/components/monitoring/dashboard.json").read_text(),
        f"{_CHART}/values.schema.json": json.dumps(values_schema(), indent=2) + "\n",
    }


if __name__ == "__main__":
    for file, text in generated().items():
        (ROOT / file).write_text(text)
