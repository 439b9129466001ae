"""Real handshakes, on this Python and on 3.13, whose defaults are stricter."""

import base64
import contextlib
import ssl
import sys
import tempfile
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tagwake.errors import TagwakeError, Unavailable
from tagwake.kube.client import Cluster
from tagwake.runtime import tls
from tests.integration.connecting import write
from tools.sandbox.process import execute
from tools.sandbox.programs import program

HANDSHAKE = """
import contextlib, pathlib, runpy, ssl, sys
tls, ca = runpy.run_path(sys.argv[1]), pathlib.Path("ca").read_bytes()
serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
serving.load_cert_chain("server")
context = ssl.create_default_context(cafile="ca") if sys.argv[3] == "default" else tls["client_context"](ca)
up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
client, server = context.wrap_bio(down, up, server_hostname=sys.argv[2]), serving.wrap_bio(up, down, server_side=True)
try:
    for side in (client, server) * 2:
        with contextlib.suppress(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()
    print("trusted")
except ssl.SSLError as error:
    print(tls["reason"](error))
"""


class Issued:
    """A certificate with no key identifiers, which trustme always adds."""

    def __init__(self, name, issuer=None, days=1):
        self.key, self.name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
        issuer, now = issuer or self, datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer.name, self.name, self.key.public_key(), 1, now - timedelta(9), now + timedelta(days)
        )
        if name == "localhost":
            builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        else:
            builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        encoding = serialization.Encoding.PEM
        self.pem = builder.sign(issuer.key, hashes.SHA256()).public_bytes(encoding)
        key = self.key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        self.with_key = self.pem + key


ROOT = Issued("root")
INTERMEDIATE = Issued("intermediate", ROOT)


@pytest.fixture
def handshake(tmp_path):
    async def handshake(python, ca, server, host="localhost", context="ours"):
        (tmp_path / "ca").write_bytes(ca)
        (tmp_path / "server").write_bytes(server.with_key)
        interpreter = await program(python) if python else sys.executable
        return (await execute(interpreter, "-IS", "-c", HANDSHAKE, tls.__file__, host, context, cwd=tmp_path)).out

    return handshake


@pytest.mark.parametrize("python", ["", "python3.13"])
@pytest.mark.parametrize(
    ("ca", "server", "host", "expected"),
    [
        (ROOT.pem, Issued("localhost", ROOT), "localhost", "trusted"),
        (INTERMEDIATE.pem, Issued("localhost", INTERMEDIATE), "localhost", "trusted"),
        ("# Főtanúsítvány\n".encode() + ROOT.pem, Issued("localhost", ROOT), "localhost", "trusted"),
        (INTERMEDIATE.pem, Issued("localhost", ROOT), "localhost", "unable to get local issuer certificate"),
        (ROOT.pem, Issued("localhost", ROOT, days=-1), "localhost", "certificate has expired"),
        (ROOT.pem, Issued("localhost", ROOT), "other", "Hostname mismatch"),
    ],
    ids=["no key identifier", "intermediate", "comment", "other issuer", "expired", "other name"],
)
async def test_trust_is_as_gos_and_a_refusal_has_its_reason(handshake, python, ca, server, host, expected):
    assert (await handshake(python, ca, server, host)).startswith(expected)


async def test_the_default_of_python_3_13_refuses_these_certificates(handshake):
    refusal = await handshake("python3.13", ROOT.pem, Issued("localhost", ROOT), context="default")
    assert refusal == "Missing Authority Key Identifier\n"


@pytest.mark.parametrize("ca", [b"", b"text", b"\xff"])
def test_a_ca_with_no_certificate_is_an_error(ca):
    with pytest.raises(OSError, match="certificate"):
        tls.client_context(ca)


def test_the_systems_cas_count_only_if_none_is_given_or_they_are_asked_for(tmp_path, monkeypatch):
    (tmp_path / "system").write_bytes(ROOT.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system"))
    given = INTERMEDIATE.pem
    contexts = (tls.client_context(), tls.client_context(given), tls.client_context(given, also_system=True))
    trusted = [{each["subject"][0][0][1] for each in context.get_ca_certs()} for context in contexts]
    assert trusted == [{"root"}, {"intermediate"}, {"root", "intermediate"}]


@pytest.fixture
async def connect(tmp_path):
    """Connects to a server with the given certificate, which sets a cookie and answers with those that it is sent."""

    async def answer(request):
        return web.Response(text=request.headers.get("Cookie", ""), headers={"Set-Cookie": "user=admin"})

    async with contextlib.AsyncExitStack() as stack:

        async def connect(ca, certificate, **user):
            serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            (tmp_path / "server").write_bytes(certificate.with_key)
            serving.load_cert_chain(tmp_path / "server")
            server = RawTestServer(answer)
            await server.start_server(ssl=serving)
            stack.push_async_callback(server.close)
            cluster = {"server": f"https://localhost:{server.port}", "certificate-authority-data": inline(ca)}
            document = {
                "current-context": "a",
                "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
                "clusters": [{"name": "a", "cluster": cluster}],
                "users": [{"name": "a", "user": user}],
            }
            return await stack.enter_async_context(Cluster.connect(str(write(tmp_path / "config", document))))

        yield connect


def inline(pem):
    return base64.b64encode(pem).decode()


@pytest.mark.parametrize(
    ("ca", "issuer"),
    [(INTERMEDIATE.pem, INTERMEDIATE), ("# Főtanúsítvány\n".encode() + ROOT.pem, ROOT)],
    ids=["intermediate", "comment"],
)
async def test_a_cluster_is_trusted_as_go_trusts_it_and_is_sent_no_cookie(connect, ca, issuer):
    connected = await connect(ca, Issued("localhost", issuer))
    assert await connected.call("GET", "/api") == b""


async def test_the_systems_cas_do_not_count_for_a_cluster_that_names_its_own(connect, tmp_path, monkeypatch):
    (tmp_path / "system").write_bytes(ROOT.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system"))
    with pytest.raises(Unavailable, match="its certificate is not trusted"):
        await connect(INTERMEDIATE.pem, Issued("localhost", ROOT))


async def test_no_key_stays_on_disk(connect, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    user = {"client-certificate-data": inline(ROOT.pem), "client-key-data": inline(ROOT.with_key)}
    await connect(ROOT.pem, Issued("localhost", ROOT), **user)
    assert not list((tmp_path / "temporary").iterdir())


async def test_a_temporary_folder_that_cannot_be_written_is_named(connect, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(TagwakeError, match="set TMPDIR to a folder that can be written"):
        await connect(ROOT.pem, Issued("localhost", ROOT))
