"""`plan -f` and `diff -f` on manifests as they lie in repositories."""

import json
import sys

import pytest
import yaml

from tagwake_cli.main import main
from tests.support import R, deployment, trigger
from tools.bench.manifests import FORMS

WEB = deployment("*", f"{R}:prod")
TEXT = yaml.safe_dump(WEB)
PATCH = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replicas: 3}\n"
RULES = """\
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: rules}
spec:
  summary: "{{ $labels.pod }} is down"
  plain: Pod {{ $labels.pod }} is down
  description: |
    {{- if $value }}{{ $value }}{{ end }}
"""


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Writes the files, and runs a command among them. Standard error comes as lines."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tagwake_cli.process.configure_logs", lambda _: None)

    def run(command, files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        monkeypatch.setattr(sys, "argv", ["tagwake", *command.replace("plan", "plan --offline").split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        return stopped.value.code, out, err.splitlines()

    return run


def template(*parameters, image="${REPOSITORY}:${TAG}", env="x", **more):
    web = deployment("*", image)
    web["metadata"] |= {"name": "${NAME}", "namespace": "dropped"}
    web["spec"]["replicas"] = "${{REPLICAS}}"
    web["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": env}]
    defaults = {"NAME": "web", "REPOSITORY": R, "TAG": "prod", "REPLICAS": "2"}
    return {
        "apiVersion": "template.openshift.io/v1",
        "kind": "Template",
        "parameters": [*({"name": name, "value": value} for name, value in defaults.items()), *parameters],
        "objects": [web],
        **more,
    }


@pytest.mark.parametrize("saved", [template(), template(apiVersion="v1"), {"kind": "List", "items": [template()]}])
def test_a_template_is_listed_with_its_defaults(run, saved):
    _, out, (note,) = run("plan -f . -n shop -o json", {"t.yaml": saved})
    rows = [(each["key"], each["running"]) for each in json.loads(out)["triggers"]]
    assert rows == [("deployments.apps/shop/web", f"{R}:prod")]
    assert "defaults" in note


def test_a_template_fills_in_openshift_triggers_and_shows_deployment_configs(run):
    saved = template()
    saved["objects"][0]["metadata"]["annotations"] = {
        "image.openshift.io/triggers": json.dumps([trigger("${NAME}:${TAG}")])
    }
    config = {"metadata": {"name": "${NAME}"}, "spec": {"triggers": [{"type": "ImageChange"}]}}
    saved["objects"].append({"apiVersion": "apps.openshift.io/v1", "kind": "DeploymentConfig", **config})
    found = json.loads(run("plan -f t.yaml -n shop -o json", {"t.yaml": saved})[1])
    assert found["unmappedStreams"] == ["shop/web"]
    assert found["deploymentConfigs"] == ["deploymentconfigs.apps.openshift.io/shop/web"]


def test_a_template_gives_numbers_and_labels_and_leaves_other_variables(run):
    files = {"t.yaml": template(env="${HOME} ${{TAG}}", labels={"team": "${NAME}"}), "web.yaml": TEXT}
    desired = [each["desired"] for each in json.loads(run("diff -f t.yaml --against web.yaml -o json", files)[1])]
    assert desired == ["web", 2, {"name": "A", "value": "${HOME} ${{TAG}}"}]


@pytest.mark.parametrize("parameter", [{}, {"required": True, "value": ""}, {"generate": "expression"}])
def test_a_parameter_that_matters_and_has_no_value_is_named(run, parameter):
    saved = template({"name": "IMAGE", **parameter}, image="${IMAGE}")
    code, _, (line,) = run("plan -f t.yaml", {"t.yaml": saved})
    assert (code, "no value for IMAGE; process it first" in line) == (2, True)


def test_a_generated_password_matters_only_to_diff(run):
    files = {"t.yaml": template({"name": "PASSWORD", "generate": "expression"}, env="${PASSWORD}"), "web.yaml": TEXT}
    assert "of 1 workloads" in run("plan -f t.yaml", files)[1]
    code, out, (line,) = run("diff -f t.yaml --against web.yaml", files)
    assert (code, out, "no value for PASSWORD" in line) == (2, "", True)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (template({"name": "V", "value": 1.1}), 'parameter "V": value: Input should be a valid string; put it in'),
        (template({"name": "V", "required": "perhaps"}), 'parameter "V": required: Input should be a valid boolean'),
        (template({"value": "1"}), "parameters.4.name: Field required"),
        (template("V"), "parameters.4: Input should be a valid dictionary"),
        (template(objects="web"), "objects: Input should be a valid list"),
        (template(objects=[template()], parameters=[]), "holds another"),
        (template({"name": "V", "value": "x" * 5000}, env="${V}" * 5000), 'characters; shorten "V"'),
        ({"kind": "List", "items": WEB}, "items are not a list"),
        ({"kind": "List", "items": [WEB, WEB | {"metadata": {}}]}, "t.yaml:1 (item 2): the object's metadata.name"),
    ],
    ids=range(9),
)
def test_a_bad_wrapper_names_the_cause(run, saved, cause):
    code, _, (line,) = run("plan -f t.yaml", {"t.yaml": saved})
    assert (code, cause in line) == (2, True)


