"""The fields of a kubeconfig that decide where a request goes, and as whom. Others are ignored, as kubectl does."""

import base64
import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator


def _beside_the_file(path: str, info: ValidationInfo) -> str:
    folder: Path = info.context or Path()
    return path and os.path.normpath(folder / path)


def _program(command: str, info: ValidationInfo) -> str:
    """A bare name is for PATH to find."""
    return _beside_the_file(command, info) if os.sep in command else command


def _decoded(text: object) -> object:
    return base64.b64decode("".join(text.split()), validate=True) if isinstance(text, str) else text


File = Annotated[str, AfterValidator(_beside_the_file)]
Data = Annotated[bytes, BeforeValidator(_decoded)]


class _Section(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, fields: object) -> object:
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None}
        return fields

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return []  # most sections hold secrets


class _Named(_Section):
    name: str = ""


class _Extension(_Named):
    extension: Any = None


class _Variable(_Named):
    value: str = ""


class _AuthProvider(_Named):
    config: dict[str, Any] = Field(default_factory=dict)


class Server(_Section):
    """An entry of `clusters`."""

    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = Field(False, strict=True)
    certificate_authority: File = ""
    certificate_authority_data: Data = b""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[_Extension, ...] = ()


class Exec(_Section):
    """A program that prints credentials."""

    command: Annotated[str, AfterValidator(_program)] = ""
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    api_version: str = Field("", alias="apiVersion")
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = Field("", alias="interactiveMode")


class User(_Section):
    """An entry of `users`."""

    token: str = ""
    token_file: File = Field("", alias="tokenFile")
    client_certificate: File = ""
    client_certificate_data: Data = b""
    client_key: File = ""
    client_key_data: Data = b""
    username: str = ""
    password: str = ""
    exec: Exec | None = None
    auth_provider: _AuthProvider | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, list[str]] = Field(default_factory=dict)


class _Context(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _NamedServer(_Named):
    cluster: Server = Field(default_factory=lambda: Server.model_validate({}))


class _NamedUser(_Named):
    user: User = Field(default_factory=lambda: User.model_validate({}))


class _NamedContext(_Named):
    context: _Context = Field(default_factory=_Context)


class Kubeconfig(_Section):
    """One file. Validate it with its folder as the context, which makes its paths absolute."""

    kind: Literal["Config", ""] = ""
    current_context: str = ""
    clusters: tuple[_NamedServer, ...] = ()
    users: tuple[_NamedUser, ...] = ()
    contexts: tuple[_NamedContext, ...] = ()

    @model_validator(mode="after")
    def _names_are_unique(self) -> "Kubeconfig":
        for section in ("clusters", "users", "contexts"):
            names = [entry.name for entry in getattr(self, section)]
            if len(set(names)) < len(names):
                raise ValueError(f"two {section} have the same name")
        return self
