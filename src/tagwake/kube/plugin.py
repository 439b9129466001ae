"""Runs a kubeconfig's exec plugin, by the protocol of client-go's plugin/pkg/client/auth/exec.

The plugin is a child process that lives for one call, and is killed if that is cancelled. Its standard error is ours,
so that a prompt or a link to log in is seen. Its standard output holds secrets, and is never quoted.
"""

import asyncio
import base64
import contextlib
import os
import shutil
from subprocess import DEVNULL, PIPE
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field, ValidationError
from pydantic_core import to_json

from tagwake.errors import BadInput, Unavailable, causes, quoted
from tagwake.kube.kubeconfig import Exec, parse_document
from tagwake.kube.route import Route
from tagwake.runtime.clock import Clock

_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_EXTENSION = "client.authentication.k8s.io/exec"


class Issued(BaseModel, defer_build=True):
    """What a plugin gave: a token, a certificate with its key, or both."""

    token: str | None = Field(None, repr=False)
    certificate: str | None = Field(None, alias="clientCertificateData")
    key: str | None = Field(None, alias="clientKeyData", repr=False)
    expires: AwareDatetime | None = Field(None, alias="expirationTimestamp")


class _Answer(BaseModel, defer_build=True):
    kind: Literal["ExecCredential"] = "ExecCredential"
    version: str = Field(alias="apiVersion")
    status: Issued


def is_interactive(plugin: Exec) -> bool:
    return plugin.interactive_mode != "Never" and os.isatty(0)


async def run_plugin(plugin: Exec, route: Route, clock: Clock) -> Issued:
    name, interactive = f"the exec plugin {quoted(plugin.command)}", is_interactive(plugin)
    if plugin.api_version not in _VERSIONS:
        raise BadInput(f"{name} has the apiVersion {quoted(plugin.api_version)}; use {' or '.join(_VERSIONS)}")
    if plugin.interactive_mode == "Always" and not interactive:
        raise BadInput(f"{name} has interactiveMode: Always, but standard input is not a terminal; run this in one")
    environment = {**os.environ, **{each.name: each.value for each in plugin.env}}
    try:
        environment["KUBERNETES_EXEC_INFO"] = _request(plugin, route, interactive)
        child = await asyncio.create_subprocess_exec(
            _located(plugin.command), *plugin.args, env=environment, stdin=None if interactive else DEVNULL, stdout=PIPE
        )
    except FileNotFoundError:
        hint = " ".join(plugin.install_hint.split()) or "install it, or correct its command"
        raise BadInput(f"{name} was not found; {hint}") from None
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot run {name}: {getattr(error, 'strerror', 'its settings are not valid')}") from None
    try:
        output, _ = await child.communicate()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError, TimeoutError):
            child.kill()
            async with clock.timeout(1):  # a child of its own may hold the pipe open
                await child.wait()
        raise
    if child.returncode:
        raise Unavailable(f"{name} failed with exit code {child.returncode}; see its standard error")
    return _issued(output, plugin, name)


def _located(command: str) -> str:
    """Return a command's path, found by our PATH as in Go. Python would search the one in the plugin's `env`."""
    if os.sep in command:
        return command
    if found := shutil.which(command):
        return found
    raise FileNotFoundError(command)


def _request(plugin: Exec, route: Route, interactive: bool) -> str:
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        server = route.server
        optional = {
            "tls-server-name": server.tls_server_name,
            "insecure-skip-tls-verify": server.insecure_skip_tls_verify,
            "certificate-authority-data": base64.b64encode(route.ca or b"").decode(),
            "proxy-url": server.proxy_url,
            "disable-compression": server.disable_compression,
        }
        config = next((each.extension for each in server.extensions if each.name == _EXTENSION), None)
        spec["cluster"] = {"server": server.server, "config": config} | {k: v for k, v in optional.items() if v}
    return to_json({"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}).decode()


def _issued(output: bytes, plugin: Exec, name: str) -> Issued:
    try:
        answer = _Answer.model_validate(parse_document(output))
    except ValidationError as error:
        raise Unavailable(f"{name} did not print an ExecCredential: {causes(error)}") from None
    except ValueError:
        raise Unavailable(f"{name} did not print an ExecCredential: its output is not JSON") from None
    if answer.version != plugin.api_version:
        raise BadInput(f"{name} answered as {quoted(answer.version)}; set that as its apiVersion in the kubeconfig")
    issued = answer.status
    if bool(issued.certificate) != bool(issued.key) or not (issued.token or issued.certificate):
        raise Unavailable(f"{name} must give a token, or a certificate together with its key")
    return issued
