"""The answer of `GET /v1/waiting`: the triggers for which an indexer still owes a registry's answer."""

from pydantic import AwareDatetime, BaseModel


class WaitingTrigger(BaseModel):
    """Only an event after `since` may change this container's image."""

    key: str
    uid: str
    container: str
    source: str
    since: AwareDatetime


class Waiting(BaseModel):
    """All of them."""

    triggers: list[WaitingTrigger] = []
