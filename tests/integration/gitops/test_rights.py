"""What the chart's account may do to Argo CD, and that it is enough."""

import pytest
import yaml

from tests.integration.charts import Helm
from tests.integration.gitops.support import manifest
from tools.sandbox.cluster import RequestFailed, collection
from tools.sandbox.process import until

pytestmark = pytest.mark.gitops
MERGE = "application/merge-patch+json"
FORBIDDEN = (
    {"spec": {"source": {"path": "elsewhere"}}},
    {"operation": {"sync": {"revision": "old"}}},
    {"metadata": {"annotations": {"argocd.argoproj.io/skip-reconcile": "true"}}},
    {"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}},
    {"metadata": {"labels": {"a": "b"}}},
    {"status": {"resources": None}},
)


async def test_the_one_pods_account_commits_and_wakes_and_can_change_nothing_else(team, cluster, ns, tmp_path):
    values = {"git": {"repositories": yaml.safe_load(team.config.read_text())}, "webhook": {"enabled": False}}
    objects = await Helm(tmp_path).render(values | {"definitions": {"enabled": False}}, namespace=ns)
    rights = [each for each in objects if any(word in each["kind"] for word in ("Role", "Account", "Admission"))]
    await cluster.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(rights))
    web = team.member()
    app = await team.deploy({"apps/web/web.yaml": manifest("web", web.tag)})

    async def is_refused(patch):
        headers = {"Impersonate-User": f"system:serviceaccount:{ns}:tagwake-indexer", "Content-Type": MERGE}
        try:
            await cluster.request("PATCH", f"{collection(app)}/{app['metadata']['name']}?dryRun=All", patch, headers)
        except RequestFailed as error:
            return "may change only the annotation" in str(error)
        return False

    await until(lambda: is_refused(FORBIDDEN[0]), "the policy to hold", every=0.2)
    assert [each for each in FORBIDDEN if not await is_refused(each)] == []

    await team.start(token=(await cluster.kubectl("create", "token", "tagwake-indexer", "-n", ns)).out)
    await team.has(web.good)  # it has read the pods
    await web.proven(await web.push())  # nothing else wakes Argo CD
