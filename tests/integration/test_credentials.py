"""The credentials that change while tagwake runs: a pod's, a file's and an exec plugin's."""

import asyncio
import base64
import json
import os
import subprocess
from datetime import timedelta

import psutil
import pytest
from aiohttp import web

from tagwake.errors import BadInput, TagwakeError, Unavailable
from tagwake.kube import kubeconfig
from tagwake.kube.client import ApiError, Cluster
from tests.integration.connecting import V1, document, review, whoami, write
from tools.sandbox.process import execute, until
from tools.sandbox.programs import program
from tools.sandbox.proxy import Proxy
from tools.sandbox.service import TAGWAKE


async def username(connected):
    return (await review(connected))["username"]


class Plugin:
    """A script beside its kubeconfig, which notes each run and prints what was issued."""

    def __init__(self, cluster, folder):
        self._cluster, self.folder = cluster, folder
        self.issue(token=cluster.token)
        self.script("")

    def script(self, first):
        lines = f'cd "{self.folder}"\nprintenv KUBERNETES_EXEC_INFO | grep . >> runs\n{first}\ncat answer\n'
        write(self.folder / "plugin", f"#!/bin/sh\n{lines}")
        (self.folder / "plugin").chmod(0o700)

    def issue(self, **status):
        write(self.folder / "answer", {"apiVersion": V1, "kind": "ExecCredential", "status": status})

    def config(self, server=None, **settings):
        user = {"exec": {"apiVersion": V1, "command": "./plugin", "interactiveMode": "Never"} | settings}
        return write(self.folder / "config", document(self._cluster, user, server))

    def runs(self):
        return [json.loads(line) for line in (self.folder / "runs").read_text().splitlines()]


@pytest.fixture
def plugin(cluster, tmp_path):
    return Plugin(cluster, tmp_path / "kube")


def after(clock, seconds):
    return (clock.now() + timedelta(seconds=seconds)).isoformat()


async def test_a_pods_own_account(cluster, tmp_path, monkeypatch, clock):
    (tmp_path / "token").write_text(cluster.token)
    (tmp_path / "namespace").write_text("shop")
    (tmp_path / "ca.crt").symlink_to(cluster.certificates.ca)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    monkeypatch.setattr(kubeconfig, "POD_ACCOUNT", tmp_path)
    async with Cluster.connect(clock=clock) as connected:
        assert connected.namespace == "shop"
        (tmp_path / "token").write_text("")
        clock.skip(60)
        assert await username(connected) == "admin"
        (tmp_path / "token").write_text(cluster.guest_token)
        assert await username(connected) == "admin"  # no file is read for a call
        clock.skip(60)
        assert await username(connected) == "guest"
    with pytest.raises(BadInput, match="there is no kubeconfig"):
        await whoami(context="prod")
    monkeypatch.setenv("KUBECONFIG", write(tmp_path / "empty", ""))
    assert (await whoami())["username"] == "guest"


async def test_a_token_file_that_goes_missing_does_not_change_the_user(cluster, tmp_path, clock):
    user = {"token": cluster.token, "tokenFile": write(tmp_path / "token", cluster.guest_token)}
    async with Cluster.connect(write(tmp_path / "config", document(cluster, user)), clock=clock) as connected:
        (tmp_path / "token").unlink()
        clock.skip(60)
        assert await username(connected) == "guest"


async def test_certificate_files_are_read_again(cluster, tmp_path, clock):
    def issue(name):
        (tmp_path / "pem").write_bytes(b"".join(cluster.certificates.for_user(name)))

    issue("first")
    file = write(tmp_path / "config", document(cluster, {"client-certificate": "pem", "client-key": "pem"}))
    async with Cluster.connect(file, clock=clock) as connected:
        issue("second")
        clock.skip(60)
        assert await username(connected) == "second"


async def test_an_oidc_token_is_used_until_it_expires(cluster, tmp_path, clock, account):
    user = {"auth-provider": {"name": "oidc", "config": {"id-token": await account()}}}
    async with Cluster.connect(write(tmp_path / "config", document(cluster, user)), clock=clock) as connected:
        assert (await username(connected)).endswith(":limited")
        clock.skip(7200)
        with pytest.raises(Unavailable, match="no current id-token"):
            await review(connected)


async def test_an_oidc_token_is_renewed_with_its_refresh_token(sandbox, cluster, tmp_path, clock, account):
    issuer, used = await Proxy.start(sandbox, cluster.url, tls=cluster.certificates.server_context()), []
    token = await account()

    async def issue(request):
        if request.method == "GET":
            return web.json_response({"token_endpoint": f"{issuer.url}/token"})
        used.append((await request.post())["refresh_token"])
        return web.json_response({"id_token": token, "refresh_token": "second"}, status=200 if len(used) < 2 else 400)

    issuer.intercept = issue
    config = {"idp-issuer-url": issuer.url, "idp-certificate-authority": str(cluster.certificates.ca)}
    user = {"auth-provider": {"name": "oidc", "config": config | {"client-id": "kubectl", "refresh-token": "first"}}}
    async with Cluster.connect(write(tmp_path / "config", document(cluster, user)), clock=clock) as connected:
        assert (await username(connected)).endswith(":limited")
        clock.skip(7200)
        with pytest.raises(Unavailable, match="the oidc issuer answered 400"):
            await review(connected)
    assert used == ["first", "second"]


