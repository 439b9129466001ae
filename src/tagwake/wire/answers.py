"""What the indexer's routes `/v1/followers`, `/v1/waiting`, `/v1/health` and `POST /v1/images` answer."""

from pydantic import AwareDatetime, BaseModel

from tagwake.model.health import Health, HealthState


class Announced(BaseModel):
    """What came of an announcement. `digest` is where the tag is, or None while its registry has yet to say."""

    accepted: list[str]
    digest: str | None


class Followers(BaseModel):
    """How many workloads follow a tag, by its name or by a policy that it matches."""

    workloads: int
    paused: int = 0  # of those
    past: int = 0  # of those, the ones whose `newest:` has seen this tag before, and will not take it


class WaitingTrigger(BaseModel):
    """Only an event after `since` may change this container's image, and none while its source is withheld."""

    key: str
    uid: str
    container: str
    source: str
    since: AwareDatetime | None = None
    withheld: str | None = None  # why its own logins cannot read the source; empty until that has been tried


class Waiting(BaseModel):
    """All of them."""

    triggers: list[WaitingTrigger] = []


class ListedHealth(BaseModel):
    """How the rollout of the followed images has gone. `since` is when a soak began."""

    state: HealthState
    reason: str = ""
    blames_image: bool = False
    since: AwareDatetime | None = None
    holds_until: AwareDatetime | None = None  # the next release waits for this soak's verdict, until then at most


class WorkloadHealth(BaseModel):
    """The health of one workload, which holds only while its containers have these images."""

    key: str
    uid: str
    images: dict[str, str | None]
    health: ListedHealth


class HealthList(BaseModel):
    """All of them."""

    workloads: list[WorkloadHealth] = []


def listed_health(health: Health) -> ListedHealth:
    return ListedHealth(
        state=health.state,
        reason=health.reason,
        blames_image=health.blames_image,
        since=health.since,
        holds_until=health.holds_until,
    )


def load_health(listed: ListedHealth) -> Health:
    return Health(listed.state, listed.reason, listed.blames_image, listed.since, listed.holds_until)
