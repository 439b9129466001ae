"""Side by side with kubectl, on the same files: tagwake is the same user by the same way, or refuses in one line."""

import asyncio
import base64
import contextlib
import json
import os

import pytest
import trustme
from aiohttp import web

from tagwake.errors import BadInput, TagwakeError
from tagwake.kube.client import Cluster
from tests.integration.connecting import V1, document, whoami, write
from tools.sandbox.objects import workload
from tools.sandbox.process import execute
from tools.sandbox.programs import program
from tools.sandbox.proxy import Proxy


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.fixture
def kubectl(tmp_path):
    async def kubectl(kubeconfig=None, context=None, command=("auth", "whoami", "-o", "json")):
        flags = [f"--{flag}={value}" for flag, value in (("kubeconfig", kubeconfig), ("context", context)) if value]
        return await execute(await program("kubectl"), f"--cache-dir={tmp_path}/cache", *flags, *command, check=False)

    return kubectl


@pytest.fixture
def both(kubectl):
    """The user that both are taken for."""

    async def both(kubeconfig=None, context=None):
        theirs = await kubectl(kubeconfig, context)
        assert theirs.code == 0, theirs.err
        ours = await whoami(kubeconfig, context)
        assert ours == json.loads(theirs.out)["status"]["userInfo"]
        return ours

    return both


@pytest.mark.parametrize(
    ("files", "context", "expected"),
    [
        ("dev:prod", None, "guest"),
        ("prod:dev", None, "admin"),
        ("dev:prod", "prod", "admin"),
        (":missing:empty:comment:nulls:dev:prod:dev", None, "guest"),
        ("pointer:dev:prod", None, "admin"),
        ("unset:dev", None, "guest"),
        ("dev:rival", None, "guest"),
        ("rival:dev", None, "somebody"),
        ("~/prod:dev", None, "guest"),
    ],
)
async def test_the_first_file_wins(cluster, both, tmp_path, monkeypatch, files, context, expected):
    contents = {
        "dev": document(cluster, {"token": cluster.guest_token}, name="dev"),
        "prod": document(cluster, name="prod"),
        "rival": document(cluster, {"token": cluster.token, "as": "somebody"}, name="dev"),
        "unset": document(cluster, name="prod") | {"current-context": ""},
        "pointer": "current-context: prod",
        "empty": "",
        "comment": "# nothing\n",
        "nulls": "clusters: null\nusers:\ncontexts: []\npreferences: {}\n",
    }
    for name, content in contents.items():
        write(tmp_path / name, content)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", files)
    assert (await both(context=context))["username"] == expected


async def test_the_flag_is_one_file_and_home_is_the_last_resort(cluster, both, kubectl, tmp_path, monkeypatch):
    home = write(tmp_path / ".kube/config", document(cluster, {"token": cluster.guest_token}))
    named = write(tmp_path / "a:b", document(cluster))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", "")
    assert [(await both(file))["username"] for file in (None, named)] == ["guest", "admin"]
    assert (await kubectl(f"{home}:{home}")).code
    with pytest.raises(BadInput, match="there is no kubeconfig"):
        await whoami(f"{home}:{home}")


async def test_paths_are_relative_to_the_file_that_has_them(cluster, both, tmp_path, monkeypatch):
    whole = document(cluster, {"tokenFile": "../users/token"}, {"certificate-authority": "ca"})
    write(tmp_path / "users/token", cluster.guest_token + "\n")
    write(tmp_path / "clusters/ca", cluster.certificates.ca.read_text())
    files = [write(tmp_path / part / "config", {part: whole.pop(part)}) for part in ("users", "clusters")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join([write(tmp_path / "rest", whole), *files]))
    assert (await both())["username"] == "guest"


async def test_each_way_to_log_in(cluster, both, tmp_path):
    certificate, key = cluster.certificates.for_user("carol")
    for name, text in {"crt": certificate.decode(), "key": key.decode(), "token": cluster.guest_token}.items():
        write(tmp_path / name, text)
    inline = {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}
    broken = {"exec": {"apiVersion": V1, "command": "false", "interactiveMode": "Never"}}
    users = [
        ({"client-certificate": "crt", "client-key": "key"}, "carol"),
        (inline, "carol"),
        (inline | {"token": cluster.token}, "carol"),
        ({"token": cluster.token, "tokenFile": "token"}, "guest"),
        ({"token": cluster.token, "tokenFile": "missing"}, "admin"),
        (broken | {"token": cluster.token}, "admin"),
        (broken | inline, "carol"),
    ]
    for user, expected in users:
        assert (await both(write(tmp_path / "config", document(cluster, user))))["username"] == expected, list(user)