@pytest.mark.parametrize("patches", [{"patches": [{"path": "more.yaml"}]}, {"patchesStrategicMerge": ["./more.yaml"]}])
@pytest.mark.parametrize("command", ["plan -f app", "diff -f app --against web.yaml", "diff -f web.yaml --against app"])
def test_a_kustomize_patch_is_no_workload_and_names_its_base(run, command, patches):
    files = {
        "web.yaml": TEXT,
        "app/base/kustomization.yaml": {"resources": ["web.yaml"]},
        "app/base/web.yaml": TEXT,
        "app/prod/kustomization.yaml": {"resources": ["../base"], **patches},
        "app/prod/more.yaml": PATCH,
    }
    code, out, (line,) = run(f"{command} -n shop", files)
    assert (code, "replicas" in out) == (2, False)
    assert "app/prod/more.yaml:1 patches deploy/web of app/base/web.yaml:1; build it first" in line
    assert "kubectl kustomize app/prod" in line
    for alone in ("app/prod", "app/prod/kustomization.yaml"):
        assert "build it first" in run(f"plan -f {alone}", {})[2][0]


def test_a_kustomization_that_changes_its_files_is_pointed_out(run):
    files = {"web.yaml": TEXT, "Kustomization": {"resources": ["web.yaml"], "namePrefix": "a-"}}
    _, out, (line,) = run("plan -f .", files)
    assert ("of 1 workloads" in out, "without its namePrefix; build it first" in line) == (True, True)


@pytest.mark.parametrize(("namespace", "flag", "advice"), [("shop", "-n shop", "keep one"), ("lab", "", "with -n")])
def test_two_objects_of_one_name_are_both_named(run, namespace, flag, advice):
    other = TEXT.replace(":prod", ":old").replace("shop", namespace)
    files = {"new.yaml": PATCH, "old/a.yaml": TEXT, "old/b.yaml": other}
    (line,) = run(f"diff -f new.yaml --against old {flag}", files)[2]
    assert ("in old/a.yaml:1 and in old/b.yaml:1" in line, advice in line) == (True, True)
    assert ("old/a.yaml:1 and old/b.yaml:1" in run("plan -f old", {})[1]) == (namespace == "shop")


@pytest.mark.parametrize("given", ["chart", "chart/templates", *(f"chart/templates/{n}.yaml" for n in "abcde")])
def test_an_unrendered_chart_is_one_line(run, given):
    files = {
        "chart/Chart.yaml": "apiVersion: v2\nname: web\n",
        "chart/values.yaml": "replicas: 1\n",
        "chart/templates/a.yaml": f"{{{{- if .Values.on }}}}\n{TEXT}{{{{- end }}}}\n",
        "chart/templates/b.yaml": PATCH.replace("3", "{{ $count }}"),
        "chart/templates/c.yaml": PATCH.replace("web", '"{{ .Release.Name }}"'),
        "chart/templates/d.yaml": 'metadata:\n  labels:\n    a: b\n    {{- include "labels" . | nindent 4 }}\nspec: 1',
        "chart/templates/e.yaml": 'image: "{{ .Values.image | default "web" }}"\n',
    }
    code, _, (line,) = run(f"plan -f {given}", files)
    assert (code, "render it first" in line) == (2, True)


