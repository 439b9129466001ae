"""Flux's controllers cannot run here. These tests write its objects as its docs show, and apply `flux build`."""

import json

import pytest
from aiohttp import web as http

from tests.integration.gitops.support import ROLLS_BACK, manifest, rejects, says
from tests.integration.rollouts.commands import digest_of, repository
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import install_kind
from tools.sandbox.process import execute, until
from tools.sandbox.programs import program
from tools.sandbox.proxy import Proxy

pytestmark = pytest.mark.gitops
SOURCE, KUSTOMIZE, HELM = "source.toolkit.fluxcd.io/v1", "kustomize.toolkit.fluxcd.io/v1", "helm.toolkit.fluxcd.io/v2"


@pytest.fixture(scope="session")
async def _kinds(cluster):
    for version, kind in (
        (SOURCE, "GitRepository"),
        (SOURCE, "HelmRepository"),
        (KUSTOMIZE, "Kustomization"),
        (HELM, "HelmRelease"),
    ):
        await install_kind(cluster, version, kind)


class Flux:
    def __init__(self, team, folder):
        self.team, self.file, self.cluster = team, folder / "kustomization.json", team.cluster
        self.repository = self.thing(SOURCE, "GitRepository", url=team.git.url, ref={"branch": "main"})
        source = {"kind": "GitRepository", "name": "ops"}
        self.kustomization = self.thing(
            KUSTOMIZE, "Kustomization", path="./apps/web", sourceRef=source, targetNamespace=team.namespace, prune=True
        )
        self.file.write_text(json.dumps(self.kustomization))

    def thing(self, version, kind, **spec):
        metadata = {"name": "ops", "namespace": self.team.namespace}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": {"interval": "1h", **spec}}

    async def start(self, files):
        await self.team.git.commit(files)
        for each in (self.repository, self.kustomization):
            await self.cluster.create(each)
        await self.reconcile()

    async def see(self):
        await self.team.git.pull()
        revision = f"main@sha1:{(await self.team.git.git('rev-parse', 'HEAD')).strip()}"
        await self.cluster.patch(self.repository, {"status": {"artifact": {"revision": revision}}})
        return revision

    async def reconcile(self):
        revision, namespace = await self.see(), self.team.namespace
        options = ("--path=./apps/web", f"--kustomization-file={self.file}", "--dry-run", f"--namespace={namespace}")
        built = await execute(
            await program("flux"), "build", "kustomization", "ops", *options, cwd=self.team.git.folder
        )
        apply = ("apply", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller", "-f", "-")
        applied = json.loads((await self.cluster.kubectl(*apply, "-o", "json", stdin=built.out)).out)
        entries = [
            {
                "id": f"{namespace}_{each['metadata']['name']}_{each['apiVersion'].rpartition('/')[0]}_{each['kind']}",
                "v": "v1",
            }
            for each in applied.get("items", [applied])
        ]
        status = {"inventory": {"entries": entries}, "lastAppliedRevision": revision, "lastAttemptedRevision": revision}
        await self.cluster.patch(self.kustomization, {"status": status | {"conditions": []}})

    async def is_woken(self):
        async def asked():
            return (
                (await self.cluster.get(self.repository))["metadata"]
                .get("annotations", {})
                .get("reconcile.fluxcd.io/requestedAt")
            )

        await until(asked, "the GitRepository to be woken")
        await self.cluster.patch(self.repository, {"metadata": {"annotations": None}})


@pytest.fixture
def flux(local, tmp_path, _kinds):
    return Flux(local, tmp_path)


@pytest.mark.parametrize("has_kustomization", [False, True])
async def test_a_kustomizations_release_and_its_way_back(local, flux, has_kustomization):
    web = local.member()
    files = {"apps/web/deep/web.yaml": manifest("web", web.good, ROLLS_BACK)}
    await flux.start(
        files | ({"apps/web/kustomization.yaml": "resources: [deep/web.yaml]\n"} if has_kustomization else {})
    )
    await local.start()
    await web.proven(web.good)
    bad = await web.push(Behaviour.CRASH_LOOPING)
    await flux.is_woken()
    assert [each[0] for each in await local.git.last_diff()] == ["-", "+"]
    await flux.reconcile()
    await flux.cluster.patch(
        flux.kustomization, {"status": {"conditions": [{"type": "Reconciling", "status": "True"}]}}
    )

    await rejects(web, bad)
    await says(web, "committed", "has yet to see it")
    assert await web.image() == bad
    await flux.see()  # and its health check still waits for the bad release
    await web.proven(web.good)


async def test_a_helm_releases_values_are_written_where_it_is(local, flux, sandbox, tmp_path):
    web, chart = local.member(), tmp_path / "charts/web"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("apiVersion: v2\nname: web\nversion: 1.2.3\n")
    (chart / "values.yaml").write_text(f"image: {{repository: '{repository(web)}', tag: '', digest: ''}}\n")
    image = "{{ .Values.image.repository }}:{{ .Values.image.tag }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"
    (chart / "templates/web.yaml").write_text(manifest("web", f'"{image}"'))
    server, helm = await Proxy.start(sandbox, upstream=""), await program("helm")
    await execute(helm, "package", chart, "--destination", chart.parent)
    await execute(helm, "repo", "index", chart.parent, "--url", server.url)

    async def serve(request):
        return http.Response(body=(chart.parent / request.path[1:]).read_bytes())

    server.intercept = serve
    source = {"kind": "HelmRepository", "name": "ops"}
    release = f"""\
apiVersion: {HELM}
kind: HelmRelease
metadata: {{name: ops}}
spec:
  chart: {{spec: {{chart: web, version: "1.x", sourceRef: {json.dumps(source)}}}}}
  values:
    image:
      tag: prod # followed
"""
    await local.cluster.create(flux.thing(SOURCE, "HelmRepository", url=server.url))
    await flux.start({"apps/web/release.yaml": release})
    await local.cluster.kubectl("apply", "-n", local.namespace, "-f", "-", stdin=manifest("web", web.good))
    labels = {"helm.toolkit.fluxcd.io/name": "ops", "helm.toolkit.fluxcd.io/namespace": local.namespace}
    await web.patch({"metadata": {"labels": labels}})
    await local.start()
    await says(web, "broken", "add that to the charts of ops")
    assert server.requests == []

    local.configure(charts=[server.url])
    await local.start()
    new = await web.push()
    await flux.is_woken()
    assert await local.git.read("apps/web/release.yaml") == f"{release}      digest: {digest_of(new)}\n"
    await flux.reconcile()
    live = await local.cluster.get(flux.thing(HELM, "HelmRelease"))
    assert live["spec"]["values"] == {"image": {"tag": "prod", "digest": digest_of(new)}}
