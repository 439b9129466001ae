"""The real Helm and tagwake's chart, for the tests of both."""

import json

import yaml

from tests.support import ROOT
from tools.sandbox.cluster import RequestFailed
from tools.sandbox.objects import workload
from tools.sandbox.process import execute
from tools.sandbox.programs import program

CHART = ROOT / "k8s/charts/tagwake"
IMAGE = {"image": {"repository": "registry.example/tagwake"}}


class Helm:
    """Keeps its own files in `folder`, and reaches no cluster but that of `kubeconfig`."""

    def __init__(self, folder, kubeconfig=None):
        self._env = {f"HELM_{each}_HOME": str(folder / "helm") for each in ("CACHE", "CONFIG", "DATA")} | {
            "KUBECACHEDIR": str(folder / "helm"),
            "KUBECONFIG": str(kubeconfig or folder / "no-kubeconfig"),
        }

    async def run(self, *arguments, values=None, check=True):
        given = () if values is None else ("--values", "-")
        command = (await program("helm"), *arguments, *given)
        return await execute(*command, stdin=json.dumps(IMAGE | (values or {})), env=self._env, check=check)

    async def render(self, values, *flags, release="tagwake", namespace="tagwake"):
        rendered = await self.run("template", release, CHART, "--namespace", namespace, *flags, values=values)
        return [each for each in yaml.load_all(rendered.out, yaml.CSafeLoader) if each]


async def rejects(cluster, namespace):
    """Whether the API server reaches the webhook, which alone refuses a broken trigger."""
    path = f"/apis/apps/v1/namespaces/{namespace}/deployments?dryRun=All"
    try:
        await cluster.request("POST", path, workload("broken", namespace, "?"))
    except RequestFailed as error:
        return "denied the request" in str(error)
    return False


def by_name(objects, kind):
    return {each["metadata"]["name"]: each for each in objects if each["kind"] == kind}


def pods_of(objects):
    """Each Deployment's pod template, by the command that it runs."""
    pods = (each["spec"]["template"] for each in by_name(objects, "Deployment").values())
    return {pod["spec"]["containers"][0]["args"][0]: pod for pod in pods}


async def has_no_followers(cluster):
    return "tagwake.dev" not in (await cluster.kubectl("get", "crd", "-o", "name")).out
