"""ACR logins: workload identity gives a token of Entra ID, which the registry exchanges for one of its own."""

import json
import os
import re
from datetime import UTC, datetime

import jwt
from azure.core.exceptions import HttpResponseError, ServiceRequestError, ServiceResponseError
from azure.identity import ClientAssertionCredential
from yarl import URL

from tagwake.registry.clouds.identity import REQUEST_SECONDS, IdentityError, Issued, token_file, variable
from tagwake.registry.transport import Transport
from tagwake.runtime.loop import in_thread
from tagwake.runtime.proxies import proxy_for

# Good only for registries, unlike a token for the management API, which ACR would also take.
_SCOPE = "https://containerregistry.azure.net/.default"
_USERNAME = "00000000-0000-0000-0000-000000000000"
_SET_UP = (
    'label the pod azure.workload.identity/use: "true", annotate its ServiceAccount with '
    "azure.workload.identity/client-id, and restart the pod"
)
_FEDERATE = "give the identity a federated credential for the cluster's issuer and tagwake's ServiceAccount"
_ADVICE = {
    "AADSTS700016": "the tenant has no such identity, so check azure.workload.identity/client-id",
    "AADSTS700024": "the token in AZURE_FEDERATED_TOKEN_FILE has expired, so restart the pod",
    "AADSTS90002": "there is no such tenant, so check AZURE_TENANT_ID",
}


async def log_in(host: str, transport: Transport) -> Issued:
    form = {"grant_type": "access_token", "service": host, "access_token": await in_thread(_entra_token)}
    # The transport drops the form at a redirect to another origin.
    reply = await transport.send("POST", URL(f"https://{host}/oauth2/exchange"), {}, form)
    if reply.status != 200 or reply.cross_origin:
        advice = "check that the identity is in the registry's tenant and has AcrPull, and the registry's firewall"
        answer = "with a redirect" if reply.cross_origin else reply.status
        raise IdentityError(f"{host} answered {answer} to the identity's token; {advice}")
    token = json.loads(reply.body)["refresh_token"]
    expires = jwt.decode(token, options={"verify_signature": False})["exp"]
    return Issued(_USERNAME, token, datetime.fromtimestamp(expires, UTC))


def _entra_token() -> str:
    """Return a token of Entra ID, for the pod's client assertion.

    The library's class for workload identity would keep the file's token for ten minutes.
    """
    client, tenant = variable("AZURE_CLIENT_ID", _SET_UP), variable("AZURE_TENANT_ID", _SET_UP)
    authority, assertion = variable("AZURE_AUTHORITY_HOST", _SET_UP), token_file("AZURE_FEDERATED_TOKEN_FILE", _SET_UP)
    if not authority.startswith("https://"):
        raise IdentityError("AZURE_AUTHORITY_HOST does not start with https://; let AKS set it")
    proxy = proxy_for(URL(authority))
    credential = ClientAssertionCredential(
        tenant,
        client,
        lambda: assertion,
        authority=authority,
        retry_total=0,
        connection_timeout=REQUEST_SECONDS,
        read_timeout=REQUEST_SECONDS,
        use_env_settings=False,  # or it would send ~/.netrc's passwords
        proxies={"https": proxy} if proxy else None,
        connection_verify=os.environ.get("REQUESTS_CA_BUNDLE") or True,
    )
    try:
        with credential:
            return credential.get_token(_SCOPE).token
    except (ServiceRequestError, ServiceResponseError):
        raise IdentityError(
            "cannot reach Entra ID at AZURE_AUTHORITY_HOST; check the pod's egress, HTTPS_PROXY and REQUESTS_CA_BUNDLE"
        ) from None
    except HttpResponseError as error:
        if code := re.search(r"AADSTS[0-9]+", str(error)):
            raise IdentityError(f"Entra ID answered {code[0]}; {_ADVICE.get(code[0], _FEDERATE)}") from None
        raise IdentityError("Entra ID sent no token; if that lasts, check AZURE_AUTHORITY_HOST") from None
