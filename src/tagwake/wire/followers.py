"""What `GET /v1/followers/REPOSITORY:TAG` answers."""

from pydantic import BaseModel


class Followers(BaseModel):
    """How many workloads follow a tag, by its name or by a policy that it matches."""

    workloads: int
    paused: int = 0  # of those
    past: int = 0  # of those, the ones whose `newest:` has seen this tag before, and will not take it
