"""The records of the facts topic, and the answer of `GET /v1/facts`. A record's key is `KIND/NAME`."""

from typing import Annotated, Literal

import msgspec
from msgspec.structs import asdict
from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError

from tagwake.errors import BadInput, causes, quoted
from tagwake.model.facts import Availability, Fact, FactKey, FactKind, Facts, Move, Moves, Proof, Signature
from tagwake.model.git import GitReport, Stage
from tagwake.model.group import Group, GroupHold, GroupOffer
from tagwake.model.reference import DIGEST
from tagwake.wire import v1
from tagwake.wire.groups import load_release, load_state, stored_release, stored_state

_Time = Annotated[AwareDatetime, Field(ge="1970-01-01T00:00:00Z", lt="9000-01-01T00:00:00Z")]  # an age can be added


class StoredMove(BaseModel):
    """A tag pointed at this image. `time` and `offset` are its event's place among that tag's events."""

    image: str
    first_seen: _Time = Field(serialization_alias="firstSeen", validation_alias="firstSeen")
    time: AwareDatetime
    offset: int
    lost_at: _Time | None = Field(None, serialization_alias="lostAt", validation_alias="lostAt")


class MovesRecord(BaseModel):
    """A tag's last few images, the oldest first."""

    version: Literal[1]
    kind: Literal["Moves"]
    name: str
    moves: list[StoredMove]


class ProofRecord(BaseModel):
    """The first 40 hex characters of each digest on which a workload has been healthy, or which it has withdrawn."""

    version: Literal[1]
    kind: Literal["Proof"]
    name: str
    proven: tuple[str, ...] = ()
    withdrawn: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    uid: str = ""
    revision: int = 0
    problem: str | None = None
    group: str | None = None


class SignatureRecord(BaseModel):
    """Which keys have signed a digest. `keys` has the fingerprint of each that was tried."""

    version: Literal[1]
    kind: Literal["Signature"]
    name: str
    signed_by: tuple[str, ...] = Field((), serialization_alias="signedBy", validation_alias="signedBy")
    keys: dict[str, str] = {}
    problem: str | None = None


class CheckRecord(BaseModel):
    """Whether a check that `verify` names can run. The name is NAMESPACE/CHECK."""

    version: Literal[1]
    kind: Literal["Check"]
    name: str
    problem: str | None = None


class StoredHold(BaseModel):
    """A closed gate."""

    reason: str
    message: str
    until: _Time | None = None


class StoredOffer(BaseModel):
    """A version that waits."""

    release: v1.GroupRelease
    since: _Time
    holds: list[StoredHold] = Field(min_length=1)
    rolls_at: _Time | None = Field(None, serialization_alias="rollsAt", validation_alias="rollsAt")


class GroupRecord(BaseModel):
    """What each member of a group is to have, and what waits. Once it is `binding`, no gate can stop that."""

    version: Literal[1]
    kind: Literal["Group"]
    name: str
    members: tuple[str, ...]
    state: v1.GroupState | None = None
    binding: bool = False
    offers: list[StoredOffer] = []
    rejections: dict[str, str] = {}
    abandoned: tuple[str, ...] = ()
    problem: str | None = None


class StoredProgress(BaseModel):
    """What has become of the proposal with this id."""

    proposal: str
    stage: Stage
    detail: str = ""


class StoredChange(BaseModel):
    """One run of lines that a commit changes."""

    file: str
    line: int
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()


class GitRecord(BaseModel):
    """A workload as the committer finds it in Git. The name is the workload's key, and maps are by container."""

    version: Literal[1]
    kind: Literal["Git"]
    name: str
    repository: str = ""
    branch: str = ""
    path: str = ""
    problem: str | None = None
    failure: str | None = None
    images: dict[str, str] = {}
    serving: dict[str, Annotated[str, Field(pattern=f"^(?:{DIGEST.pattern})?$")]] = {}
    progress: dict[str, StoredProgress] = {}
    landed: tuple[str, ...] = ()
    pull_request: str | None = None
    changes: tuple[StoredChange, ...] = ()
    no_edit: str | None = None


FactRecord = Annotated[
    MovesRecord | ProofRecord | SignatureRecord | CheckRecord | GroupRecord | GitRecord, Field(discriminator="kind")
]
FACT_RECORD: TypeAdapter[FactRecord] = TypeAdapter(FactRecord)