def test_braces_in_a_real_manifest_are_text(run):
    assert run("plan -f .", {"web.yaml": TEXT, "rules.yaml": RULES})[2] == []
    assert "invalid YAML" in run("plan -f .", {"rules.yaml": RULES + " oops: ["})[2][0]


def test_no_trigger_is_never_silent(run):
    code, _, (line,) = run("plan -f .", {"web.yaml": PATCH, "rules.yaml": RULES})
    assert (code, "(1 PrometheusRule, 1 Deployment); annotate" in line) == (0, True)


@pytest.mark.parametrize(
    ("version", "kind", "body"),
    [
        ("helm.toolkit.fluxcd.io/v2", "HelmRelease", {}),
        ("kustomize.toolkit.fluxcd.io/v1", "Kustomization", {}),
        ("policy.open-cluster-management.io/v1", "Policy", {"spec": {"objects": [WEB]}}),
        ("v1", "ConfigMap", {"data": {"web.yaml": TEXT}}),
        ("v1", "ConfigMap", {"data": {"web.json": json.dumps(WEB)}}),
    ],
)
def test_a_kind_that_wraps_others_is_pointed_out(run, version, kind, body):
    wrapper = {"apiVersion": version, "kind": kind, "metadata": {"name": "a"}, **body}
    (line,) = run("plan -f .", {"web.yaml": TEXT, "kustomization.yaml": wrapper})[2]
    assert f"this {kind} holds or installs are not read" in line


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("a: " + "[" * 200_000, "nested more than 100 deep"),
        ("- " * 200_000, "nested more than 100 deep"),
        ("a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(101)), "nested more than 100 deep"),
        # The syntax error at its end is never reached.
        ("a:\n" + "- 1\n" * 1_001_000 + "\t[", "more than 1000000 values"),
        (f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 2000}]", "aliases repeat more than"),
        ("a: &a [*a]", "no finished anchor"),
        ('a: "open', "invalid YAML"),
        ("a: \x00", "invalid YAML"),
        ("a: .inf", "put it in quotes"),
        ("<<: 1", "needs a map"),
        ("a: !%C0%80 1", "invalid YAML"),
        ("\ufeffa: 1", "byte order mark"),
        ("a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)), "values"),
        ("a:\n\tb: 1", "not tabs"),
        ("a:\u00a01\nb: 2", "no-break space"),
    ],
    ids=range(15),
)
def test_the_documents_after_a_bad_one_are_read(run, bad, cause):
    code, out, (line,) = run("plan -f all.yaml", {"all.yaml": f"{RULES}---\n{bad}\n---\n{TEXT}"})
    assert (code, cause in line, "of 1 workloads" in out) == (2, True, True)


@pytest.mark.parametrize(
    "saved",
    [
        yaml.safe_dump(WEB, default_flow_style=True),
        f"{json.dumps(WEB)}\n---\n{RULES}",
        f"%YAML 1.1\n--- # web\n{TEXT}...\n%YAML 1.1\n---\n{RULES}",
    ],
    ids=range(3),
)
def test_yaml_in_its_rarer_forms(run, saved):
    assert run("plan -f a.yaml", {"a.yaml": saved}) == run("plan -f a.yaml", {"a.yaml": TEXT})


def test_a_key_repeated_within_an_object_is_a_warning_with_its_line(run):
    saved = PATCH.replace("{replicas: 3}", "\n  replicas: 1\n  replicas: 3")
    code, _, (line,) = run("diff -f a.yaml --against b.yaml", {"a.yaml": PATCH, "b.yaml": saved})
    assert (code, line.startswith('warning: b.yaml:6: the key "replicas" is repeated')) == (0, True)


@pytest.mark.parametrize("form", FORMS)
def test_each_input_of_the_benchmark_is_read(run, form):
    _, out, err = run("plan -f . -o json", FORMS[form](3000))
    assert (bool(json.loads(out)["triggers"]), [line for line in err if not line.startswith("note")]) == (True, [])
