"""Docker config files and pull secrets: which logins apply to a repository, by the kubelet's rules."""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from pydantic import BaseModel, Field, ValidationError

from tagwake.errors import BadInput, causes, quoted
from tagwake.model.reference import DOCKER_HUB, split_repository

_HUB_KEY = "https://index.docker.io/v1/"
_HUB_HOSTS = ("index.docker.io", "registry-1.docker.io")


@dataclass(frozen=True, slots=True)
class Login:
    """A name and password for a registry."""

    username: str
    password: str = field(repr=False)
    source: str = field(default="", compare=False)  # for messages, since even a username can be a token
    is_private: bool = field(default=False, compare=False)  # its source may be logged, and not put in a reason

    @property
    def is_refresh_token(self) -> bool:
        return self.username == "<token>"


@dataclass(frozen=True, slots=True)
class CloudLogin(Login):
    """A cloud's token. It goes only to the registry's own origin, and its giver renews it and reports refusals."""

    on_refusal: Callable[[], None] = field(kw_only=True, compare=False, repr=False)


class _Auth(BaseModel):
    auth: str | None = None
    username: str | None = None
    password: str | None = None
    identitytoken: str | None = None


class DockerConfig(BaseModel):
    """A config.json, or the same in a pull secret."""

    auths: dict[str, _Auth] = {}
    helpers: dict[str, str] = Field(default={}, alias="credHelpers")
    store: str | None = Field(default=None, alias="credsStore")

    def logins(self, repository: str) -> list[Login]:
        """Return the logins that apply to a repository, the most specific first."""
        keys = sorted((key for key in self.auths if _matches(key, repository)), key=_bare, reverse=True)
        return [login for key in keys if (login := _login(key, self.auths[key]))]

    def helper(self, repository: str) -> tuple[str, str] | None:
        """Return the name of a repository's credential helper and the server to ask it about, or None."""
        host, _ = split_repository(repository)
        name = next((name for key, name in self.helpers.items() if _matches(key, repository)), self.store)
        if name and not re.fullmatch(r"[\w.-]+", name):
            raise BadInput(f"{quoted(name)} is not the name of a credential helper")
        return (name, _HUB_KEY if host == DOCKER_HUB else host) if name else None


def parse_docker_config(text: str, *, legacy: bool = False) -> DockerConfig:
    try:
        return DockerConfig.model_validate_json(f'{{"auths": {text}}}' if legacy else text)
    except ValidationError as error:
        raise BadInput(causes(error)) from None


def _bare(key: str) -> str:
    """Return a config's key as HOST/PATH, without a scheme or an API version."""
    host, _, path = key.strip().removeprefix("https://").removeprefix("http://").partition("/")
    host = DOCKER_HUB if host.lower() in _HUB_HOSTS else host.lower()
    return f"{host}/{re.sub(r'^v[12](/|$)', '', path)}"


def _matches(key: str, repository: str) -> bool:
    pattern, prefix = split_repository(_bare(key))
    host, path = split_repository(repository)
    # Globs match one label each, and a port counts as a label of its own.
    wanted, actual = re.split(r"(?=:)|\.", pattern), re.split(r"(?=:)|\.", host)
    same_host = pattern == host or (
        len(wanted) == len(actual)
        and all(a == w if a.startswith(":") else fnmatchcase(a, w) for w, a in zip(wanted, actual, strict=True))
    )
    return same_host and f"{path}/".startswith(prefix)


def _login(key: str, auth: _Auth) -> Login | None:
    if auth.identitytoken:
        return Login("<token>", auth.identitytoken)
    if not auth.auth:
        return Login(auth.username, auth.password or "") if auth.username else None
    try:
        username, password = base64.b64decode(auth.auth + "==").decode().split(":", 1)
    except ValueError:
        raise BadInput(f"the auth of {quoted(key)} is not base64 of USER:PASSWORD") from None
    return Login(username, password.rstrip("\r\n"))  # `echo | base64` leaves a newline
