"""Finding the place, on tables, with the real kustomize and Helm."""

import asyncio
import difflib
import io
import json
import tarfile
from typing import NamedTuple

import pytest

from tagwake.errors import BadInput
from tagwake.model.workload import Container
from tagwake_committer.places import HelmOptions, ObjectId, Source, Want
from tagwake_committer.places.archives import as_text
from tagwake_committer.places.commit import Request, plan_commit
from tagwake_committer.places.inputs import inputs_of
from tagwake_committer.places.tree import Tree
from tagwake_committer.renderer import Capabilities, Renderer

pytestmark = pytest.mark.gitops
R, D = "ghcr.io/acme/web", f"sha256:{'d' * 64}"
OLD, NEW = f"{R}:1.9", f"{R}:1.10@{D}"


def deployment(name="web", image=OLD, more="", labels="{}", kind="Deployment", notes="{}"):
    head = f"apiVersion: {'batch' if kind == 'Job' else 'apps'}/v1\nkind: {kind}\nmetadata:\n  name: {name}\n"
    head += f"  labels: {labels}\n  annotations: {notes}\n"
    return (
        f"{head}spec:\n  template:\n    spec:\n      containers:\n        - name: web\n          image: {image}\n{more}"
    )


def overlay(text="", *names, image=OLD):
    names = names or ("web",)
    base = {f"base/{each}.yaml": deployment(each, image) for each in names}
    listed = f"resources: {json.dumps([f'{each}.yaml' for each in names])}\n"
    return base | {"base/kustomization.yaml": listed, "app/kustomization.yaml": f"resources:\n- ../base\n{text}"}


def chart(values, own=None, image='"{{ .Values.image.repository }}:{{ .Values.image.tag }}"', **parts):
    files = {
        "app/Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\nappVersion: '1.9'\n",
        "app/values.yaml": values,
    }
    extra = {f"app/templates/{name}.yaml": text for name, text in parts.pop("others", {}).items()}
    own = {} if own is None else {"prod.yaml": own}
    return files | extra | own | {"app/templates/web.yaml": deployment(image=image, **parts)}


def packed(files):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        for path, text in files.items():
            info = tarfile.TarInfo(path.replace("app/", "web/"))
            info.size = len(text.encode())
            tar.addfile(info, io.BytesIO(text.encode()))
    return as_text(archive.getvalue())


class Case(NamedTuple):
    name: str
    files: dict
    result: list | str  # the changed file and its added lines, or a part of the refusal
    source: Source = Source("app", "shop")
    wanted: tuple = ("web",)
    want: dict = {}  # noqa: RUF012
    others: tuple = ()


