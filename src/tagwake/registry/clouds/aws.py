"""ECR logins, from IRSA or EKS Pod Identity. botocore is always handed its keys, so it never searches for any."""

import base64
import contextlib
import os
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import botocore.session
from botocore import UNSIGNED, exceptions
from botocore.config import Config
from botocore.httpsession import URLLib3Session
from botocore.parsers import ResponseParserError
from botocore.utils import ContainerMetadataFetcher

from tagwake.registry.clouds.hosts import ECR_HOST
from tagwake.registry.clouds.identity import REQUEST_SECONDS, IdentityError, Issued, token_file, variable
from tagwake.registry.transport import Transport
from tagwake.runtime.loop import in_thread

_IRSA = "annotate tagwake's ServiceAccount with eks.amazonaws.com/role-arn"
_POD_IDENTITY = "give tagwake's ServiceAccount a Pod Identity association"
_RESTART = "and restart the pod"
# Fixed, whatever the environment says. The mode "auto" would ask the instance's metadata for its region.
_FIXED = {
    "profile": None,
    "config_file": os.devnull,
    "credentials_file": os.devnull,
    "defaults_mode": "legacy",
    "csm_enabled": False,
    "sts_regional_endpoints": "regional",
}
_STS_ADVICE = {
    "AccessDenied": "let the trust policy of the role in AWS_ROLE_ARN name tagwake's namespace and ServiceAccount",
    "ExpiredTokenException": "the token in AWS_WEB_IDENTITY_TOKEN_FILE has expired, so restart the pod",
    "InvalidIdentityToken": "add the cluster's OIDC provider to IAM, with the audience sts.amazonaws.com",
    "RegionDisabledException": "activate STS for the registry's region",
}
_ECR_ADVICE = {"AccessDeniedException": "give the role ecr:GetAuthorizationToken on the resource *"}

_Keys = tuple[str, str, str]  # the id, the secret and the session's token


class _Agent(ContainerMetadataFetcher):  # type: ignore[misc]
    RETRY_ATTEMPTS = 1
    SLEEP_TIME = 0


async def log_in(host: str, _transport: Transport) -> Issued:
    return await in_thread(partial(_log_in, host))


def _log_in(host: str) -> Issued:
    session = botocore.session.Session({name: (None, None, value, None) for name, value in _FIXED.items()})
    if os.environ.get("AWS_WEB_IDENTITY_TOKEN_FILE"):
        keys = _from_web_identity(session, host)
    elif os.environ.get("AWS_CONTAINER_CREDENTIALS_FULL_URI"):
        keys = _from_pod_identity()
    else:
        raise IdentityError(f"the pod has no AWS identity; {_IRSA} or give it a Pod Identity association, {_RESTART}")
    with contextlib.closing(ecr_client(session, host, keys)) as ecr, _explained("ECR's API", _ECR_ADVICE):
        granted = ecr.get_authorization_token()["authorizationData"][0]
    username, password = base64.b64decode(granted["authorizationToken"]).decode().split(":", 1)
    return Issued(username, password, granted["expiresAt"])


def ecr_client(session: Any, host: str, keys: _Keys) -> Any:
    """Return a client for the API in the host's region, in its FIPS or dual-stack form if the host has that."""
    parts = _parts(host)
    forms = {"use_fips_endpoint": parts["fips"], "use_dualstack_endpoint": parts["dual"]}
    # botocore refuses either form together with an address of the operator's.
    has_address = os.environ.get("AWS_ENDPOINT_URL_ECR") or os.environ.get("AWS_ENDPOINT_URL")
    config = _config(host, **{name: True for name, wanted in forms.items() if wanted and not has_address})
    return session.create_client(
        "ecr", config=config, aws_access_key_id=keys[0], aws_secret_access_key=keys[1], aws_session_token=keys[2]
    )


def _from_web_identity(session: Any, host: str) -> _Keys:
    advice = f"{_IRSA}, {_RESTART}"
    role, token = variable("AWS_ROLE_ARN", advice), token_file("AWS_WEB_IDENTITY_TOKEN_FILE", advice)
    sts = session.create_client("sts", config=_config(host, signature_version=UNSIGNED))
    with contextlib.closing(sts), _explained("STS", _STS_ADVICE):
        answer = sts.assume_role_with_web_identity(RoleArn=role, RoleSessionName="tagwake", WebIdentityToken=token)
    keys = answer["Credentials"]
    return keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"]


def _from_pod_identity() -> _Keys:
    token = token_file("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", f"{_POD_IDENTITY}, {_RESTART}")
    try:
        with contextlib.closing(URLLib3Session(timeout=REQUEST_SECONDS)) as direct:
            address = os.environ["AWS_CONTAINER_CREDENTIALS_FULL_URI"]
            keys = _Agent(direct).retrieve_full_uri(address, {"Authorization": token})
    except ValueError:
        raise IdentityError(
            "AWS_CONTAINER_CREDENTIALS_FULL_URI is not the Pod Identity agent; let EKS set it"
        ) from None
    except exceptions.BotoCoreError as error:
        if refusal := re.search(r"non 200 response (\d+)", str(error)):
            raise IdentityError(
                f"the Pod Identity agent answered {refusal[1]}; check the association of tagwake's ServiceAccount "
                f"and that its role trusts pods.eks.amazonaws.com, {_RESTART}"
            ) from None
        raise IdentityError("the Pod Identity agent gave no keys; install the add-on eks-pod-identity-agent") from None
    return keys["AccessKeyId"], keys["SecretAccessKey"], keys["Token"]


def _parts(host: str) -> re.Match[str]:
    parts = ECR_HOST.fullmatch(host)
    assert parts
    return parts


def _config(host: str, **more: object) -> Any:
    return Config(
        region_name=_parts(host)["region"],
        connect_timeout=REQUEST_SECONDS,
        read_timeout=REQUEST_SECONDS,
        retries={"mode": "standard", "total_max_attempts": 1},
        **more,
    )


@contextlib.contextmanager
def _explained(service: str, advice: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        code, status = error.response["Error"].get("Code") or "", error.response["ResponseMetadata"]["HTTPStatusCode"]
        otherwise = "tagwake will try again" if status >= 500 else "check the role, and the node's clock"
        shown = code if re.fullmatch(r"[A-Za-z]{1,50}", code) else status
        raise IdentityError(f"{service} answered {shown}; {advice.get(code, otherwise)}") from None
    except ResponseParserError:
        raise IdentityError(f"{service} sent an unreadable answer; if that lasts, check HTTPS_PROXY") from None
    except exceptions.ParamValidationError:
        raise IdentityError(f"AWS_ROLE_ARN or its token is too short to be one; {_IRSA}, {_RESTART}") from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise IdentityError(
            f"cannot reach {service} ({type(error).__name__}); check the pod's egress, HTTPS_PROXY and AWS_CA_BUNDLE"
        ) from None
