"""The operator's file of repositories, which `--git-config` names."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    SecretStr,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic.alias_generators import to_camel
from yarl import URL

from tagwake.errors import BadInput, causes, quoted
from tagwake.model.git import REPOSITORY_NAME, check_branch, check_path
from tagwake.model.text import stray_character
from tagwake_committer.places.yaml_text import as_data, documents

MAX_CHARACTERS = 1_000_000
_SCP = re.compile(r"(?:(?P<user>\w[\w.-]*)@)(?P<host>\w[\w.-]*):(?P<path>[\w~/][^\s:]*)", re.ASCII)
_NAMESPACE = re.compile(r"\*|[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_AUTHOR = re.compile(r"([^<>\n]+?) *<([^<>\s]+)>")
_WILDCARD = "$namespace"


@lru_cache(maxsize=1024)
def parse_url(text: str) -> URL:
    """Read a repository's address. `git@host:path` becomes an ssh URL. No error repeats it, as it may hold a secret."""
    try:
        scp = _SCP.fullmatch(text)
        url = URL.build(scheme="ssh", user=scp["user"], host=scp["host"], path=f"/{scp['path']}") if scp else URL(text)
    except ValueError:
        url = URL()
    has_place = url.path.strip("/") and (url.scheme == "file" or (url.host and url.host[0] != "-"))
    if (
        url.scheme not in ("https", "http", "ssh", "file")
        or not has_place
        or url.query_string
        or not text.isprintable()
    ):
        raise BadInput("it is not an address such as https://github.com/acme/ops.git or git@github.com:acme/ops.git")
    return url


@lru_cache(maxsize=4096)
def same_repository(one: str, other: str) -> bool:
    """Whether two addresses name one repository, though one may be for HTTPS and the other for SSH."""
    try:
        first, second = parse_url(one), parse_url(other)
    except BadInput:
        return False
    is_same_server = first.host == second.host and (first.scheme != second.scheme or first.port == second.port)
    return is_same_server and _project(first).lower() == _project(second).lower()


def shown_url(text: str) -> str:
    """Return an address for a message, without any login."""
    return re.sub(r"//[^/]*@", "//", text)


def _project(url: URL) -> str:
    return url.path.strip("/").removesuffix(".git")


def _without_login(text: str) -> str:
    if (url := parse_url(text)).password or (url.user and url.scheme != "ssh"):
        raise BadInput("it holds a login; put the token in the repository's TAGWAKE_GIT_TOKEN_ variable")
    return text


def _allowed_path(text: str) -> str:
    branch, colon, path = text.replace(_WILDCARD, "namespace").rpartition(":")
    if problem := stray_character(text) or (set(branch + path) & set("*$") and "only $namespace stands for anything"):
        raise BadInput(f"{quoted(text)}: {problem}")
    if not path.strip():
        raise BadInput(f'{quoted(text)} has no path; the whole repository is "."')
    check_path(path.strip())
    if colon:
        check_branch(branch.strip())
    return text


def _namespace(text: str) -> str:
    if not _NAMESPACE.fullmatch(text):
        raise BadInput(f'{quoted(text)} is not a namespace or "*"')
    return text


def _author(text: str) -> str:
    if not _AUTHOR.fullmatch(text):
        raise BadInput(f"{quoted(text)} is not NAME <EMAIL>")
    return text


def _api(text: str) -> str:
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~-]*)?", text):
        raise BadInput("it is not an address such as https://git.example/api/v4, with no login")
    return text


def _chart_prefix(text: str) -> str:
    if not re.fullmatch(r"(https?|oci)://[^\s@?#]+", text):
        raise BadInput("it is not an address such as https://charts.example or oci://ghcr.io/acme, with no login")
    return text.rstrip("/")


def _existing(file: Path, info: ValidationInfo) -> Path:
    if "-----BEGIN" in str(file) or " ssh-" in str(file):
        raise BadInput("it takes the name of a file, and not its content")
    if not os.path.isfile(whole := Path(info.context or "", file)):  # noqa: PTH113 (is_file raises for a long name)
        raise BadInput(f"there is no file {quoted(whole)}")
    return whole


_File = Annotated[Path, AfterValidator(_existing)]
_ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)


class _Keys(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True, defer_build=True)


class GitHubApp(_Keys):
    """An App that is installed on the repository. `key` is the file of its private key."""

    id: str
    key: _File