async def test_as_is_honoured(cluster, both, tmp_path, tagwake, ns):
    extra = {"acme.example/cost centre%": ["1", "2"], "scopes": ["view"]}
    user = {"token": cluster.token, "as": "zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": extra}
    file = write(tmp_path / "config", document(cluster, user))
    groups = ["a", "b", "system:authenticated"]
    assert await both(file) == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}
    await cluster.create(workload("web", ns))
    assert "403" in (await tagwake("pause", "deploy/web", "-n", ns, "--kubeconfig", file, code=2)).err


async def test_each_way_to_trust(cluster, both, sandbox, tmp_path):
    authority, trust = trustme.CA().create_child_ca(), cluster.certificates.client_context()
    authority.issue_cert("inner.example").configure_cert(serving := cluster.certificates.server_context())
    front = await Proxy.start(sandbox, cluster.url, trust, serving)
    intermediate = {"certificate-authority-data": encoded(authority.cert_pem.bytes())}
    for server in (intermediate | {"tls-server-name": "inner.example"}, {"insecure-skip-tls-verify": True}):
        config = document(cluster, server={"server": front.url, "certificate-authority": None} | server)
        assert (await both(write(tmp_path / "config", config)))["username"] == "admin"


async def test_a_servers_path_is_kept_and_plain_http_gets_no_credentials(cluster, kubectl, sandbox, tmp_path):
    front, seen = await Proxy.start(sandbox, cluster.url), []

    async def answer(request):
        seen.append((request.path, request.headers.get("Authorization"), request.headers.get("Impersonate-User")))
        return web.json_response({})

    front.intercept = answer
    for address, prefix in ((front.host, ""), (f"{front.url}/k8s/c-1/", "/k8s/c-1")):
        server = {"server": address, "certificate-authority": None}
        file = write(tmp_path / "config", document(cluster, {"token": cluster.token, "as": "zoe"}, server))
        await kubectl(file, command=("version",))
        async with Cluster.connect(file) as connected:
            await connected.call("GET", "/version")
        assert [each for each in seen if "version" in each[0]] == [(f"{prefix}/version", None, "zoe")] * 2
        seen.clear()


