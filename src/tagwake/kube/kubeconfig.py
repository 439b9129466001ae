"""Reads kubeconfigs, and chooses the server and the user as kubectl does, by the rules of client-go's tools/clientcmd.

The models have the fields that decide where a request goes, and as whom. Others are ignored, as kubectl does.
"""

import base64
import contextlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from tagwake.errors import BadInput, TagwakeError, causes, quoted
from tagwake.model.base import Value

POD_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def _beside_the_file(path: str, info: ValidationInfo) -> str:
    folder: Path = info.context or Path()
    return path and os.path.normpath(folder / path)


def _program(command: str, info: ValidationInfo) -> str:
    """Resolve a command that has a path against the file's folder. A bare name is for PATH to find."""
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


class Target(Value):
    """Where to connect, and as whom. A pod's own account has no `context`."""

    context: str | None
    namespace: str
    server: Server
    user: User

    def __str__(self) -> str:
        return "the pod's account" if self.context is None else f"the context {quoted(self.context)}"


def find_target(kubeconfig: str | None, context: str | None) -> Target:
    """Return the server and the user, from the kubeconfig files or else from the pod's account.

    Raises BadInput only if there is no kubeconfig at all, which some commands can do without.
    """
    if kubeconfig:
        names = [os.path.expanduser(kubeconfig)]  # noqa: PTH111 - Path's raises if there is no home
    else:
        names = (os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")).split(os.pathsep)  # noqa: PTH111
    files = [file for name in dict.fromkeys(names) if name and (file := _read(Path(name)))]
    says_nothing = not any(file.current_context or file.contexts or file.clusters for file in files)
    if says_nothing and not kubeconfig and not context and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return _pod()
    where = quoted(os.pathsep.join(names))
    if not files:
        raise BadInput(f"there is no kubeconfig at {where}; set --kubeconfig or KUBECONFIG")
    try:
        return choose(files, context)
    except BadInput as error:
        raise TagwakeError(f"cannot use the kubeconfig {where}: {error}") from None


def choose(files: Sequence[Kubeconfig], context: str | None) -> Target:
    """Merge the files, and return the target of a context.

    The first file to define a name gives the whole entry, and the first to set current-context gives that.
    """
    contexts = {each.name: each.context for file in reversed(files) for each in file.contexts}
    servers = {each.name: each.cluster for file in reversed(files) for each in file.clusters}
    users = {each.name: each.user for file in reversed(files) for each in file.users}
    name = context or next((file.current_context for file in files if file.current_context), None)
    if not name:
        raise BadInput("it has no current-context; set --context, or run kubectl config use-context")
    if name not in contexts:
        raise BadInput(f"it has no context {quoted(name)}; see kubectl config get-contexts")
    chosen = contexts[name]
    if chosen.cluster not in servers:
        raise BadInput(f"it has no cluster {quoted(chosen.cluster)}; correct the context {quoted(name)}")
    if chosen.user and chosen.user not in users:
        raise BadInput(f"it has no user {quoted(chosen.user)}; correct the context {quoted(name)}")
    user = users.get(chosen.user) or User.model_validate({})
    return Target(name, chosen.namespace or "default", servers[chosen.cluster], user)


def read_file(path: str, what: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read the {what} {quoted(path)}: {getattr(error, 'strerror', error)}") from None


def _read(path: Path) -> Kubeconfig | None:
    """Return one kubeconfig, or None if it is missing.

    One that cannot be read is an error: without it, another file's cluster could win.
    """
    try:
        text = path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise TagwakeError(f"cannot read the kubeconfig {quoted(path)}: {error.strerror}") from None
    try:
        document = parse_document(text)
        return Kubeconfig.model_validate({} if document is None else document, context=path.absolute().parent)
    except ValidationError as error:
        cause = causes(error)
    except ValueError as error:
        cause = str(error)
    raise TagwakeError(f"{quoted(path)} is not a valid kubeconfig ({cause}); check it with kubectl config view")


def parse_document(text: bytes) -> object:
    """Parse JSON or YAML. The error is our own, since a parser's would quote the text, and so its secrets."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)  # PyYAML refuses JSON that is indented with tabs
    with contextlib.suppress(yaml.YAMLError, ValueError, RecursionError):
        return yaml.safe_load(text)
    raise ValueError("it is neither YAML nor JSON")


def _pod() -> Target:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT")
    if not port:
        raise TagwakeError("KUBERNETES_SERVICE_HOST is set without KUBERNETES_SERVICE_PORT; set both, or KUBECONFIG")
    try:
        namespace = (POD_ACCOUNT / "namespace").read_text().strip()
    except OSError as error:
        way_out = "set automountServiceAccountToken, or KUBECONFIG"
        raise TagwakeError(f"cannot read the pod's account in {POD_ACCOUNT}: {error.strerror}; {way_out}") from None
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    server = {"server": f"https://{address}", "certificate-authority": str(POD_ACCOUNT / "ca.crt")}
    user = {"tokenFile": str(POD_ACCOUNT / "token")}
    return Target(None, namespace or "default", Server.model_validate(server), User.model_validate(user))