VALUES, WHOLE = f"image:\n  repository: {R}\n  tag: '1.9'\n", '"{{ .Values.image }}"'
PROD = Source("app", "shop", helm=HelmOptions("web", value_files=("prod.yaml",)))
OWN = Source("app", "shop", helm=HelmOptions("web"))
WITH_DIGEST = '"{{ .Values.image.repository }}:{{ .Values.image.tag }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"'
WITH_SHA = (
    '"{{ .Values.image.repository }}:{{ .Values.image.tag }}{{ with .Values.image.sha }}@sha256:{{ . }}{{ end }}"'
)
DROPS_TAG = (
    '"{{ .Values.image.repository }}{{ with .Values.image.digest }}@{{ . }}{{ else }}:{{ .Values.image.tag }}{{ end }}"'
)
VERSION_LABEL = '{version: "{{ .Values.image.tag }}"}'
TAGGED = '"{{ .Values.image.repository }}:{{ .Values.image.tag }}"'
ENTRY = f"images:\n- name: {R}\n  newTag: '1.9'\n"
IN_MANIFEST = f"          image: {NEW}"
CASES = [
    Case("plain", {"app/a.yaml": deployment() + "---\n" + deployment("other")}, ["app/a.yaml", IN_MANIFEST]),
    Case(
        "plain, as Windows saves it",
        {"app/a.yml": "\ufeff" + deployment().replace("\n", "\r\n")},
        ["app/a.yml", IN_MANIFEST],
    ),
    Case(
        "plain, beside junk",
        {"app/a.yaml": deployment(), "app/b.yaml": "{{ x", "app/c.yaml": "\udcff"},
        ["app/a.yaml", IN_MANIFEST],
    ),
    Case("plain, defined twice", {"app/a.yaml": deployment(), "app/b.yaml": deployment()}, "twice"),
    Case(
        "plain, in another namespace",
        {"app/a.yaml": deployment("web\n  namespace: other")},
        "has no Deployment shop/web",
    ),
    Case("plain, in a folder that is not read", {"app/x/a.yaml": deployment()}, "has no Deployment"),
    Case(
        "plain, recursing",
        {"app/x/a.yaml": deployment()},
        ["app/x/a.yaml", IN_MANIFEST],
        Source("app", "shop", recurses=True),
    ),
    Case("plain, outside its paths", {"app/a.yaml": deployment()}, "allows apps", want={"allowed": ("apps",)}),
    Case(
        "plain, with an anchor that another workload uses",
        {
            "app/a.yaml": "kind: List\nitems:\n"
            + "".join(
                "- " + each.replace("\n", "\n  ").rstrip() + "\n"
                for each in (deployment(image=f"&i {OLD}"), deployment("other", "*i"))
            )
        },
        "would also change an image of Deployment shop/other",
    ),
    Case(
        "plain, that an overlay elsewhere builds on",
        {"app/a.yaml": deployment(), "prod/kustomization.yaml": "namespace: prod\nresources: [../app/a.yaml]\n"},
        'Deployment prod/web, in "prod"',
    ),
    Case(
        "plain, that a second Application applies",
        {"app/a.yaml": deployment()},
        "Deployment prod/web",
        others=(Source("app", "prod"),),
    ),
    Case("an entry", overlay(ENTRY), ["app/kustomization.yaml", f"  newTag: '1.10@{D}'"]),
    Case(
        "an entry with a digest",
        overlay(f"images:\n- name: {R}\n  digest: sha256:{'0' * 64}\n"),
        ["app/kustomization.yaml", f"  digest: {D}", '  newTag: "1.10"'],
    ),
    Case("no entry", overlay(), ["app/kustomization.yaml", "images:", f"- name: {R}", f"  newTag: 1.10@{D}"]),
    Case("an entry that two workloads share", overlay(ENTRY, "web", "other"), "an image of Deployment shop/other"),
    Case(
        "the same, where both are released",
        overlay(ENTRY, "web", "other"),
        ["app/kustomization.yaml", f"  newTag: '1.10@{D}'"],
        wanted=("web", "other"),
    ),
    Case(
        "a second workload on another tag",
        overlay("", "web", "other") | {"base/other.yaml": deployment("other", f"{R}:2")},
        ["app/kustomization.yaml", "images:", f"- name: {OLD}", f"  newTag: 1.10@{D}"],
    ),
    Case(
        "a second workload on the same tag",
        overlay("", "web", "other"),
        [
            *("app/kustomization.yaml", "patches:", "- target:", "    kind: Deployment", "    name: web", "  patch: |"),
            *("    apiVersion: apps/v1", "    kind: Deployment", "    metadata:", "      name: web", "    spec:"),
            *(
                "      template:",
                "        spec:",
                "          containers:",
                "            - name: web",
                f"    {IN_MANIFEST}",
            ),
        ],
    ),
    Case(
        "a patch file",
        overlay("patches: [{path: p.yaml}]\n", "web", "other") | {"app/p.yaml": deployment()},
        ["app/p.yaml", IN_MANIFEST],
    ),
    Case(
        "a patch in the kustomization",
        overlay(
            "patches:\n- target: {name: web}\n  patch: |\n    - op: add\n"
            f"      path: /spec/template/spec/containers/0/image\n      value: {OLD}\n"
        ),
        ["app/kustomization.yaml", f"      value: {NEW}"],
    ),
    Case(
        "a placeholder that the base has renamed",
        overlay("images: [{name: web, newTag: x}]\n", image="web")
        | {"base/kustomization.yaml": f"resources: [web.yaml]\nimages: [{{name: web, newName: {R}, newTag: '1.9'}}]\n"},
        ["app/kustomization.yaml", f'images: [{{name: web, newTag: x}}, {{"name": "{R}", "newTag": "1.10@{D}"}}]'],
    ),
    Case(
        "an overlay that another is built on",
        overlay(ENTRY) | {"prod/kustomization.yaml": "namespace: prod\nresources: [../app]\n"},
        "Deployment prod/web",
    ),
    Case(
        "the same, where the other has its own image",
        overlay(ENTRY) | {"prod/kustomization.yaml": f"namespace: prod\nresources: [../app]\n{ENTRY}"},
        ["app/kustomization.yaml", f"  newTag: '1.10@{D}'"],
    ),
    Case(
        "an image that the Application sets",
        overlay(ENTRY),
        "Application or Kustomization may set",
        Source("app", "shop", overlay=json.dumps({"images": [{"name": R, "newTag": "1.8"}]})),
    ),
    Case("a remote base", overlay("- https://127.0.0.1:1/base\n"), "outside the repository"),
    Case(
        "a remote base, in other letters", overlay("Components: [127.0.0.1/acme/base]\n"), "is no file or kustomization"
    ),
    Case(
        "a path out of the repository",
        overlay("configMapGenerator: [{name: a, files: [a=../../etc]}]\n"),
        "outside the",
    ),
    Case(
        "a plugin",
        overlay("generators: [g.yaml]\n") | {"app/g.yaml": "apiVersion: x/v1\nkind: G\nmetadata: {name: g}\n"},
        "external plugins disabled",
    ),
    Case(
        "a built-in plugin that names an address",
        overlay("transformers: [t.yaml]\n")
        | {"app/t.yaml": "apiVersion: builtin\nkind: PatchTransformer\npath: http://127.0.0.1:1/p\n"},
        "outside the repository",
    ),
    Case("a chart within a kustomization", overlay("helmCharts: [{name: a}]\n"), "enable-helm"),
    Case("a chart's own values", chart(VALUES), ["app/values.yaml", f"  tag: '1.10@{D}'"], OWN),
    Case(
        "the same, that a values file beside them builds on",
        chart(VALUES) | {"app/values-prod.yaml": "replicas: 2\n"},
        'in "app" with "app/values-prod.yaml"',
        OWN,
    ),
    Case(
        "the same, where that file has its own tag",
        chart(VALUES) | {"app/values-prod.yaml": "image: {tag: v2}\n"},
        ["app/values.yaml", f"  tag: '1.10@{D}'"],
        OWN,
    ),
    Case(
        "a values file that lacks the key",
        chart(VALUES, "replicas: 2\n"),
        ["prod.yaml", "image:", f"  tag: 1.10@{D}"],
        PROD,
    ),
    Case("an empty values file", chart(VALUES, "# none yet"), ["prod.yaml", "image:", f"  tag: 1.10@{D}"], PROD),
    Case("a whole image", chart(f"image: {OLD}\n", image=WHOLE), ["app/values.yaml", f"image: {NEW}"], OWN),
    Case(
        "a key for the digest",
        chart(VALUES + "  digest:\n", image=WITH_DIGEST, labels=VERSION_LABEL),
        ["app/values.yaml", "  tag: '1.10'", f"  digest: {D}"],
        OWN,
    ),
    Case(
        "a key for its digits",
        chart(VALUES + '  sha: ""\n', image=WITH_SHA),
        ["app/values.yaml", "  tag: '1.10'", f'  sha: "{"d" * 64}"'],
        OWN,
    ),
    Case(
        "a digest that drops the tag",
        chart(VALUES + "  digest: ''\n", image=DROPS_TAG),
        ["app/values.yaml", f"  tag: '1.10@{D}'"],
        OWN,
    ),
    Case(
        "the same, with the tag in a label",
        chart(VALUES + "  digest: ''\n", image=DROPS_TAG, labels=VERSION_LABEL),
        ["app/values.yaml", "  tag: '1.10'", f"  digest: '{D}'"],
        OWN,
    ),
    Case(
        "the same, where the rule needs the tag",
        chart(VALUES + "  digest: ''\n", image=DROPS_TAG, labels=VERSION_LABEL),
        "would drop the tag",
        OWN,
        want={"needs_tag": True},
    ),
    Case("a tag in a label", chart(VALUES, labels=VERSION_LABEL), "would break the label", OWN),
    Case(
        "a tag that is compared",
        chart(VALUES, more='{{ if semverCompare ">1" .Values.image.tag }}{{ end }}'),
        "break the render",
        OWN,
    ),
    Case(
        "the chart's own version",
        chart(
            f"image:\n  repository: {R}\n  tag: ''\n",
            image='"{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"',
        ),
        ["app/values.yaml", f"  tag: '1.10@{D}'"],
        OWN,
    ),
    Case(
        "a password that differs each time",
        chart(VALUES, others={"other": deployment("other", "x", "          args: [{{ randAlpha 20 }}]\n")}),
        ["app/values.yaml", f"  tag: '1.10@{D}'"],
        OWN,
    ),
    Case("a value for two workloads", chart(VALUES, others={"other": deployment("other", TAGGED)}), "shop/other", OWN),
    Case(
        "a value for a hook too",
        chart(VALUES, others={"job": deployment("migrate", TAGGED, kind="Job", notes="{helm.sh/hook: pre-upgrade}")}),
        ["app/values.yaml", f"  tag: '1.10@{D}'"],
        OWN,
    ),
    Case(
        "a parameter that beats the file",
        chart(VALUES, ""),
        "Application or Kustomization may set",
        Source(
            "app",
            "shop",
            helm=HelmOptions("web", value_files=("prod.yaml",), parameters=(("--set-string", "image.tag=1.8"),)),
        ),
    ),
    Case(
        "a values file that another Application has too",
        chart(VALUES, ""),
        "Deployment prod/web",
        PROD,
        others=(Source("app", "prod", helm=PROD.helm),),
    ),
    Case(
        "a key that is named",
        chart("a: {b: '1.9'}\n", image=f'"{R}:{{{{ .Values.a.b }}}}"'),
        ["app/values.yaml", f"a: {{b: '1.10@{D}'}}"],
        OWN,
        want={"key": "a.b"},
    ),
    Case(
        "a packed subchart",
        {
            "app/Chart.yaml": "apiVersion: v2\nname: all\nversion: 1.0.0\n",
            "app/values.yaml": "web: {}\n",
            "app/charts/web-1.0.0.tgz": packed(chart(VALUES)),
        },
        ["app/values.yaml", f'web: {{"image": {{"tag": "1.10@{D}"}}}}'],
        OWN,
    ),
    Case(
        "a schema that would be fetched",
        chart(VALUES) | {"app/values.schema.json": '{"$ref": "http://127.0.0.1:1/schema.json"}'},
        ["app/values.yaml", f"  tag: '1.10@{D}'"],
        OWN,
    ),
]


