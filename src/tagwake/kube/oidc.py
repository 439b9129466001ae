"""The id-token of kubectl's `oidc` auth-provider, renewed with its refresh token when it has expired.

New tokens stay in memory, since tagwake never writes a kubeconfig.
"""

import base64
from collections.abc import Mapping

import aiohttp
from pydantic import BaseModel
from yarl import URL

from tagwake.errors import BadInput, Unavailable
from tagwake.kube.kubeconfig import read_file
from tagwake.runtime import tls
from tagwake.runtime.proxies import proxy_for

_TIMEOUT = aiohttp.ClientTimeout(10)
_WAY_OUT = "log in again as you would for kubectl, or change to an exec plugin"


class _Claims(BaseModel, defer_build=True):
    exp: float


class _Discovery(BaseModel, defer_build=True):
    token_endpoint: str


class _Tokens(BaseModel, defer_build=True):
    id_token: str
    refresh_token: str | None = None


class OidcTokens:
    """Holds one user's id-token and refresh token."""

    def __init__(self, config: Mapping[str, object]) -> None:
        self._config = {name: str(value) for name, value in config.items() if value}

    async def current(self, now: float) -> tuple[str, float]:
        """Return the id-token and when it expires, after renewing it if it has expired."""
        if _expiry(self._config.get("id-token", "")) <= now:
            if not {"refresh-token", "idp-issuer-url", "client-id"} <= self._config.keys():
                raise BadInput(
                    f"the oidc auth-provider has no current id-token, and nothing to renew it by; {_WAY_OUT}"
                )
            tokens = await self._renew()
            self._config["id-token"] = tokens.id_token
            self._config["refresh-token"] = tokens.refresh_token or self._config["refresh-token"]
        return self._config["id-token"], _expiry(self._config["id-token"])

    async def _renew(self) -> _Tokens:
        config = self._config
        form = {
            "grant_type": "refresh_token",
            "refresh_token": config["refresh-token"],
            "client_id": config["client-id"],
        }
        if "client-secret" in config:
            form["client_secret"] = config["client-secret"]
        try:
            connector = aiohttp.TCPConnector(ssl=tls.client_context(self._authority()))
            async with aiohttp.ClientSession(connector=connector, timeout=_TIMEOUT) as session:
                discovery = f"{config['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration"
                endpoint = _Discovery.model_validate_json(await _call(session, URL(discovery))).token_endpoint
                return _Tokens.model_validate_json(await _call(session, URL(endpoint), form))
        except BadInput:
            raise
        except (aiohttp.ClientError, OSError, ValueError) as error:  # their messages may quote a token
            raise Unavailable(f"cannot renew the oidc id-token ({type(error).__name__}); {_WAY_OUT}") from None

    def _authority(self) -> bytes | None:
        if data := self._config.get("idp-certificate-authority-data"):
            return base64.b64decode(data)
        file = self._config.get("idp-certificate-authority")
        return read_file(file, "idp-certificate-authority") if file else None


async def _call(session: aiohttp.ClientSession, url: URL, form: Mapping[str, str] | None = None) -> bytes:
    if url.scheme != "https":
        raise BadInput("the oidc auth-provider's issuer does not use HTTPS, so it is not sent the refresh token")
    method = "POST" if form else "GET"
    async with session.request(method, url, data=form, proxy=proxy_for(url), allow_redirects=False) as response:
        if response.status != 200:
            raise Unavailable(f"the oidc issuer answered {response.status} when asked for a new id-token; {_WAY_OUT}")
        return await response.read()


def _expiry(id_token: str) -> float:
    try:
        return _Claims.model_validate_json(base64.urlsafe_b64decode(id_token.split(".")[1] + "==")).exp
    except (IndexError, ValueError):
        return 0
