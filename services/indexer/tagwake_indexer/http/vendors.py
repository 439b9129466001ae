"""Reads the hooks of each registry vendor.

`VENDORS` gives each vendor a parser and a check of its secret. A parser yields the tags that were pushed, and nothing
for other events.
"""

import base64
from collections.abc import Callable, Iterator
from datetime import datetime
from urllib.parse import parse_qsl, urlsplit

from pydantic import AwareDatetime, TypeAdapter, ValidationError
from pydantic_core import from_json

from tagwake.errors import BadInput
from tagwake.model.base import Value, replace
from tagwake.model.reference import (
    digest_of,
    is_image_tag,
    parse_reference,
    split_repository,
    split_tag,
    without_digest,
)
from tagwake_indexer.http.auth import Check, Delivery, authorization, signature, signature_or_secret, url_token

_TIME = TypeAdapter(AwareDatetime)


MAX_PUSHES = 500


class Push(Value):
    """A tag that a hook says was pushed."""

    repository: str  # with its host; or starting with a slash, where the vendor sends none
    tag: str
    digest: str | None = None
    time: datetime | None = None
    other_names: tuple[str, ...] = ()  # of the same repository


def load_json(body: bytes) -> object:
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise BadInput(f"the body is not JSON: {error}") from None


class Payload:
    """A JSON object within a hook, read by dotted path so that an error names the field."""

    def __init__(self, document: object, place: str = "") -> None:
        if not isinstance(document, dict):
            raise BadInput(f"{place.rstrip('.') or 'the body'} must be a JSON object")
        self._document, self._place = document, place

    def get(self, path: str) -> object:
        found: object = self._document
        for key in path.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def text(self, path: str) -> str:
        if not isinstance(found := self.get(path), str):
            raise BadInput(f"{self._place}{path} is missing, or is not a string")
        return found

    def optional(self, path: str) -> str:
        return "" if self.get(path) is None else self.text(path)

    def items(self, path: str) -> list[object]:
        if not isinstance(found := self.get(path), list):
            raise BadInput(f"{self._place}{path} is missing, or is not a list")
        return found

    def each(self, path: str) -> list["Payload"]:
        return [Payload(item, f"{self._place}{path}[{n}].") for n, item in enumerate(self.items(path))]

    def time(self, path: str) -> datetime | None:
        """Return the time at `path`, or None if it is missing or invalid.

        GitHub sometimes sends Go's zero time, which also gives None.
        """
        try:
            found = _TIME.validate_python(self.get(path))
        except ValidationError:
            return None
        return found if found.year > 1970 else None


def distribution(body: Payload) -> Iterator[Push]:
    for event in body.each("events"):
        yield from acr(event)


def acr(event: Payload) -> Iterator[Push]:
    """Parse one of Distribution's events, which ACR sends without the envelope."""
    if event.text("action") == "push" and (tag := event.optional("target.tag")):
        repository = f"{event.optional('request.host')}/{event.text('target.repository')}"
        yield Push(repository, tag, event.text("target.digest"), event.time("timestamp"))


def harbor(body: Payload) -> Iterator[Push]:
    formats = {"PUSH_ARTIFACT": ("event_data", "occur_at"), "harbor.artifact.pushed": ("data", "time")}
    if found := formats.get(body.text("type")):
        data, time = found
        for each in body.each(f"{data}.resources"):
            repository = _repository(each.text("resource_url"))
            yield Push(repository, each.optional("tag"), each.text("digest"), body.time(time))


def dockerhub(body: Payload) -> Iterator[Push]:
    yield Push(f"docker.io/{body.text('repository.repo_name')}", body.text("push_data.tag"))


def quay(body: Payload) -> Iterator[Push]:
    repository = body.text("docker_url")
    for tag in body.items("updated_tags") if body.get("updated_tags") is not None else ():
        if not isinstance(tag, str):
            raise BadInput("updated_tags must hold strings")
        yield Push(repository, tag)


def github(body: Payload) -> Iterator[Push]:
    key = "package" if body.get("package") else "registry_package"
    if body.get("action") in ("published", "updated") and body.optional(f"{key}.package_type").upper() == "CONTAINER":
        version, tag = f"{key}.package_version", f"{key}.package_version.container_metadata.tag"
        if name := body.optional(f"{tag}.name"):
            repository = _repository(body.text(f"{version}.package_url")).lower()
            yield Push(repository, name, body.optional(f"{tag}.digest") or None, body.time(f"{version}.updated_at"))


