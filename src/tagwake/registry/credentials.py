"""Where logins come from: a Docker config file, its credential helpers, and workloads' pull secrets."""

import asyncio
import base64
import contextlib
import os
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, Field

from tagwake.errors import BadInput, TagwakeError, quoted
from tagwake.model.workload import PodSpec, PullAccess
from tagwake.registry.keyring import DockerConfig, Login, parse_docker_config
from tagwake.registry.settings import RegistrySettings
from tagwake.runtime.clock import Clock

CACHE_SECONDS = 60
_HELPER_SECONDS = 10

T = TypeVar("T")
ReadObject = Callable[[str], Awaitable[bytes | None]]  # by its path on the API server; None if there is none


class _HelperAnswer(BaseModel):
    username: str = Field(alias="Username")
    secret: str = Field(alias="Secret")


class _Secret(BaseModel):
    data: dict[str, str] = {}


class Credentials:
    """Finds the logins to try for a repository. What costs a call or a process is kept for a minute."""

    def __init__(self, settings: RegistrySettings, read: ReadObject | None, clock: Clock) -> None:
        folder = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
        self._file = settings.docker_config or folder / "config.json"
        self._read_object = read if settings.pull_secrets else None
        self._clock = clock
        self._cache: dict[Hashable, tuple[float, asyncio.Future[Any]]] = {}

    async def logins(self, repository: str, access: Iterable[PullAccess], faults: list[str]) -> AsyncIterator[Login]:
        """Yield a repository's logins lazily, so that nothing more is read once one has worked.

        Sources that fail are named in `faults`.
        """
        source = f"the Docker config {self._file}"
        for login in await _attempt(self._from_file(repository), source, faults):
            yield replace(login, source=source)
        async for login in self.pull_logins(repository, access, faults):
            yield login

    async def pull_logins(
        self, repository: str, access: Iterable[PullAccess], faults: list[str]
    ) -> AsyncIterator[Login]:
        """Yield the logins in these pods' pull secrets, and in those of their ServiceAccounts."""
        pods = dict.fromkeys(access if self._read_object else ())
        # A fault becomes a reason for all of them, which must not tell one namespace of another's Secrets.
        is_shared = len({pod.namespace for pod in pods}) > 1
        own_faults = [] if is_shared else faults
        for pod in pods:
            namespace, account = pod.namespace, pod.service_account or "default"
            root = f"/api/v1/namespaces/{quote(namespace, safe='')}"
            listed = self._account_secrets(f"{root}/serviceaccounts/{quote(account, safe='')}")
            shared = await _attempt(listed, f"ServiceAccount {namespace}/{account}", own_faults)
            for name in (*pod.pull_secrets, *shared):
                found = self._from_secret(f"{root}/secrets/{quote(name, safe='')}", repository)
                source = f"Secret {namespace}/{name}"
                for login in await _attempt(found, source, own_faults):
                    yield replace(login, source=source, is_private=is_shared)

    async def _from_file(self, repository: str) -> list[Login]:
        # Read on every use: it is small, and a mounted Secret changes without notice.
        if not self._file.exists():
            return []
        config = parse_docker_config(self._file.read_text(encoding="utf-8-sig"))
        helper = config.helper(repository)
        helped = await self._cached(helper, lambda: _run_helper(*helper)) if helper else []
        return helped + config.logins(repository)

    async def _account_secrets(self, path: str) -> list[str]:
        # A ServiceAccount lists its pull secrets as a pod spec does.
        account = PodSpec.model_validate_json(await self._read(path) or b"{}")
        return [secret.name for secret in account.image_pull_secrets or () if secret.name]

    async def _from_secret(self, path: str, repository: str) -> list[Login]:
        if (body := await self._read(path)) is None:
            raise BadInput("it does not exist")
        data, config = _Secret.model_validate_json(body).data, DockerConfig()
        for key in (".dockercfg", ".dockerconfigjson"):
            if key in data:
                text = base64.b64decode(data[key]).decode("utf-8-sig")
                config = parse_docker_config(text, legacy=key == ".dockercfg")
        return config.logins(repository)  # never its helpers: a tenant's Secret must not run programs

    async def _read(self, path: str) -> bytes | None:
        read = self._read_object
        return await self._cached(path, lambda: read(path)) if read else None

    async def _cached(self, key: Hashable, fetch: Callable[[], Awaitable[T]]) -> T:
        now = self._clock.monotonic()
        if self._cache.get(key, (0,))[0] <= now:
            self._cache = {name: kept for name, kept in self._cache.items() if kept[0] > now}
            self._cache[key] = now + CACHE_SECONDS, asyncio.ensure_future(fetch())
        result: T = await asyncio.shield(self._cache[key][1])
        return result


async def _attempt(source: Awaitable[list[T]], name: str, faults: list[str]) -> list[T]:
    """Return what a source gives or, if it fails, add the cause to `faults` and return nothing."""
    try:
        return await source
    except (TagwakeError, OSError) as error:
        faults.append(f"cannot use {name}: {error}")
    except ValueError:  # these messages quote the content
        faults.append(f"cannot use {name}: it is not UTF-8 JSON of the expected shape")
    return []


async def _run_helper(name: str, server: str) -> list[Login]:
    program = f"docker-credential-{name}"
    helper = await asyncio.create_subprocess_exec(
        program, "get", stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    try:
        output, _ = await asyncio.wait_for(helper.communicate(server.encode()), _HELPER_SECONDS)
    except TimeoutError:
        raise TagwakeError(f"{program} did not answer within {_HELPER_SECONDS} s") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            helper.kill()
    if helper.returncode == 0:
        answer = _HelperAnswer.model_validate_json(output)
        return [Login(answer.username, answer.secret)]
    if b"not found" in output:
        return []
    raise TagwakeError(f"{program} failed for {quoted(server)} with exit code {helper.returncode}")
