"""The ways to log in to the cluster, other than a token in a kubeconfig."""

import json

import pytest

from tagwake.kube import client
from tagwake.kube.client import ApiError, Cluster
from tagwake.kube.library import config


async def test_a_pods_own_account(cluster, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(cluster.token)
    (tmp_path / "namespace").write_text("shop")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    monkeypatch.setattr(config.incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(config.incluster_config, "SERVICE_CERT_FILENAME", str(cluster.certificates.ca))
    monkeypatch.setattr(client, "_POD_NAMESPACE", tmp_path / "namespace")
    async with Cluster.connect() as connected:
        assert connected.namespace == "shop"


async def test_an_exec_plugin_is_asked_again(cluster, tmp_path, clock):
    version, answer = "client.authentication.k8s.io/v1", tmp_path / "answer"
    document = json.loads(cluster.kubeconfig.read_text())
    document["users"][0]["user"] = {"exec": {"apiVersion": version, "command": "cat", "args": [str(answer)]}}
    (tmp_path / "kubeconfig").write_text(json.dumps(document))

    def issue(token):
        answer.write_text(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}))

    issue(cluster.token)
    async with Cluster.connect(str(tmp_path / "kubeconfig"), clock=clock) as connected:
        issue("revoked")
        clock.skip(60)
        with pytest.raises(ApiError, match="401"):
            await connected.call("GET", "/api")