def ecr(body: Payload) -> Iterator[Push]:
    """Parse a push, or a replica's arrival. The event's account and region are then those of the replica.

    The events are in the ECR user guide, "Amazon ECR events and EventBridge", and the hosts in "Amazon ECR endpoints".
    """
    has_arrived = body.get("detail.action-type") in ("PUSH", "REPLICATE") and body.get("detail.result") == "SUCCESS"
    if body.text("detail-type") and has_arrived and (tag := body.optional("detail.image-tag")):
        account, region, path = body.text("account"), body.text("region"), body.text("detail.repository-name")
        is_china = region.startswith("cn-")
        plain, dual_stack = (
            ("amazonaws.com.cn", "on.amazonwebservices.com.cn") if is_china else ("amazonaws.com", "on.aws")
        )
        usual, *others = (
            f"{account}.dkr{separator}{service}.{region}.{domain}/{path}"
            for separator, domain in ((".", plain), ("-", dual_stack))
            for service in ("ecr", "ecr-fips")
        )
        yield Push(usual, tag, body.text("detail.image-digest"), body.time("time"), tuple(others))


def gar(body: Payload) -> Iterator[Push]:
    event = body
    if body.get("message") is not None:
        try:
            event = Payload(load_json(base64.b64decode(body.text("message.data"))))
        except ValueError:
            raise BadInput("message.data is not a JSON object in base64") from None
    if event.text("action") == "INSERT" and (tag := event.optional("tag")):
        image = event.text("digest")
        yield Push(without_digest(image), split_tag(tag)[1], digest_of(image), body.time("message.publishTime"))


def artifactory(body: Payload) -> Iterator[Push]:
    if (body.text("domain"), body.text("event_type")) == ("docker", "pushed"):
        repository = f"{_host(body.optional('jpd_origin'))}/{body.text('data.repo_key')}/{body.text('data.image_name')}"
        yield Push(repository, body.text("data.tag"), f"sha256:{body.text('data.sha256')}")


def gitea(body: Payload) -> Iterator[Push]:
    if (body.get("action"), body.get("package.type")) == ("created", "container"):
        path = f"{body.text('package.owner.login')}/{body.text('package.name')}".lower()
        yield Push(f"{_host(body.text('package.html_url'))}/{path}", body.text("package.version"))


def nexus(body: Payload) -> Iterator[Push]:
    if body.text("action") in ("CREATED", "UPDATED") and body.get("component.format") == "docker":
        yield Push(f"/{body.text('component.name')}", body.text("component.version"))


def _repository(reference: str) -> str:
    return split_tag(without_digest(reference))[0]


def _host(url: str) -> str:
    try:
        return urlsplit(url).netloc
    except ValueError:
        raise BadInput("the registry's URL is not valid") from None


class Vendor(Value):
    """A registry's parser, and its check that a hook is authentic."""

    parse: Callable[[Payload], Iterator[Push]]
    authentic: Check


def _json_of(delivery: Delivery) -> bytes:
    """Return a hook's JSON. GitHub and Gitea can be set to send it as a form's field."""
    if not delivery.body.startswith(b"payload="):
        return delivery.body
    return dict(parse_qsl(delivery.body.decode("latin-1"), encoding="latin-1")).get("payload", "").encode("latin-1")


VENDORS = {
    "distribution": Vendor(distribution, authorization),
    "gitlab": Vendor(distribution, authorization),
    "harbor": Vendor(harbor, authorization),
    "dockerhub": Vendor(dockerhub, url_token),
    "quay": Vendor(quay, url_token),
    "github": Vendor(github, signature("X-Hub-Signature-256", "sha256", "sha256=")),
    "acr": Vendor(acr, authorization),
    "ecr": Vendor(ecr, authorization),
    "gar": Vendor(gar, url_token),
    "artifactory": Vendor(artifactory, signature_or_secret("X-JFrog-Event-Auth", "sha256")),
    "gitea": Vendor(gitea, signature("X-Gitea-Signature", "sha256", signed=_json_of)),
    "nexus": Vendor(nexus, signature("X-Nexus-Webhook-Signature", "sha1")),
}


def read_pushes(vendor: str, delivery: Delivery, host: str | None = None) -> list[Push]:
    """Return the last push of each image tag, under its normalised name. `host` replaces the one in the payload."""
    pushes = {}
    for push in VENDORS[vendor].parse(Payload(load_json(_json_of(delivery)))):
        if not is_image_tag(push.tag):
            continue
        sent_host, path = split_repository(push.repository)
        if not (host or sent_host):
            raise BadInput(f"the hook names no registry; start the indexer with --hook-host {vendor}=HOST")
        digest = "" if push.digest is None else f"@{push.digest}"
        repository = parse_reference(f"{host or sent_host}/{path}:{push.tag}{digest}").repository
        pushes[repository, push.tag] = replace(push, repository=repository)
        if len(pushes) > MAX_PUSHES:
            raise BadInput(f"the hook reports more than {MAX_PUSHES} tags")
    return list(pushes.values())