class FactList(BaseModel):
    """All that an indexer knows, and why a fact that is not here is missing."""

    facts: list[FactRecord] = []
    absence: str = Facts().absence

    def encoded(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_none=True)


def fact_key(key: FactKey) -> str:
    return f"{key.kind}/{key.name}"


def parse_fact_key(text: str) -> FactKey:
    kind, _, name = text.partition("/")
    try:
        return FactKey(FactKind(kind), name)
    except ValueError:
        raise BadInput(f"{quoted(kind)} is not a kind of fact") from None


def encode_fact(key: FactKey, fact: Fact) -> bytes:
    return stored_fact(key, fact).model_dump_json(by_alias=True, exclude_none=True).encode()


def decode_fact(key: FactKey, value: bytes) -> Fact:
    try:
        stored = FACT_RECORD.validate_json(value)
    except ValidationError as error:
        raise BadInput(quoted(causes(error), 500)[1:-1]) from None  # pydantic repeats an unknown `kind` as it came
    if _key_of(stored) != key:
        raise BadInput(f"it is about {quoted(fact_key(_key_of(stored)))}, which is not its key")
    return _load(stored)


def load_facts(listed: FactList) -> Facts:
    return Facts({_key_of(stored): _load(stored) for stored in listed.facts}, listed.absence)


def stored_fact(key: FactKey, fact: Fact) -> FactRecord:
    if isinstance(fact, Moves):
        moves = [
            {"image": m.image, "firstSeen": m.first_seen, "time": m.time, "offset": m.offset, "lostAt": m.lost_at}
            for m in fact.moves
        ]
        fields: dict[str, object] = {"moves": moves}
    elif isinstance(fact, Proof):
        fields = {"proven": fact.proven, "withdrawn": fact.withdrawn, "after": fact.after, "uid": fact.uid}
        fields |= {"revision": fact.revision, "problem": fact.problem, "group": fact.group or None}
    elif isinstance(fact, Group):
        fields = _group_fields(fact)
    elif isinstance(fact, GitReport):
        fields = msgspec.to_builtins(fact)
    elif isinstance(fact, Availability):
        fields = {"problem": fact.problem}
    else:
        fields = {"signedBy": fact.signed_by, "keys": dict(fact.keys), "problem": fact.problem}
    return FACT_RECORD.validate_python({"version": 1, "kind": key.kind.value, "name": key.name, **fields})


def _key_of(stored: FactRecord) -> FactKey:
    return FactKey(FactKind(stored.kind), stored.name)


def _load(stored: FactRecord) -> Fact:
    if isinstance(stored, MovesRecord):
        return Moves(tuple(Move(m.image, m.first_seen, m.time, m.offset, m.lost_at) for m in stored.moves))
    if isinstance(stored, ProofRecord):
        return Proof(
            stored.proven,
            stored.withdrawn,
            stored.after,
            stored.uid,
            stored.revision,
            stored.problem,
            stored.group or "",
        )
    if isinstance(stored, GroupRecord):
        return _load_group(stored)
    if isinstance(stored, GitRecord):
        return msgspec.convert(stored.model_dump(), GitReport)
    if isinstance(stored, CheckRecord):
        return Availability(stored.problem)
    return Signature(stored.signed_by, stored.keys, stored.problem)


def _group_fields(group: Group) -> dict[str, object]:
    offers = [
        {
            "release": stored_release(o.release),
            "since": o.since,
            "holds": list(map(asdict, o.holds)),
            "rollsAt": o.rolls_at,
        }
        for o in group.offers
    ]
    state = stored_state(group.state) if group.state else None
    return asdict(group) | {"state": state, "binding": group.is_binding, "offers": offers}


def _load_group(stored: GroupRecord) -> Group:
    offers = (
        GroupOffer(
            load_release(o.release),
            o.since,
            tuple(GroupHold(h.reason, h.message, h.until) for h in o.holds),
            o.rolls_at,
        )
        for o in stored.offers
    )
    state = load_state(stored.state) if stored.state else None
    return Group(
        stored.members, state, stored.binding, tuple(offers), stored.rejections, stored.abandoned, stored.problem
    )
