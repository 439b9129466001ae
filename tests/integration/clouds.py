"""Stand-ins on loopback for the clouds' identity services, and for their logins before the real registry."""

import asyncio
import base64
import importlib
import ipaddress
import itertools
import os
import socket
import ssl
import time
from datetime import UTC, datetime
from urllib.parse import parse_qsl

import jwt
import trustme
from aiohttp import web

from tools.sandbox.proxy import Proxy

ECR, GAR, ACR = "123456789012.dkr.ecr.eu-west-1.amazonaws.com", "europe-docker.pkg.dev", "acme.azurecr.io"
STRANGER_ACR, ELSEWHERE = "stranger.azurecr.io", "registry.example.test"
HOSTS = (ECR, GAR, ACR, STRANGER_ACR, ELSEWHERE)
LIFE = 3600
SECRET = "s3cret"  # is in every token, to find one wherever it must not be
_USERS = {ECR: "AWS", GAR: "oauth2accesstoken", ACR: "00000000-0000-0000-0000-000000000000"}
_KEYS = {"AccessKeyId": "ASIAEXAMPLE", "SecretAccessKey": f"{SECRET}-key"}


def keep_to_loopback(monkeypatch, routes):
    """Names in `routes` lead to its ports. Any other name or address fails before the system sees it, and is listed."""
    strays, look_up = [], socket.getaddrinfo

    def check(host):
        try:
            if ipaddress.ip_address(host).is_loopback:
                return
        except ValueError:
            pass
        strays.append(host)
        raise OSError(0, f"{host} is not loopback")

    def getaddrinfo(host, port, *rest, **named):
        if host in routes:
            return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", ("127.0.0.1", routes[host]))]
        check(host)
        return look_up(host, port, *rest, **named)

    def guarded(real, host_of):
        def call(*arguments):
            check(host_of(arguments[-1]))
            return real(*arguments)

        return call

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    for name in ("gethostbyname", "gethostbyname_ex", "gethostbyaddr"):
        monkeypatch.setattr(socket, name, guarded(getattr(socket, name), str))
    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, guarded(getattr(socket.socket, name), lambda address: address[0]))
    return strays


