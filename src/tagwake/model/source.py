"""What a trigger follows: a registry's tag, a repository's tags by a policy, or an ImageStream's tag."""

import re
from typing import Final, NamedTuple

from tagwake.model.base import Value
from tagwake.model.reference import TAG, split_tag

REGISTRY: Final = "DockerImage"
STREAM: Final = "ImageStreamTag"
STREAM_TAG = re.compile(rf"([a-z0-9-]{{1,63}})/([a-z0-9._-]{{1,253}}):({TAG.pattern})", re.ASCII)


class SourceKey(NamedTuple):
    """Names one tag or, without a tag, all those of a repository. Followers and image events meet at this key."""

    kind: str
    repository: str  # normalised; for a stream, NAMESPACE/STREAM
    tag: str = ""

    @classmethod
    def named(cls, name: str, kind: str = REGISTRY) -> "SourceKey":
        return cls(kind, *split_tag(name))

    @classmethod
    def parse(cls, text: str) -> "SourceKey":
        """Read what `str` writes."""
        kind, _, name = text.partition("/")
        return cls.named(name, kind)

    @property
    def name(self) -> str:
        return f"{self.repository}:{self.tag}" if self.tag else self.repository

    @property
    def is_stream(self) -> bool:
        return self.kind == STREAM

    def with_tag(self, tag: str) -> "SourceKey":
        return SourceKey(self.kind, self.repository, tag)

    def without_tag(self) -> "SourceKey":
        return SourceKey(self.kind, self.repository)

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class Source(Value):
    """A key, and how one trigger uses it."""

    key: SourceKey  # with a policy, it has no tag
    spelling: str | None = None  # the repository as the trigger wrote it
    policy: str | None = None

    def __str__(self) -> str:
        return f"{self.key.name} {self.policy}" if self.policy else self.key.name
