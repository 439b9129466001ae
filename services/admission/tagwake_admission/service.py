"""The webhook's HTTP side: AdmissionReview in, AdmissionReview out, within a deadline.

It keeps nothing between requests. Each is reviewed on its own; if that leaves an image to fill in or a source to check,
registries and streams get a second and a half, and the answer goes with whatever they have said by then. Only for an
image to fill in, the Namespace is read in that same time.

A review names the namespace whose pull secrets are used, so only the API server may send one.
"""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import structlog
from aiohttp import web
from pydantic import BaseModel, ValidationError

from tagwake.errors import BadInput, Unavailable, causes
from tagwake.indexing.namespaces import namespace_rules
from tagwake.kube.client import ApiError, Cluster, status_of
from tagwake.kube.namespaces import NAMESPACES, read_namespace
from tagwake.lookup import look_up
from tagwake.model.base import ApiModel
from tagwake.model.config import IndexerConfig
from tagwake.model.entry import Entry
from tagwake.model.kinds import Kind, Resource, kind_of, parse_resource
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tagwake.model.secrets import is_secret
from tagwake.model.workload import Json
from tagwake.registry.client import Registries
from tagwake.rules.tables.tags import TagTable
from tagwake.runtime.clock import Clock
from tagwake.runtime.http import Refusal, read_body
from tagwake.runtime.metrics import ADMISSIONS, MISSING_RIGHTS
from tagwake.runtime.service import together
from tagwake_admission import path
from tagwake_admission.answer import Answer
from tagwake_admission.review import complete, needs_namespace, review

LOOK_UP_SECONDS = 1.5
MAX_BODY_BYTES = 7 * 2**20  # two objects of the API server's own limit

Upkeep = Callable[[], Coroutine[Any, Any, None]]  # keeps a certificate or the path secret fresh, for ever

log = structlog.get_logger()


class _GroupResource(BaseModel):
    group: str = ""
    resource: str


class _Request(ApiModel):
    uid: str
    operation: str
    namespace: str = ""
    resource: _GroupResource | None = None
    sub_resource: str = ""
    object: Json | None = None
    old_object: Json | None = None


class _Review(BaseModel):
    request: _Request


class Admission:
    """The service behind the MutatingWebhookConfiguration."""

    def __init__(
        self,
        path_secret: Callable[[], str],
        upkeep: Sequence[Upkeep],
        registries: Registries,
        cluster: Cluster | None,
        resources: Sequence[Resource],
        config: IndexerConfig,
        clock: Clock,
        *,
        require_namespace_rules: bool,
        dry_run: bool,
    ) -> None:
        self._dry_run = dry_run
        self._namespaces = NamespaceReader(cluster, clock, required=require_namespace_rules)
        self._path_secret, self._upkeep, self._cluster = path_secret, upkeep, cluster
        self._registries = registries.with_patience(LOOK_UP_SECONDS / 2)
        self._resources, self._config, self._clock = resources, config, clock

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.post(path.PREFIX + "{secret}", self._mutate)]

    def ready(self) -> bool:
        return True

    async def run(self) -> None:
        await together(*(job() for job in self._upkeep))

    async def _mutate(self, http: web.Request) -> web.Response:
        if not is_secret(http.match_info["secret"], self._path_secret()):
            raise Refusal(403, "this is not the path in the webhook's configuration")
        try:
            request = _Review.model_validate_json(await read_body(http, MAX_BODY_BYTES)).request
        except ValidationError as error:
            raise BadInput(f"the body is not an AdmissionReview: {causes(error)}") from None
        answer = Answer() if self._dry_run else await self._answer(request)
        ADMISSIONS.labels("rejected" if answer.rejections else "changed" if answer.operations else "unchanged").inc()
        response = {"uid": request.uid, **answer.as_response()}
        return web.json_response({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})

    async def _answer(self, request: _Request) -> Answer:
        if request.object is None or request.sub_resource or request.operation not in ("CREATE", "UPDATE"):
            return Answer()
        kind = self._kind(request, request.object)
        answer = review(kind, request.namespace, request.object, request.old_object, self._config, self._clock.now())
        if answer.to_check:
            tags, namespace = await asyncio.gather(
                self._look_up(answer.to_check, answer.warnings), self._namespace(answer, request.namespace)
            )
            complete(answer, tags, self._clock.now(), namespace)
        return answer

    async def _look_up(self, entry: Entry, warnings: list[str]) -> TagTable:
        tags = TagTable()
        with contextlib.suppress(TimeoutError):
            async with self._clock.timeout(LOOK_UP_SECONDS):
                warnings += await look_up([entry], tags, self._registries, self._cluster, self._clock)
        return tags

    async def _namespace(self, answer: Answer, name: str) -> NamespaceRules:
        return await self._namespaces.rules(name, LOOK_UP_SECONDS) if needs_namespace(answer) else NO_NAMESPACE_RULES

    def _kind(self, request: _Request, document: Json) -> Kind:
        kind = kind_of(str(document.get("apiVersion")), str(document.get("kind")), self._resources)
        if request.resource is None:
            return kind
        name = f"{request.resource.resource}.{request.resource.group}".removesuffix(".")
        resource = next((each for each in self._resources if each.name == name), None) or parse_resource(name)
        return Kind(name, kind.api_version, kind.name, resource.pod_spec)


class NamespaceReader:
    """Reads a Namespace's rules for each review.

    Nothing is cached, so a freeze counts from the moment that it is written.
    """

    def __init__(self, cluster: Cluster | None, clock: Clock, *, required: bool) -> None:
        self._cluster, self._clock, self._required = cluster, clock, required
        self._has_warned = False

    async def rules(self, name: str, seconds: float) -> NamespaceRules:
        """Return a Namespace's rules. If the read fails they have a problem, so that no image is filled in."""
        if not name:
            return NO_NAMESPACE_RULES
        if self._cluster is None:
            return self._forbidden("there is no cluster to ask")
        try:
            async with self._clock.timeout(seconds):
                found = await read_namespace(self._cluster, name)
        except (ApiError, Unavailable, TimeoutError) as error:
            if status_of(error) == 403:
                return self._forbidden(str(error))
            log.warning("cannot read a Namespace", namespace=name, cause=str(error) or "no answer in time")
            return NamespaceRules(problem="its Namespace could not be read")
        MISSING_RIGHTS.labels(NAMESPACES.resource).set(0)
        return namespace_rules(found) if found else NamespaceRules(problem="its Namespace was not found")

    def _forbidden(self, cause: str) -> NamespaceRules:
        MISSING_RIGHTS.labels(NAMESPACES.resource).set(1)
        if not self._has_warned:
            self._has_warned = True
            effect = "no image is filled in" if self._required else "rules and freezes on Namespaces are not seen"
            log.warning("may not get namespaces", effect=effect, cause=cause)
        return NamespaceRules(problem="the webhook may not get its Namespace") if self._required else NO_NAMESPACE_RULES
