"""What `tagwake plan --offline -f` costs on large inputs: `python -m tools.bench.manifests`.

Times are CPU seconds. tagwake's are those of the whole process, start-up included. Growth compares the full input with
a quarter of it, each without start-up, so 4 is linear.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import yaml

from tagwake.model.workload import Json

Files = dict[str, str]


def _deployment(number: int, repository: str = "registry.example/acme") -> Json:
    name = f"web-{number}"
    container = {
        "name": "web",
        "image": f"{repository}/{name}:prod",
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [{"name": f"SETTING_{each}", "value": f"value-{each}"} for each in range(6)],
        "resources": {"requests": {"cpu": "250m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}, "periodSeconds": 5},
    }
    pod = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": "shop", "annotations": {"tagwake.dev/follow": "*"}},
        "spec": {"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": pod},
    }


def _schema(depth: int) -> Json:
    description = "Says how the operator treats this field.\nWhen it is absent, the default of the cluster applies."
    if not depth:
        return {"description": description, "type": "string"}
    properties = {f"field{each}": _schema(depth - 1) for each in range(6)}
    return {"description": description, "type": "object", "properties": properties}


def _crd(number: int) -> Json:
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"things{number}.monitoring.example"},
        "spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": _schema(4)}}]},
    }


def _yaml(*documents: Json) -> str:
    return yaml.dump_all(documents, Dumper=yaml.CSafeDumper)


def _repeated(make: Callable[[int], Json], size: int) -> list[Json]:
    """As many as make about `size` characters of YAML."""
    return [make(number) for number in range(max(1, round(size / len(_yaml(make(1000))))))]


def _list(size: int) -> Json:
    return {"apiVersion": "v1", "kind": "List", "items": _repeated(_deployment, size)}


def _template(size: int) -> Json:
    return {
        "apiVersion": "template.openshift.io/v1",
        "kind": "Template",
        "parameters": [{"name": "REPOSITORY", "value": "registry.example/acme"}],
        "objects": _repeated(lambda number: _deployment(number, "${REPOSITORY}"), size),
    }


FORMS: dict[str, Callable[[int], Files]] = {
    "Large CRDs": lambda size: {"all.yaml": _yaml(*_repeated(_crd, size), _deployment(0))},
    "Deployments, as YAML documents": lambda size: {"all.yaml": _yaml(*_repeated(_deployment, size))},
    "A YAML List": lambda size: {"all.yaml": _yaml(_list(size))},
    "A Template": lambda size: {"all.yaml": _yaml(_template(size))},
    "A file for each": lambda size: {f"{n}.yaml": _yaml(each) for n, each in enumerate(_repeated(_deployment, size))},
    "Concatenated JSON": lambda size: {"all.json": "".join(map(json.dumps, _repeated(_deployment, size)))},
    "A JSON List": lambda size: {"all.json": json.dumps(_list(size), indent=2)},
}


def _plan(files: Files, runs: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        command = [sys.executable, "-m", "tagwake_cli", "plan", "--offline", "-f", folder]

        def run() -> None:
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode > 1 or "workloads with triggers" not in done.stdout or " of 0 " in done.stdout:
                sys.exit(f"error: plan did not read its input:\n{done.stderr[-2000:]}")

        return _least(run, runs, lambda: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))


def _least(work: Callable[[], object], runs: int, clock: Callable[[], float] = time.process_time) -> float:
    def once() -> float:
        start = clock()
        work()
        return clock() - start

    return min(once() for _ in range(runs))


def _against_libyaml(files: Files, plan: float, runs: int) -> Iterator[str]:
    for work in (
        lambda: [list(yaml.load_all(text, Loader=yaml.CSafeLoader)) for text in files.values()],
        lambda: sum(1 for text in files.values() for _ in yaml.parse(text, Loader=yaml.CSafeLoader)),
    ):
        seconds = _least(work, runs)
        yield f"{seconds:.2f} s, **{plan / seconds:.1f}×**"


def table(size: int = 5_000_000, runs: int = 1) -> Iterator[str]:
    start_up = _plan({"one.yaml": _yaml(_deployment(0))}, 3)
    yield "| Input | MB | `plan` | libyaml's `load_all` | libyaml's events alone | Growth, for 4× the input |"
    yield "|---|---|---|---|---|---|"
    for title, make in FORMS.items():
        files = make(size)
        full, quarter = _plan(files, runs), _plan(make(size // 4), runs)
        others = ["", ""] if "all.json" in files else _against_libyaml(files, full, runs)
        growth = f"{(full - start_up) / max(quarter - start_up, 0.001):.1f}×"
        cells = [title, f"{sum(map(len, files.values())) / 1e6:.1f}", f"{full:.2f} s", *others, growth]
        yield f"| {' | '.join(cells)} |"
    yield f"\nStart-up is {start_up:.2f} s of each `plan`."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=5, help="the size of each input, as YAML")
    parser.add_argument("--runs", type=int, default=1, help="take the least time of this many")
    arguments = parser.parse_args()
    for line in table(int(arguments.megabytes * 1e6), arguments.runs):
        print(line, flush=True)