class RepositoryKeys(_Keys):
    """One repository that may be written."""

    url: Annotated[str, AfterValidator(_without_login)]
    paths: dict[
        Annotated[str, AfterValidator(_namespace)],
        Annotated[list[Annotated[str, AfterValidator(_allowed_path)]], _ONE_OR_MORE],
    ]
    forge: Annotated[Literal["github", "gitlab", "gitea"], BeforeValidator(lambda name: str(name).lower())] | None = (
        None
    )
    api: Annotated[str, AfterValidator(_api)] | None = None
    charts: Annotated[list[Annotated[str, AfterValidator(_chart_prefix)]], _ONE_OR_MORE] = []
    author: Annotated[str, AfterValidator(_author)] = "tagwake <tagwake@localhost>"
    username: str = "x-access-token"
    ca: _File | None = None
    ssh_key: _File | None = None
    known_hosts: _File | None = None
    signing_key: _File | None = None
    github_app: GitHubApp | None = None

    @model_validator(mode="after")
    def _has_what_its_login_needs(self) -> Self:
        if parse_url(self.url).scheme == "ssh" and not (self.ssh_key and self.known_hosts):
            raise BadInput("an SSH address needs sshKey and knownHosts")
        if self.github_app and self.forge != "github":
            raise BadInput("githubApp needs forge: github")
        if self.forge and parse_url(self.url).scheme == "file" and not self.api:
            raise BadInput("with a file address, forge needs api")
        return self


class Repository(RepositoryKeys):
    """A repository's keys, with its name and its token."""

    name: str
    token: SecretStr | None = None

    @property
    def project(self) -> str:
        """Its owner and name, as a forge knows it."""
        return _project(parse_url(self.url))

    @property
    def author_parts(self) -> tuple[str, str]:
        name, _, email = self.author.partition("<")
        return name.strip(), email.removesuffix(">")

    def allowed(self, namespace: str, branch: str, default_branch: str) -> tuple[str, ...]:
        """Return the paths that a namespace may change on a branch. Its own list takes the place of that for "*"."""
        listed = (each.replace(_WILDCARD, namespace) for each in self.paths.get(namespace, self.paths.get("*", ())))
        parts = (each.rpartition(":") for each in listed)
        return tuple(
            check_path(path.strip())
            for own, _, path in parts
            if (check_branch(own.strip()) if own else default_branch) == branch
        )

    def may_pull(self, chart_url: str) -> bool:
        return ".." not in chart_url and any(f"{chart_url}/".startswith(f"{each}/") for each in self.charts)


Repositories = Mapping[str, Repository]


def token_variable(name: str) -> str:
    return f"TAGWAKE_GIT_TOKEN_{name.upper().replace('-', '_')}"


def read_config(file: Path, environment: Mapping[str, str]) -> Repositories:
    """Read the file, and take each repository's token from the environment."""
    try:
        with file.open(encoding="utf-8-sig") as stream:
            return parse_config(stream.read(MAX_CHARACTERS + 1), environment, file.absolute().parent)
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
    except UnicodeError:
        raise BadInput(f"{file} is not UTF-8 text") from None


def parse_config(text: str, environment: Mapping[str, str], folder: Path) -> Repositories:
    """Read the file's text. The files that it names are found from `folder`."""
    if len(text) > MAX_CHARACTERS:
        raise BadInput(f"it has more than {MAX_CHARACTERS:,} characters")
    given = [each for root in documents(text) if (each := as_data(root, strict=True))]
    if len(given) != 1 or not isinstance(given[0], dict):
        raise BadInput("it must be one map, from each repository's name to its url and paths")
    if any(isinstance(under := given[0].get(each), dict) and "url" not in under for each in ("git", "repositories")):
        raise BadInput("it starts with each repository's name; leave out the chart's git: and repositories:")
    found: dict[str, Repository] = {}
    for name, keys in given[0].items():
        if not REPOSITORY_NAME.fullmatch(name.lower()):
            raise BadInput("a repository's name has only letters, digits, '-' and '_'; its address goes in url")
        if token_variable(name) in map(token_variable, found):
            raise BadInput(f"{quoted(name)} would share {token_variable(name)} with another repository")
        token = environment.get(token_variable(name), "").strip()
        if not (token.isascii() and token.isprintable()):
            raise BadInput(f"{token_variable(name)} holds more than a token")
        try:
            own = RepositoryKeys.model_validate(keys, context=folder)
            found[name.lower()] = Repository.model_construct(
                name=name.lower(), token=SecretStr(token) if token else None, **dict(own)
            )
        except ValidationError as error:
            stray = stray_character(repr(keys))
            raise BadInput(f"{name}: {causes(error)}" + (f"; {stray}" if stray else "")) from None
    return found