def planned(case, render, links=()):
    wants = [
        Want(
            ObjectId("apps", "Deployment", "shop", each),
            "spec.template.spec",
            Container("containers", 0, "web"),
            NEW,
            **case.want,
        )
        for each in case.wanted
    ]
    requests = [Request(each.object.name, ((case.source, each),)) for each in wants]
    try:
        plan = plan_commit(Tree(sorted(case.files), dict(case.files), links), requests, case.others, render)
    except BadInput as error:
        return str(error)
    if plan.refused:
        assert not plan.changes
        return plan.refused["web"]
    ((path, text),) = plan.changes.items()
    assert text.count("\r\n") in (0, text.count("\n"))
    return [
        path,
        *(each[2:] for each in difflib.ndiff(case.files[path].splitlines(), text.splitlines()) if each[0] == "+"),
    ]


@pytest.mark.parametrize("case", CASES, ids=[each.name for each in CASES])
async def test_the_edit_or_the_reason(case, tmp_path):
    found = await asyncio.to_thread(planned, case, Renderer(tmp_path, Capabilities()))
    assert found == case.result if isinstance(case.result, list) else case.result in found, found


@pytest.mark.parametrize(
    ("target", "words"), [("../../secret", "outside"), ("/etc/passwd", "outside"), ("../real.yaml", "a link")]
)
async def test_a_link_is_never_written_and_leads_nowhere_else(tmp_path, target, words):
    case = Case("", {"app/a.yaml": target, "real.yaml": deployment()}, "")
    assert words in await asyncio.to_thread(planned, case, Renderer(tmp_path, Capabilities()), {"app/a.yaml"})


async def test_a_render_that_never_ends_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr("tagwake_committer.renderer.SECONDS", 1)
    endless = "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}"
    inputs = inputs_of(Tree.of(chart(VALUES, more=endless)), OWN)
    with pytest.raises(BadInput, match="did not finish in 1 s"):
        await asyncio.to_thread(Renderer(tmp_path, Capabilities()), inputs, inputs.files, 0)
