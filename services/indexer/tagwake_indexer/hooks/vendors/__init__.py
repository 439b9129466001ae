"""Registry hooks: each vendor's format and authentication, behind one interface."""

from collections.abc import Callable, Iterator
from urllib.parse import parse_qsl

from tagwake.errors import BadInput
from tagwake.model.base import Value, replace
from tagwake.model.reference import is_image_tag, parse_reference
from tagwake_indexer.hooks.vendors import parsers
from tagwake_indexer.hooks.vendors.auth import Check, Delivery, authorization, signature, signature_or_secret, url_token
from tagwake_indexer.hooks.vendors.payload import Payload, Push, load_json

MAX_PUSHES = 500


class Vendor(Value):
    """How one registry writes its hooks, and how it proves them."""

    parse: Callable[[Payload], Iterator[Push]]
    authentic: Check


def _json_of(delivery: Delivery) -> bytes:
    """GitHub and Gitea can be set to send the JSON as a form's field."""
    if not delivery.body.startswith(b"payload="):
        return delivery.body
    return dict(parse_qsl(delivery.body.decode("latin-1"), encoding="latin-1")).get("payload", "").encode("latin-1")


VENDORS = {
    "distribution": Vendor(parsers.distribution, authorization),
    "gitlab": Vendor(parsers.distribution, authorization),
    "harbor": Vendor(parsers.harbor, authorization),
    "dockerhub": Vendor(parsers.dockerhub, url_token),
    "quay": Vendor(parsers.quay, url_token),
    "github": Vendor(parsers.github, signature("X-Hub-Signature-256", "sha256", "sha256=")),
    "acr": Vendor(parsers.acr, authorization),
    "ecr": Vendor(parsers.ecr, authorization),
    "gar": Vendor(parsers.gar, url_token),
    "artifactory": Vendor(parsers.artifactory, signature_or_secret("X-JFrog-Event-Auth", "sha256")),
    "gitea": Vendor(parsers.gitea, signature("X-Gitea-Signature", "sha256", signed=_json_of)),
    "nexus": Vendor(parsers.nexus, signature("X-Nexus-Webhook-Signature", "sha1")),
}


def read_pushes(vendor: str, delivery: Delivery, host: str | None = None) -> list[Push]:
    """The last push of each image tag, under its normalised name. `host` replaces the one in the payload."""
    pushes = {}
    for push in VENDORS[vendor].parse(Payload(load_json(_json_of(delivery)))):
        if not is_image_tag(push.tag):
            continue
        sent_host, _, path = push.repository.partition("/")
        if not (host or sent_host):
            raise BadInput(f"the hook names no registry; start the indexer with --hook-host {vendor}=HOST")
        digest = "" if push.digest is None else f"@{push.digest}"
        repository = parse_reference(f"{host or sent_host}/{path}:{push.tag}{digest}").repository
        pushes[repository, push.tag] = replace(push, repository=repository)
        if len(pushes) > MAX_PUSHES:
            raise BadInput(f"the hook reports more than {MAX_PUSHES} tags")
    return list(pushes.values())
