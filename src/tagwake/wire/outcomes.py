"""The records of the outcomes topic: structured CloudEvents. Readers skip fields that they do not know."""

from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import quote, unquote

from pydantic import AwareDatetime, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic.alias_generators import to_camel

from tagwake.errors import BadInput, causes, quoted
from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import Kind
from tagwake.model.outcome import How, Outcome, OutcomeType, Span

CONTENT_TYPE = "application/cloudevents+json"
TYPE_PREFIX = "dev.tagwake."
_SOURCE_PREFIX = "/tagwake/"
_CAMEL = ConfigDict(alias_generator=to_camel)
_TYPES = {TYPE_PREFIX + each: each for each in OutcomeType}


@with_config(_CAMEL)
@dataclass(slots=True)
class Workload:
    """Whom it happened to. One that is deleted and created again has another uid."""

    resource: str
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str


@with_config(_CAMEL)
@dataclass(slots=True)
class Data:
    """What happened. `before` and `after` have the followed images, by container."""

    version: Literal[1]
    workload: Workload
    before: dict[str, str]
    after: dict[str, str]
    cause: Annotated[str, Field(description="For people. Its words may change.")]
    image: Annotated[str | None, Field(description="The one that came, failed, was left, waits or was judged.")] = None
    how: Annotated[str | None, Field(description="Of updated and rolledback.", examples=list(How))] = None
    gate: Annotated[str | None, Field(description="Of gated: the first gate that holds it.")] = None
    until: Annotated[AwareDatetime | None, Field(description="When a gate opens, or a freeze ends.")] = None
    fingerprint: Annotated[
        str | None, Field(description="Of approved and rejected: the first 40 hex characters of the digest.")
    ] = None
    by: Annotated[list[str] | None, Field(description="Who ordered or approved it, where that is known.")] = None
    verified: Annotated[
        bool | None, Field(description="With by: whether the API server checked the names, as it does for an Approval.")
    ] = None
    reason: Annotated[str | None, Field(description="What they gave as --reason.")] = None
    notify: Annotated[str | None, Field(description="From the workload's rollout rules.")] = None
    group: Annotated[str | None, Field(description="The group that it happened to, as to the other members.")] = None
    group_version: Annotated[str | None, Field(description="What people call the group's release.")] = None
    group_digest: Annotated[str | None, Field(description="Of that release. The members' outcomes share it.")] = None
    known_since: Annotated[AwareDatetime | None, Field(description="When tagwake first saw the workload.")] = None
    not_before: Annotated[
        AwareDatetime | None, Field(description="With notAfter, where it is known: the earliest time of the change.")
    ] = None
    not_after: Annotated[
        AwareDatetime | None, Field(description="Of a change of images that was seen late: its latest time.")
    ] = None


@dataclass(slots=True)
class OutcomeEvent:
    """A value of the outcomes topic. One may be written twice, and then has the same `source` and `id`."""

    specversion: Literal["1.0"]
    id: str
    source: Annotated[str, Field(description="/tagwake/CLUSTER")]
    type: Annotated[str, Field(description="Later versions may add types.", examples=list(_TYPES))]
    subject: Annotated[str, Field(description="The record's key, such as deployments.apps/shop/web.")]
    time: Annotated[AwareDatetime, Field(description="When the indexer saw it.")]
    datacontenttype: Literal["application/json"]
    data: Data


OUTCOME_RECORD = TypeAdapter(OutcomeEvent)


def encode_outcome(outcome: Outcome, cluster: str) -> bytes:
    own, kind = outcome.workload, outcome.workload.kind
    data = Data(
        version=1,
        workload=Workload(kind.resource, kind.api_version, kind.name, own.namespace, own.name, own.uid),
        before=dict(outcome.before),
        after=dict(outcome.after),
        cause=outcome.cause,
        image=outcome.image,
        how=outcome.how,
        gate=outcome.gate,
        until=outcome.until,
        fingerprint=outcome.fingerprint,
        by=list(outcome.by) or None,
        verified=outcome.is_verified if outcome.by else None,
        reason=outcome.reason,
        notify=outcome.notify,
        group=outcome.group,
        group_version=outcome.group_version,
        group_digest=outcome.group_digest,
        known_since=outcome.known_since,
        not_before=outcome.happened.start if outcome.happened else None,
        not_after=outcome.happened.end if outcome.happened else None,
    )
    event = OutcomeEvent(
        specversion="1.0",
        id=outcome.id,
        source=_SOURCE_PREFIX + quote(cluster),
        type=TYPE_PREFIX + outcome.type,
        subject=own.key,
        time=outcome.time,
        datacontenttype="application/json",
        data=data,
    )
    return OUTCOME_RECORD.dump_json(event, by_alias=True, exclude_none=True)


def decode_outcome(value: bytes) -> Outcome:
    try:
        event = OUTCOME_RECORD.validate_json(value)
    except ValidationError as error:
        raise BadInput(causes(error)) from None
    if event.type not in _TYPES:
        raise BadInput(f"its type is {quoted(event.type)}, which this version does not know")
    data, own = event.data, event.data.workload
    return Outcome(
        id=event.id,
        type=_TYPES[event.type],
        workload=WorkloadId(Kind(own.resource, own.api_version, own.kind), own.namespace, own.name, own.uid),
        time=event.time,
        before=data.before,
        after=data.after,
        cause=data.cause,
        image=data.image,
        how=data.how,
        gate=data.gate,
        until=data.until,
        fingerprint=data.fingerprint,
        by=tuple(data.by or ()),
        is_verified=bool(data.verified),
        reason=data.reason,
        notify=data.notify,
        group=data.group,
        group_version=data.group_version,
        group_digest=data.group_digest,
        known_since=data.known_since,
        happened=Span(data.not_before, data.not_after) if data.not_after else None,
        cluster=unquote(event.source.removeprefix(_SOURCE_PREFIX)),
    )