class Clouds:
    """All three clouds. `faults` holds an answer for a step, or an Event that the step waits for."""

    async def start(self, sandbox, registry, monkeypatch, folder):
        self.steps, self.faults, self.assertions, self.received = [], {}, [], []
        self.passwords, self.bearers, self.life = set(), {}, LIFE
        self.realm = self.redirect = None
        self.forbidden = False
        self._numbers, self._monkeypatch = itertools.count(), monkeypatch
        self.ca, self.token_file, authority = folder / "ca.pem", folder / "token", trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        self.token_file.write_text(f"{SECRET}-pod-1")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1", *HOSTS).configure_cert(tls)
        self.plain, self.secure = await Proxy.start(sandbox, ""), await Proxy.start(sandbox, "", tls=tls)
        self.front = await Proxy.start(sandbox, registry.url, tls=tls)
        self.plain.intercept = self.secure.intercept = self._identity
        self.front.intercept = self._registry
        self.strays = keep_to_loopback(monkeypatch, dict.fromkeys(HOSTS, self.front.port))
        monkeypatch.setattr("tagwake.registry.transport.is_loopback", lambda _: False)  # these stand for remote hosts
        for name in list(os.environ):
            if name.startswith(("AWS_", "AZURE_", "GCE_", "GOOGLE_", "BOTOCORE_")):
                monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_ENDPOINT_URL", self.plain.url)
        self.set_metadata_host(self.plain.host)
        return self

    def set_metadata_host(self, host):
        self._monkeypatch.setenv("GCE_METADATA_HOST", host)
        importlib.reload(importlib.import_module("google.auth.compute_engine._metadata"))  # it reads that once

    def give(self, identity):
        """Sets the variables that the cloud would, and returns its name and its registry."""
        cloud, host, variables = {
            "irsa": ("aws", ECR, {
                "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/tagwake",
                "AWS_WEB_IDENTITY_TOKEN_FILE": self.token_file,
            }),
            "pod-identity": ("aws", ECR, {
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.plain.url}/v1/credentials",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": self.token_file,
            }),
            "gke": ("gcp", GAR, {}),
            "aks": ("azure", ACR, {
                "AZURE_CLIENT_ID": "client",
                "AZURE_TENANT_ID": "tenant",
                "AZURE_AUTHORITY_HOST": f"{self.secure.url}/",
                "AZURE_FEDERATED_TOKEN_FILE": self.token_file,
                "REQUESTS_CA_BUNDLE": self.ca,
            }),
        }[identity]  # fmt: skip
        for name, value in variables.items():
            self._monkeypatch.setenv(name, str(value))
        return cloud, host

    def revoke(self):
        self.passwords.clear()
        self.bearers.clear()

    def sent_to(self, host):
        return [credential for to, credential in self.received if to == host and credential]

    async def _step(self, name):
        self.steps.append(name)
        fault = self.faults.get(name)
        if isinstance(fault, asyncio.Event):
            await fault.wait()
            return None
        return None if fault is None else web.Response(status=fault[0], text=fault[1], content_type=fault[2])

    def _issue(self, as_jwt=False):
        password = f"{SECRET}-{next(self._numbers)}"
        if as_jwt:
            password = jwt.encode({"jti": password, "exp": int(time.time()) + self.life}, "k" * 32) + SECRET + "AA"
        self.passwords.add(password)
        return password

    async def _identity(self, request):
        form = dict(parse_qsl(await request.text()))
        step = {
            "/": "ecr" if "X-Amz-Target" in request.headers else "sts",
            "/v1/credentials": "agent",
            "/computeMetadata/v1/instance/service-accounts/default/": "account",
            "/computeMetadata/v1/instance/service-accounts/default/token": "metadata",
            "/tenant/oauth2/v2.0/token": "entra",
        }.get(request.path, request.path)
        if (fault := await self._step(step)) is not None:
            return fault
        return getattr(self, f"_{step}")(request, form)

    def _sts(self, request, form):
        assert (form["Action"], request.headers.get("Authorization")) == ("AssumeRoleWithWebIdentity", None)
        self.assertions.append(form["WebIdentityToken"])
        keys = "".join(f"<{k}>{v}</{k}>" for k, v in (_KEYS | {"SessionToken": f"{SECRET}-session"}).items())
        result = f"<AssumeRoleWithWebIdentityResult><Credentials>{keys}</Credentials></AssumeRoleWithWebIdentityResult>"
        return web.Response(text=f"<Response>{result}</Response>", content_type="text/xml")

    def _agent(self, request, _form):
        self.assertions.append(request.headers["Authorization"])
        expiry = datetime.fromtimestamp(time.time() + LIFE, UTC).isoformat()
        return web.json_response(_KEYS | {"Token": f"{SECRET}-session", "Expiration": expiry})

    def _ecr(self, request, _form):
        assert request.headers["X-Amz-Target"].endswith(".GetAuthorizationToken")
        assert "Credential=ASIAEXAMPLE/" in request.headers["Authorization"]
        assert "/eu-west-1/ecr/aws4_request" in request.headers["Authorization"]
        assert request.headers["X-Amz-Security-Token"] == f"{SECRET}-session"
        token = base64.b64encode(f"AWS:{self._issue()}".encode()).decode()
        granted = {"authorizationToken": token, "expiresAt": time.time() + self.life}
        return web.json_response({"authorizationData": [granted]})

    def _account(self, _request, _form):
        return web.json_response({"email": "tagwake@acme.iam.gserviceaccount.com", "scopes": []})

    def _metadata(self, request, _form):
        assert request.headers["Metadata-Flavor"] == "Google"
        return web.json_response({"access_token": self._issue(), "expires_in": self.life})

    def _entra(self, _request, form):
        assert (form["client_id"], form["scope"]) == ("client", "https://containerregistry.azure.net/.default")
        self.assertions.append(form["client_assertion"])
        return web.json_response({"access_token": f"{SECRET}-entra", "expires_in": LIFE, "token_type": "Bearer"})

    async def _registry(self, request):
        host, form = request.host, dict(parse_qsl(await request.text()))
        scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
        self.received.append((host, credential or form.get("access_token")))
        user, _, password = base64.b64decode(credential if scheme == "Basic" else "").decode().partition(":")
        known = (user == _USERS.get(host) and password in self.passwords) or (user, password) == ("robot", "static")
        if self.redirect and host != ELSEWHERE and request.path.startswith(self.redirect):
            if credential or form:
                return web.Response(status=307, headers={"Location": f"https://{ELSEWHERE}{request.path_qs}"})
        if request.path == "/oauth2/exchange":
            if (fault := await self._step("exchange")) is not None:
                return fault
            if form != {"grant_type": "access_token", "service": host, "access_token": f"{SECRET}-entra"}:
                return web.Response(status=401)
            return web.json_response({"refresh_token": self._issue(as_jwt=True)})
        if request.path == "/token":
            self.bearers[bearer := f"bearer-{next(self._numbers)}"] = known
            return web.json_response({"token": bearer}, status=401 if user and not known else 200)
        if known if host == ECR else self.bearers.get(credential):
            return web.Response(status=403) if self.forbidden else None
        challenge = 'Basic realm="ecr"' if host == ECR else f'Bearer realm="https://{self.realm or host}/token"'
        return web.Response(status=401, headers={"WWW-Authenticate": challenge})