async def test_an_exec_plugin_is_asked_again(cluster, plugin, clock):
    plugin.issue(token=cluster.token, expirationTimestamp=after(clock, 60))
    async with Cluster.connect(plugin.config(interactiveMode=None), clock=clock) as connected:
        plugin.issue(token="revoked")
        clock.skip(60)
        with pytest.raises(ApiError, match="401"):
            await connected.call("GET", "/api")


async def test_a_credential_without_an_expiry_is_kept(plugin, clock):
    async with Cluster.connect(plugin.config(), clock=clock) as connected:
        clock.skip(86400)
        assert (await username(connected), len(plugin.runs())) == ("admin", 1)


async def test_refused_calls_share_one_renewal_and_are_sent_again(cluster, plugin, api):
    async def revoke(request):
        return web.Response(status=401) if cluster.token in request.headers["Authorization"] else None

    async with Cluster.connect(plugin.config({"server": api.url})) as connected:
        plugin.issue(token=cluster.guest_token)
        api.intercept = revoke
        assert await asyncio.gather(*(username(connected) for _ in range(8))) == ["guest"] * 8
    assert len(plugin.runs()) == 2


async def test_a_plugins_certificate_is_renewed(cluster, plugin, clock):
    def issue(name, seconds):
        certificate, key = (each.decode() for each in cluster.certificates.for_user(name))
        plugin.issue(clientCertificateData=certificate, clientKeyData=key, expirationTimestamp=after(clock, seconds))

    issue("first", 600)
    async with Cluster.connect(plugin.config(), clock=clock) as connected:
        issue("second", 1200)
        assert await username(connected) == "first"
        clock.skip(600)
        assert await username(connected) == "second"


async def test_a_plugin_that_hangs_is_killed_and_asked_again(cluster, plugin, clock):
    plugin.issue(token=cluster.token, expirationTimestamp=after(clock, 60))
    async with Cluster.connect(plugin.config(), clock=clock) as connected:
        os.mkfifo(plugin.folder / "never")
        plugin.script("echo $$ > new; mv new pid; read line < never")
        clock.skip(60)
        call = asyncio.create_task(review(connected))
        await until((plugin.folder / "pid").exists, "the plugin to start")
        clock.skip(30)
        with pytest.raises(Unavailable, match="did not finish within 30 s"):
            await call
        assert not psutil.pid_exists(int((plugin.folder / "pid").read_text()))
        plugin.script("")
        assert await username(connected) == "admin"


async def test_a_plugin_is_told_what_kubectl_tells_it(cluster, plugin, tagwake):
    plugin.script('echo "Log in, $WHO: $1" >&2')
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    server = {"tls-server-name": "localhost", "extensions": extensions}
    file = plugin.config(server, provideClusterInfo=True, args=["a b"], env=[{"name": "WHO", "value": "Zoe"}])
    theirs = await execute(await program("kubectl"), "--kubeconfig", file, "get", "--raw", "/api")
    ours = await tagwake("pause", "deploy/none", "--kubeconfig", file, code=2)
    assert theirs.err.splitlines()[0] == ours.err.splitlines()[0] == "Log in, Zoe: a b"
    to_kubectl, to_tagwake = plugin.runs()
    assert to_tagwake == to_kubectl
    ca = base64.b64decode(to_tagwake["spec"]["cluster"]["certificate-authority-data"])
    assert ca == cluster.certificates.ca.read_bytes()


@pytest.mark.parametrize(("mode", "heard"), [("Always", "1234"), ("IfAvailable", "1234"), ("Never", "")])
async def test_a_plugin_reads_the_terminal_as_it_does_under_kubectl(plugin, mode, heard):
    plugin.script('read code; echo "heard [$code]" >&2')
    file = plugin.config(interactiveMode=mode)
    for command in ((await program("kubectl"), "get", "--raw", "/api"), (TAGWAKE, "pause", "deploy/none")):
        keyboard, terminal = os.openpty()
        os.write(keyboard, b"1234\n")
        child = await asyncio.create_subprocess_exec(
            *command, "--kubeconfig", file, stdin=terminal, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        _, err = await child.communicate()
        os.close(keyboard)
        os.close(terminal)
        assert f"heard [{heard}]" in err.decode()
    assert [run["spec"] for run in plugin.runs()] == [{"interactive": bool(heard)}] * 2


@pytest.mark.parametrize(
    ("settings", "script", "message"),
    [
        ({"command": "./absent", "installHint": "Get it\nfrom us."}, "", "was not found; Get it from us.$"),
        ({"command": "plugin"}, "", "was not found; install it"),
        ({"command": "./answer"}, "", "Permission denied"),
        ({"interactiveMode": "Always"}, "", "not a terminal"),
        ({"apiVersion": f"{V1}alpha1"}, "", "has the apiVersion"),
        ({"apiVersion": f"{V1}beta1"}, "", "answered as"),
        ({}, "exit 3", "exit code 3"),
        ({}, "echo hunter2; exit", "did not print an ExecCredential"),
        ({}, "echo '[hunter2'; exit", "did not print an ExecCredential"),
        ({}, "sed -i s/token/clientKeyData/ answer", "must give a token"),
    ],
)
async def test_a_plugin_that_fails_is_explained(plugin, settings, script, message, monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda _: False)
    plugin.script(script)
    with pytest.raises(TagwakeError, match=message) as caught:
        await whoami(plugin.config(**settings))
    assert "hunter2" not in str(caught.value)
