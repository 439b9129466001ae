"""Kubeconfigs, and who the API server takes their owner for."""

import json

from tagwake.kube.client import Cluster

V1 = "client.authentication.k8s.io/v1"


def document(cluster, user=None, server=None, name="one"):
    """The sandbox as its admin, but for what is given. A field that is None counts as absent."""
    entry = {"server": cluster.url, "certificate-authority": str(cluster.certificates.ca)} | (server or {})
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": entry}],
        "users": [{"name": name, "user": {"token": cluster.token} if user is None else user}],
    }


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent="\t"))
    return str(path)


async def review(connected):
    body = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    answer = await connected.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body=body)
    return json.loads(answer)["status"]["userInfo"]


async def whoami(kubeconfig=None, context=None):
    async with Cluster.connect(kubeconfig, context) as connected:
        return await review(connected)
