"""The routes under `/v1`, and `/hooks/VENDOR`. A POST only succeeds once the log has the event."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from aiohttp import web
from pydantic import ValidationError

from tagwake.errors import BadInput, TagwakeError, Unavailable, causes, quoted
from tagwake.model.base import replace
from tagwake.model.reference import parse_reference
from tagwake.model.release import ANNOUNCEMENT_ORIGIN
from tagwake.model.source import REGISTRY, SourceKey
from tagwake.runtime.http import Refusal, read_body
from tagwake.runtime.loop import in_pieces
from tagwake.runtime.metrics import IMAGE_EVENTS
from tagwake.status.followers import count_followers
from tagwake.topics import Log, Record, Refused, Topic
from tagwake.wire.answers import Announced, HealthList, Waiting, WaitingTrigger, WorkloadHealth, listed_health
from tagwake.wire.arrivals import stored_arrivals
from tagwake.wire.facts import FactList, stored_fact
from tagwake.wire.history import HistoryQuery
from tagwake.wire.images import image_document, parse_image_key, read_image_event
from tagwake_indexer.http.auth import Delivery, bearer
from tagwake_indexer.http.google import GoogleTokens
from tagwake_indexer.http.hints import HookVerifier
from tagwake_indexer.http.history import HistoryScans
from tagwake_indexer.http.vendors import VENDORS, load_json, read_pushes
from tagwake_indexer.polling.sources import polled_triggers
from tagwake_indexer.settings import IndexerSettings
from tagwake_indexer.topic_state import TopicState

MAX_BODY_BYTES = 2**20


class Api:
    """The indexer's routes."""

    def __init__(
        self, topics: Log, state: TopicState, verifier: HookVerifier, scans: HistoryScans, settings: IndexerSettings
    ) -> None:
        self._topics, self._state, self._verifier, self._scans = topics, state, verifier, scans
        self._settings, self._config = settings.hooks, settings.config
        account, audience = settings.hooks.gar_account, settings.hooks.gar_audience
        self._google = GoogleTokens(account, audience) if account and audience else None

    def routes(self) -> Sequence[web.RouteDef]:
        return [
            web.get("/v1/images", self._list),
            web.get("/v1/waiting", self._waiting),
            web.get("/v1/health", self._health),
            web.get("/v1/facts", self._facts),
            web.get("/v1/history", self._history),
            web.get("/v1/followers/{tag:.+}", self._followers),
            web.post("/v1/images", self._announce),
            web.post("/hooks/{vendor}", self._take_hook),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        """Answer with every tag's latest event, the registry problems and the arrivals."""
        self._check_token(request)
        self._check_caught_up()
        table = self._state.tags.table
        images = [image_document(release.dated()) for release in table]
        problems = [image_document(problem) for problem in table.problems()]
        arrivals = [
            stored_arrivals(each).model_dump(mode="json", exclude_none=True) for each in table.arrivals.values()
        ]
        return web.json_response(
            {"images": images, "problems": problems, "arrivals": arrivals, "streamMap": self._config.stream_map}
        )

    async def _waiting(self, request: web.Request) -> web.Response:
        """Answer with the triggers that wait for a fresh answer from their registry."""
        self._check_token(request)
        self._check_caught_up()
        waiting, entries = Waiting(), self._state.entries.cache.entries.values()
        for each in polled_triggers(entry for entry in entries if entry.observed.since or entry.observed.withheld):
            workload, withheld = each.entry.workload, each.entry.observed.withheld.get(each.source)
            if each.trigger.label and (withheld is not None or each.is_unanswered(self._state.tags.table)):
                trigger = WaitingTrigger(
                    key=workload.key,
                    uid=workload.uid,
                    container=each.trigger.label,
                    source=str(each.source),
                    since=each.since,
                    withheld=withheld,
                )
                waiting.triggers.append(trigger)
        return web.json_response(waiting.model_dump(mode="json", exclude_none=True))

    async def _health(self, request: web.Request) -> web.Response:
        self._check_token(request)
        self._check_caught_up()
        listed, namespace = HealthList(), request.query.get("namespace")
        async for entries in in_pieces(list(self._state.entries.cache.entries.values())):
            for entry in entries:
                workload, health = entry.workload, entry.observed.health
                if health and namespace in (None, "", workload.namespace):
                    listed.workloads.append(
                        WorkloadHealth(
                            key=workload.key,
                            uid=workload.uid,
                            images=entry.images_by_label,
                            health=listed_health(health),
                        )
                    )
        return web.json_response(text=listed.model_dump_json())

    async def _facts(self, request: web.Request) -> web.Response:
        """Answer with all facts. If their topic cannot be read, the list is empty and says why."""
        self._check_token(request)
        self._check_caught_up()
        facts = self._state.facts.facts
        listed = FactList(absence=facts.absence)
        async for some in in_pieces(list(facts.known.items())):
            listed.facts += [stored_fact(key, fact) for key, fact in some]
        return web.json_response(text=listed.encoded())

    async def _history(self, request: web.Request) -> web.Response:
        self._check_token(request)
        try:
            query = HistoryQuery.model_validate(dict(request.query))
        except ValidationError as error:
            raise BadInput(causes(error)) from None
        if query.at:
            self._check_caught_up()
        answer = await self._scans.answer(query, is_awaited=lambda: request.transport is not None)
        return web.json_response(body=answer)

    async def _followers(self, request: web.Request) -> web.Response:
        self._check_token(request)
        self._check_caught_up()
        reference = parse_reference(request.match_info["tag"])
        if not reference.tag:
            raise BadInput("name a tag, as in /v1/followers/ghcr.io/acme/web:prod")
        tag = SourceKey(REGISTRY, reference.repository, reference.tag)
        return web.json_response(count_followers(self._state.entries.cache, self._state.tags.table, tag).model_dump())

    async def _announce(self, request: web.Request) -> web.Response:
        """Publish an announcement, or the registry's answer in its place, and answer with the digest that counts."""
        with _counting_failures(ANNOUNCEMENT_ORIGIN):
            self._check_token(request, writes=True)
            event = read_image_event(load_json(await read_body(request, MAX_BODY_BYTES)))
            if event.source.is_stream:
                raise BadInput("kind: only a DockerImage can be posted; an ImageStreamTag comes from its stream")
            if self._config.polls(event.source.repository):
                self._check_caught_up()
            taken, records = await self._verifier.announcement(replace(event, origin=ANNOUNCEMENT_ORIGIN))
            accepted = await self._publish(records, ANNOUNCEMENT_ORIGIN)
        return web.json_response(Announced(accepted=accepted, digest=taken.digest if taken else None).model_dump())

    async def _take_hook(self, request: web.Request) -> web.Response:
        """Publish the events of a hook, and answer with the tags that were accepted."""
        if (vendor := request.match_info["vendor"]) not in VENDORS:
            raise Refusal(404, f"there is no hook {quoted(vendor)}; the vendors are {', '.join(VENDORS)}")
        with _counting_failures(vendor):
            return web.json_response({"accepted": await self._publish(await self._hook(request, vendor), vendor)})

    async def _publish(self, records: Sequence[Record], origin: str) -> list[str]:
        """Append the records, and return the tags that got an event."""
        if records:
            await self._topics.append(Topic.IMAGES, records)
        accepted = [tag.name for tag, is_problem in (parse_image_key(each.key) for each in records) if not is_problem]
        IMAGE_EVENTS.labels(origin, "accepted" if accepted else "ignored").inc(len(accepted) or 1)
        return accepted

    async def _hook(self, request: web.Request, vendor: str) -> list[Record]:
        """Authenticate a vendor's hook, and return the records for its pushes."""
        secret = self._settings.secrets.get(vendor)
        takes = f"it takes TAGWAKE_HOOK_SECRET_{vendor.upper()} or else TAGWAKE_HOOK_SECRET, and never TAGWAKE_TOKEN"
        google = self._google if vendor == "gar" else None
        if not (secret or google):
            raise Refusal(401, f"this hook is closed until it has a secret; {takes}")
        delivery = Delivery(request.headers, request.query, await read_body(request, MAX_BODY_BYTES))
        if google:
            await google.check(request.headers.get("Authorization", ""))
        elif not (secret and VENDORS[vendor].authentic(delivery, secret.get_secret_value())):
            raise Refusal(401, f"the secret or signature is wrong; {takes}")
        pushes = read_pushes(vendor, delivery, self._settings.hosts.get(vendor))
        if pushes:
            self._check_caught_up()
        answers = await asyncio.gather(
            *(self._verifier.records(push, vendor) for push in self._verifier.by_name(pushes))
        )
        return [record for records in answers for record in records]

    def _check_token(self, request: web.Request, *, writes: bool = False) -> None:
        delivery, settings = Delivery(request.headers, {}, b""), self._settings
        may_write, may_read = (
            bool(token and bearer(delivery, token.get_secret_value()))
            for token in (settings.token, settings.read_token)
        )
        if may_write or (may_read and not writes):
            return
        if may_read:
            raise Refusal(403, "TAGWAKE_READ_TOKEN only reads; announcing takes TAGWAKE_TOKEN")
        names = "TAGWAKE_TOKEN" if writes else "TAGWAKE_TOKEN or TAGWAKE_READ_TOKEN"
        if not (settings.token or (settings.read_token and not writes)):
            raise Refusal(401, f"this route is closed until the indexer has a {names}")
        raise Refusal(401, f"send Authorization: Bearer with the indexer's {names}")

    def _check_caught_up(self) -> None:
        if not self._state.caught_up:
            raise Unavailable("this indexer is still reading the topics; send it again")


@contextmanager
def _counting_failures(origin: str) -> Iterator[None]:
    try:
        yield
    except TagwakeError as error:
        IMAGE_EVENTS.labels(origin, "unavailable" if isinstance(error, Unavailable | Refused) else "rejected").inc()
        raise
