"""Pull requests on GitHub, Gitea and GitLab, behind one small interface."""

from itertools import count
from typing import Any, ClassVar, TypeVar
from urllib.parse import quote

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from tagwake_committer.config import Repository
from tagwake_committer.git.http import ForgeApi
from tagwake_committer.git.logins import Login

T = TypeVar("T")
_PAGE = 50  # the most that Gitea gives by default
_MOST_PAGES = 100


def _either(*names: str) -> Any:
    return AliasChoices(*(AliasPath(*name.split(".")) for name in names))


class PullRequest(BaseModel):
    """As any of the three forges gives one. Gitea keeps a deleted branch's name only in `label`."""

    number: int = Field(validation_alias=_either("iid", "number"))
    url: str = Field(validation_alias=_either("web_url", "html_url"))
    label: str = Field(validation_alias=_either("source_branch", "head.label"))
    text: str | None = Field(None, validation_alias=_either("description", "body"))
    state: str
    merged_at: str | None = None
    source: int | None = Field(None, validation_alias=_either("source_project_id", "head.repo.id"))
    target: int | None = Field(None, validation_alias=_either("target_project_id", "base.repo.id"))

    @property
    def branch(self) -> str:
        """Its head. That of a fork has no name here, since anyone can make one."""
        return self.label.rpartition(":")[2] if self.source == self.target else ""

    @property
    def is_merged(self) -> bool:
        return bool(self.merged_at) or self.state == "merged"


class _Review(BaseModel):
    state: str = ""


class _Approvals(BaseModel):
    approved_by: list[object] = []


class GitHub:
    """GitHub's REST API. The others differ from it only where they say so."""

    _names: ClassVar = {"text": "body", "head": "head", "base": "base", "open": "open", "page size": "per_page"}
    _edit_method = "PATCH"
    _closing: ClassVar = {"state": "closed"}

    def __init__(self, repository: Repository, api: ForgeApi, login: Login) -> None:
        self._project, self._api, self._login = repository.project, api, login

    async def open_requests(self) -> dict[str, PullRequest]:
        """Return the open pull requests, by their branches."""
        found: dict[str, PullRequest] = {}
        for page in count(1):
            listed = await self._list(state=self._names["open"], page=page)
            found |= {each.branch: each for each in listed}
            if len(listed) < _PAGE or page == _MOST_PAGES:
                break
        return found

    async def last_request(self, branch: str) -> PullRequest | None:
        """Return a branch's newest pull request, open or not."""
        own = (each for each in await self._list(state="all", **self._of_branch(branch)) if each.branch == branch)
        return max(own, key=lambda each: each.number, default=None)

    async def open(self, branch: str, base: str, title: str, text: str) -> PullRequest:
        names = self._names
        body = {"title": title, names["text"]: text, names["head"]: branch, names["base"]: base}
        return await self._call("POST", "", PullRequest, body)

    async def edit(self, request: PullRequest, title: str, text: str) -> PullRequest:
        body = {"title": title, self._names["text"]: text}
        return await self._call(self._edit_method, f"/{request.number}", PullRequest, body)

    async def close(self, request: PullRequest, text: str) -> None:
        """Close it and change its text in one call, so that nobody takes this for a person's refusal."""
        body = {self._names["text"]: text, **self._closing}
        await self._call(self._edit_method, f"/{request.number}", PullRequest, body)

    async def has_review(self, request: PullRequest) -> bool:
        reviews = await self._call("GET", f"/{request.number}/reviews", list[_Review])
        return any(each.state not in ("PENDING", "REQUEST_REVIEW") for each in reviews)

    @property
    def _path(self) -> str:
        return f"/repos/{quote('/'.join(self._owner_and_name))}/pulls"

    @property
    def _owner_and_name(self) -> list[str]:
        return self._project.split("/")[-2:]  # a forge may live under a path

    def _of_branch(self, branch: str) -> dict[str, str]:
        return {"head": f"{self._owner_and_name[0]}:{branch}"}

    def _headers(self, token: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {token}"}

    async def _list(self, **query: object) -> list[PullRequest]:
        return await self._call("GET", "", list[PullRequest], None, **query, **{self._names["page size"]: _PAGE})

    async def _call(self, method: str, tail: str, model: type[T], body: Any = None, **query: object) -> T:
        token = await self._login.token()
        return await self._api.call(
            method, self._path + tail, self._headers(token) if token else {}, model, body=body, **query
        )


class Gitea(GitHub):
    """Its list has no filter for a head, and its own lookup may give an old pull request, so the latest are read."""

    _names: ClassVar = GitHub._names | {"page size": "limit"}

    def _of_branch(self, branch: str) -> dict[str, str]:
        return {"sort": "recentupdate"}

    def _headers(self, token: str) -> dict[str, str]:
        return {"Authorization": f"token {token}"}


class GitLab(GitHub):
    """It calls them merge requests."""

    _names: ClassVar = GitHub._names | {
        "text": "description",
        "head": "source_branch",
        "base": "target_branch",
        "open": "opened",
    }
    _edit_method = "PUT"
    _closing: ClassVar = {"state_event": "close"}

    async def has_review(self, request: PullRequest) -> bool:
        return bool((await self._call("GET", f"/{request.number}/approvals", _Approvals)).approved_by)

    @property
    def _path(self) -> str:
        return f"/projects/{quote(self._project, safe='')}/merge_requests"

    def _of_branch(self, branch: str) -> dict[str, str]:
        return {"source_branch": branch}

    def _headers(self, token: str) -> dict[str, str]:
        return {"PRIVATE-TOKEN": token}


Forge = GitHub
FORGES: dict[str, type[Forge]] = {"github": GitHub, "gitea": Gitea, "gitlab": GitLab}
