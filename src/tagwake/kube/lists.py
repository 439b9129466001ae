"""Lists a kind, page by page."""

from collections.abc import AsyncIterator, Mapping
from typing import Generic, TypeVar

import aiohttp
from pydantic import AliasPath, BaseModel, Field, ValidationError

from tagwake.errors import Unavailable, causes
from tagwake.kube.client import Cluster
from tagwake.model.base import Value
from tagwake.model.kinds import Resource
from tagwake.model.workload import Object

PAGE_SIZE = 500
LIST_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=30)

T = TypeVar("T", bound=Object)
M = TypeVar("M", bound=BaseModel)


class _Page(BaseModel, Generic[T]):
    items: list[T] | None = None
    version: str = Field(default="", validation_alias=AliasPath("metadata", "resourceVersion"))
    next: str = Field(default="", validation_alias=AliasPath("metadata", "continue"))


class Scope(Value):
    """What one list or watch covers."""

    resource: Resource
    namespace: str = ""  # all
    name: str = ""  # all
    labels: str = ""  # a label selector
    fields: str = ""  # a field selector, where there is no name

    @property
    def selector(self) -> dict[str, str]:
        """The query that selects its objects. With a name, RBAC takes a list or a watch as being of that name alone."""
        fields = f"metadata.name={self.name}" if self.name else self.fields
        return {key: text for key, text in (("fieldSelector", fields), ("labelSelector", self.labels)) if text}

    @property
    def prefix(self) -> str:
        """The start of its objects' keys."""
        return f"{self.resource.name}/{self.namespace}".removesuffix("/") + "/"

    def __str__(self) -> str:
        if self.name:
            return f"{self.resource.name}/{self.name}"
        return f"{self.resource.name} in {self.namespace or 'all namespaces'}"


async def pages(
    cluster: Cluster, path: str, model: type[T], query: Mapping[str, str] | None = None
) -> AsyncIterator[tuple[list[T], str]]:
    """Yield each page's objects, with the version of the whole list."""
    token = ""
    while True:
        asked = {**(query or {}), "limit": str(PAGE_SIZE), "continue": token}
        body = await cluster.call("GET", path, asked, timeout=LIST_TIMEOUT)
        page = parse(_Page[model], body, path)  # type: ignore[valid-type]
        yield page.items or [], page.version
        if not (token := page.next):
            return


def parse(model: type[M], body: bytes, path: str) -> M:
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        raise Unavailable(f"cannot read the API server's answer for {path}: {causes(error)}") from None
