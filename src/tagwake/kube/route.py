"""The way to the API server: its address, the proxy in between, and whom to trust at the far end."""

from dataclasses import dataclass, field
from typing import Self

from yarl import URL

from tagwake.errors import BadInput
from tagwake.kube.kubeconfig import Server, read_file
from tagwake.runtime import tls
from tagwake.runtime.proxies import checked_proxy, proxy_unless_loopback


@dataclass(frozen=True)
class Route:
    """A kubeconfig's cluster, checked, with its CA read. `base` keeps any path, and ends in no slash."""

    server: Server
    base: str
    ca: bytes | None
    proxy: URL | None = field(repr=False)

    @classmethod
    def to(cls, server: Server) -> Self:
        if server.certificate_authority and server.certificate_authority_data:
            raise BadInput("it has both certificate-authority and certificate-authority-data; remove one")
        has_ca = bool(server.certificate_authority or server.certificate_authority_data)
        if "://" not in server.server and server.server and (has_ca or server.insecure_skip_tls_verify):
            raise BadInput("its server has no scheme, which means plain HTTP; put https:// before it")
        url = _url(server.server)
        if has_ca and server.insecure_skip_tls_verify:
            raise BadInput("it has both a certificate authority and insecure-skip-tls-verify; remove one")
        ca = server.certificate_authority_data or None
        if server.certificate_authority:
            ca = read_file(server.certificate_authority, "certificate-authority")
        if ca is not None:
            _check_is_pem(ca)
        if server.proxy_url:
            proxy: str | None = checked_proxy(server.proxy_url, "proxy-url")
        else:
            proxy = proxy_unless_loopback(url)
        return cls(server, str(url).rstrip("/"), ca, URL(proxy) if proxy else None)

    @property
    def secure(self) -> bool:
        return self.base.startswith("https:")


def _check_is_pem(ca: bytes) -> None:
    try:
        tls.client_context(ca)
    except OSError as error:
        raise BadInput(f"the certificate authority is not PEM: {tls.reason(error)}") from None


def _url(server: str) -> URL:
    try:
        url = URL(server if "://" in server else f"http://{server}")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.raw_host:
        raise BadInput("its server is not an address; write it as https://HOST:PORT")
    if url.user or url.password:
        raise BadInput("its server's address holds a login; move that to the user")
    return url.with_query(None).with_fragment(None)
