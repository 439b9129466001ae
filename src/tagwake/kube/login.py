"""Has kubernetes-asyncio load a kubeconfig's cluster and user, and open the session.

It is given one context, already chosen and checked, since its own choice among several files is not kubectl's. Exec
plugins and OIDC are settled before that too: it hides a plugin's prompt, and may not verify an issuer's certificate.
"""

import contextlib
import ssl
import tempfile
from collections.abc import Iterator, Mapping

import aiohttp
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject
from kubernetes_asyncio.config.kube_config import KubeConfigLoader

from tagwake.errors import BadInput, quoted
from tagwake.kube.kubeconfig import User
from tagwake.kube.route import Route
from tagwake.runtime import tls


async def authorization(user: User) -> str:
    """Return the Authorization header, or "" for a user who has only a certificate. tokenFile comes before token."""
    if user.token_file:
        try:
            return await _from_token_file(user.token_file)
        except BadInput:
            if not user.token:
                raise
    basic = {"username": user.username, "password": user.password} if user.username else {}
    return await _header({"token": user.token.strip(), **basic})


async def open_session(route: Route, certificate: bytes, key: bytes) -> aiohttp.ClientSession:
    """Return a session that trusts the route's CA and presents the certificate, if any. The caller closes it."""
    if certificate and b"ENCRYPTED" in key:  # OpenSSL would prompt for the password
        raise BadInput("cannot load the client certificate and its key as unencrypted PEM: the key is encrypted")
    server = route.server
    cluster: dict[str, object] = {"server": route.base, "insecure-skip-tls-verify": server.insecure_skip_tls_verify}
    user = {}
    with contextlib.ExitStack() as files:
        if route.ca is not None:
            cluster["certificate-authority"] = server.certificate_authority or files.enter_context(_file(route.ca))
        if certificate:
            user["client-certificate"] = files.enter_context(_file(certificate + b"\n" + key))
        return _session(await _load(cluster, user))


async def _load(cluster: Mapping[str, object], user: Mapping[str, object]) -> Configuration:
    kubeconfig = {
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": {"server": "", **cluster}}],
        "users": [{"name": "chosen", "user": dict(user)}],
    }
    configuration = Configuration()
    await KubeConfigLoader(kubeconfig, "chosen").load_and_set(configuration)
    return configuration


async def _header(user: Mapping[str, str]) -> str:
    scheme, _, secret = (await _load({}, user)).api_key.get("BearerToken", "").partition(" ")
    if not secret.strip().isprintable():
        raise BadInput("the token holds a line break or another control character; correct it")
    return f"{scheme} {secret.strip()}" if secret.strip() else ""


async def _from_token_file(path: str) -> str:
    try:
        header = await _header({"tokenFile": path})
    except BadInput:
        raise
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", "it is not text")
        raise BadInput(f"cannot read the tokenFile {quoted(path)}: {cause}") from None
    if not header:
        raise BadInput(f"the tokenFile {quoted(path)} is empty")
    return header


def _session(configuration: Configuration) -> aiohttp.ClientSession:
    configuration.trust_env = False  # the route chooses the proxy, and ~/.netrc must not log in
    configuration.connection_pool_maxsize = 0  # each watch holds a connection, and none may starve
    configuration.disable_strict_ssl_verification = True  # older EKS clusters have no Authority Key Identifier
    try:
        session: aiohttp.ClientSession = RESTClientObject(configuration).pool_manager
    except OSError as error:
        cause = tls.reason(error)
        raise BadInput(f"cannot load the client certificate and its key as unencrypted PEM: {cause}") from None
    # The library has no setting for these. Go trusts each CA that it is given, root or not, and keeps no cookies.
    session.connector._ssl.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # type: ignore[union-attr]
    session._cookie_jar = aiohttp.DummyCookieJar()
    return session


@contextlib.contextmanager
def _file(content: bytes) -> Iterator[str]:
    """Yield a private file's path, for one load. The library's own would keep a key on disk until the process ends."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(tempfile.NamedTemporaryFile(buffering=0))
            file.write(content)
        except OSError as error:
            way_out = "set TMPDIR to a folder that can be written"
            raise BadInput(f"cannot write a certificate to a temporary file: {error.strerror}; {way_out}") from None
        yield file.name
