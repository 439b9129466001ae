"""One parser for each vendor. Each yields the tags that were pushed, and nothing for other events."""

import base64
from collections.abc import Iterator
from urllib.parse import urlsplit

from tagwake.errors import BadInput
from tagwake.model.reference import split_tag, without_digest
from tagwake_indexer.hooks.vendors.payload import Payload, Push, load_json


def distribution(body: Payload) -> Iterator[Push]:
    for event in body.each("events"):
        yield from acr(event)


def acr(event: Payload) -> Iterator[Push]:
    """ACR sends one of Distribution's events, without the envelope."""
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
    pushed = (body.get("detail.action-type"), body.get("detail.result")) == ("PUSH", "SUCCESS")
    if body.text("detail-type") and pushed and (tag := body.optional("detail.image-tag")):
        host = f"{body.text('account')}.dkr.ecr.{body.text('region')}.amazonaws.com"
        yield Push(
            f"{host}/{body.text('detail.repository-name')}", tag, body.text("detail.image-digest"), body.time("time")
        )


def gar(body: Payload) -> Iterator[Push]:
    event = body
    if body.get("message") is not None:
        try:
            event = Payload(load_json(base64.b64decode(body.text("message.data"))))
        except ValueError:
            raise BadInput("message.data is not a JSON object in base64") from None
    if event.text("action") == "INSERT" and (tag := event.optional("tag")):
        repository, _, digest = event.text("digest").partition("@")
        yield Push(repository, split_tag(tag)[1], digest, body.time("message.publishTime"))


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