@pytest.fixture
async def tunnel(cluster):
    """A CONNECT proxy that leads only to the sandbox, for the login me:hunter2. Gives its address and its requests."""
    requests, writers = [], []

    async def copy(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(2**16):
                writer.write(data)

    async def serve(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        requests.append(head.partition(" HTTP/")[0])
        writers.append(writer)
        if encoded(b"me:hunter2") not in head:
            writer.write(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
            return
        upstream, to_upstream = await asyncio.open_connection("127.0.0.1", cluster.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, to_upstream), copy(upstream, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", requests
        for writer in writers:
            writer.close()


async def test_proxy_url_beats_the_environment(cluster, both, kubectl, tunnel, tmp_path, monkeypatch):
    address, requests = tunnel
    monkeypatch.setenv("HTTPS_PROXY", f"me:hunter2@{address}")
    await both(write(tmp_path / "config", document(cluster)))
    assert requests == []  # loopback is exempt
    monkeypatch.setenv("NO_PROXY", "*")
    file = write(tmp_path / "config", document(cluster, server={"proxy-url": f"http://me:hunter2@{address}"}))
    await whoami(file)
    assert requests == [f"CONNECT 127.0.0.1:{cluster.port}"]
    assert (await kubectl(file)).code == 0
    assert requests[1:] == requests[:1]
    with pytest.raises(TagwakeError, match=f"through the proxy {address}: the proxy answered 407$"):
        await whoami(write(tmp_path / "config", document(cluster, server={"proxy-url": f"http://me:no@{address}"})))


OTHER_CA = encoded(trustme.CA().cert_pem.bytes())
NO_CA = {"certificate-authority": None}


@pytest.mark.parametrize(
    ("user", "server", "message"),
    [
        ({"token": "hunter2"}, {}, "401"),
        ({"token": "hunter2\nmore"}, {}, "control character"),
        ({"token": ["hunter2"]}, {}, "users.0.user.token"),
        ({"tokenFile": "missing"}, {}, "cannot read the tokenFile"),
        ({"token": "hunter2", "as-groups": ["a"]}, {}, "without as"),
        ({"token": "hunter2", "username": "a"}, {}, "both a token and a username"),
        ({"client-certificate-data": OTHER_CA}, {}, "without a key"),
        ({"client-certificate-data": OTHER_CA, "client-key-data": encoded(b"hunter2")}, {}, "unencrypted PEM"),
        ({"client-key-data": "hunter2!"}, {}, "client-key-data"),
        ({"auth-provider": {"name": "gcp"}}, {}, "change to an exec plugin"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": "hunter2"}}}, {}, "no current id-token"),
        (None, NO_CA, r"not trusted \(unable to get local issuer"),
        (None, NO_CA | {"certificate-authority-data": OTHER_CA}, "not trusted"),
        (None, NO_CA | {"certificate-authority-data": encoded(b"text")}, "is not PEM"),
        (None, {"tls-server-name": "other"}, "Hostname mismatch"),
        (None, {"certificate-authority": "missing"}, "cannot read the certificate-authority"),
        (None, {"certificate-authority-data": OTHER_CA}, "remove one"),
        (None, {"insecure-skip-tls-verify": True}, "remove one"),
        (None, {"proxy-url": "me:hunter2@127.0.0.1:1"}, "proxy-url is not"),
    ],
)
async def test_what_kubectl_refuses_is_refused(cluster, kubectl, tmp_path, user, server, message):
    file = write(tmp_path / "config", document(cluster, user, server))
    assert (await kubectl(file)).code
    with pytest.raises(TagwakeError, match=message) as caught:
        await whoami(file)
    assert not [each for each in ("hunter2", "\n") if each in str(caught.value)]
    assert not isinstance(caught.value, BadInput)  # which would let the webhook start without a cluster


async def test_what_would_need_a_guess_is_refused(cluster, tmp_path, monkeypatch):
    good = document(cluster)
    cases = {
        "SOCKS proxy": document(cluster, server={"proxy-url": "socks5://127.0.0.1:1"}),
        "put https://": document(cluster, server={"server": f"127.0.0.1:{cluster.port}"}),
        "not an address": document(cluster, server={"server": None}),
        "as is blank": document(cluster, {"token": cluster.token, "as": " "}),
        "no current-context": good | {"current-context": None},
        'no context "two"': good | {"current-context": "two"},
        'no user "one"': good | {"users": []},
        'no cluster "one"': good | {"clusters": []},
        "same name": good | {"users": good["users"] * 2},
    }
    for message, content in cases.items():
        with pytest.raises(TagwakeError, match=message):
            await whoami(write(tmp_path / "config", content))
    for message, first in {"not a valid": write(tmp_path / "broken", "["), "cannot read": tmp_path}.items():
        monkeypatch.setenv("KUBECONFIG", f"{first}:{cluster.kubeconfig}")
        with pytest.raises(TagwakeError, match=message):
            await whoami()


async def test_a_command_that_writes_names_its_context(cluster, tagwake, ns):
    image = "127.0.0.1:1/web@sha256:"
    await cluster.create(workload("web", ns, "web=127.0.0.1:1/web:prod", {"web": image + "1" * 64}))
    assert (await tagwake("pause", "deploy/web")).out.startswith(f"deploy/web in {ns} paused (context sandbox)\n")
    expected = {"key": f"deployments.apps/{ns}/web", "paused": False, "context": "sandbox"}
    (resumed,) = await tagwake("resume", "deploy/web", "-o", "json")
    assert resumed.items() >= expected.items()
    rolled_back = await tagwake("rollback", "deploy/web", "--to", image + "2" * 64)
    assert rolled_back.out.endswith(f"tagwake resume deploy/web -n {ns} --context sandbox\n")
