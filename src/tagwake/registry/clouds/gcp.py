"""Artifact Registry logins, from GKE's metadata server.

Only `refresh` is called. The library's other ways in ping for a server, and look up a universe and an access boundary.
"""

from datetime import UTC
from functools import partial
from typing import Any

import requests
from google.auth.compute_engine import Credentials
from google.auth.exceptions import TransportError
from google.auth.transport.requests import Request

from tagwake.registry.clouds.identity import REQUEST_SECONDS, IdentityError, Issued
from tagwake.registry.transport import Transport
from tagwake.runtime.loop import in_thread

_ENABLE = "turn on Workload Identity Federation for the cluster and its node pool"
_ADVICE = {
    403: "let tagwake's ServiceAccount use the account in its annotation, with roles/iam.workloadIdentityUser",
    404: f"it has no service account for this pod, so {_ENABLE}, and check iam.gke.io/gcp-service-account",
}


async def log_in(_host: str, _transport: Transport) -> Issued:
    return await in_thread(_log_in)


def _log_in() -> Issued:
    credentials = Credentials()
    with requests.Session() as session:
        session.trust_env = False  # the server is on the node, and a proxy would see the token
        credentials.refresh(partial(_ask_once, Request(session)))
    return Issued("oauth2accesstoken", credentials.token, credentials.expiry.replace(tzinfo=UTC))


def _ask_once(send: Any, **request: Any) -> Any:
    """Send one request to the metadata server.

    A failure raises an error that the library does not know, and so does not retry.
    """
    try:
        response = send(**request | {"timeout": REQUEST_SECONDS, "allow_redirects": False})
    except TransportError:
        raise IdentityError(
            f"cannot reach GKE's metadata server; {_ENABLE}, and allow the pod's egress to it"
        ) from None
    if response.status != 200:
        advice = _ADVICE.get(response.status, "see the log of gke-metadata-server on this node")
        raise IdentityError(f"GKE's metadata server answered {response.status}; {advice}")
    return response
