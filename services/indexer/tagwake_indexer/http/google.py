"""Checks the OIDC token of an authenticated Pub/Sub push, which is how Artifact Registry's events arrive."""

import asyncio
from typing import TYPE_CHECKING

from tagwake.errors import Unavailable
from tagwake.runtime.http import Refusal

if TYPE_CHECKING:
    from jwt import PyJWKSet

KEYS_URL = "https://www.googleapis.com/oauth2/v3/certs"
_ISSUERS = ("https://accounts.google.com", "accounts.google.com")


class GoogleTokens:
    """Accepts only the tokens that Google signed for one account and one audience."""

    def __init__(self, account: str, audience: str) -> None:
        import jwt  # with cryptography, too heavy for the many who never need it

        self._account, self._audience = account, audience
        self._keys = jwt.PyJWKClient(KEYS_URL, timeout=3)

    async def check(self, authorization: str) -> None:
        import jwt

        token = authorization.removeprefix("Bearer ")
        try:
            wanted = jwt.get_unverified_header(token).get("kid")
            # From the cached set only: an unknown key ID must not make us fetch it again.
            key = (await self._key_set())[wanted or ""]
            options: jwt.types.Options = {"require": ["exp"]}
            claims = jwt.decode(token, key, ["RS256"], options, audience=self._audience, issuer=_ISSUERS, leeway=60)
        except (jwt.PyJWTError, KeyError, UnicodeError) as error:
            raise Refusal(401, f"the OIDC token is not valid ({type(error).__name__})") from None
        if claims.get("email") != self._account or claims.get("email_verified") is not True:
            raise Refusal(401, "the OIDC token is not that of --gar-service-account")

    async def _key_set(self) -> "PyJWKSet":
        import jwt

        try:
            return await asyncio.to_thread(self._keys.get_jwk_set)
        except (jwt.PyJWTError, OSError, ValueError):  # also a cut connection, or a proxy's page in their place
            raise Unavailable("cannot fetch Google's signing keys") from None
