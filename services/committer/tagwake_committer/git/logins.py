"""A repository's token and keys. They reach git by its environment and by files, and never in a URL or an argument."""

import base64
import os
import shlex
from datetime import timedelta
from pathlib import Path

import jwt
from pydantic import AwareDatetime, BaseModel

from tagwake.errors import Unavailable
from tagwake.runtime.clock import Clock
from tagwake_committer.config import GitHubApp, Repository, parse_url
from tagwake_committer.git.http import ForgeApi
from tagwake_committer.programs import network_settings

_RENEW_BEFORE = timedelta(minutes=5)


class _Installation(BaseModel):
    id: int


class _AppToken(BaseModel):
    token: str
    expires_at: AwareDatetime


class Login:
    """One repository's. Files are read at each use, so a Secret may change without a restart."""

    def __init__(self, repository: Repository, api: ForgeApi, clock: Clock) -> None:
        self._repository, self._api, self._clock = repository, api, clock
        self._app_token: _AppToken | None = None
        self._secrets: set[str] = set()

    async def token(self) -> str | None:
        repository, now = self._repository, self._clock.now()
        if repository.github_app is None:
            return repository.token.get_secret_value() if repository.token else None
        if self._app_token is None or self._app_token.expires_at - now < _RENEW_BEFORE:
            self._app_token = await self._traded(repository.github_app)
        return self._app_token.token

    async def for_git(self, folder: Path) -> dict[str, str]:
        """Return git's whole environment. It reads no configuration but this, and so runs no hook, filter or helper."""
        repository, scheme = self._repository, parse_url(self._repository.url).scheme
        settings = {"protocol.allow": "never", f"protocol.{scheme}.allow": "always", "core.hooksPath": os.devnull}
        settings |= {"http.followRedirects": "false", "gc.auto": "0", "maintenance.auto": "false", "core.fsync": "none"}
        name, email = repository.author_parts
        settings |= {"user.name": name, "user.email": email}
        if scheme.startswith("http") and (token := await self.token()):
            basic = base64.b64encode(f"{repository.username}:{token}".encode()).decode()
            self._secrets = {token, basic}
            settings["http.extraHeader"] = f"Authorization: Basic {basic}"
        if repository.ca:
            settings["http.sslCAInfo"] = str(repository.ca)
        if repository.signing_key:
            settings |= {"gpg.format": "ssh", "user.signingKey": _private(repository.signing_key, folder / "signing")}
        env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(folder), "LC_ALL": "C", **network_settings()}
        env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_TERMINAL_PROMPT": "0"}
        if repository.ssh_key:
            options = ("BatchMode=yes", "IdentitiesOnly=yes", "StrictHostKeyChecking=yes", "UpdateHostKeys=no")
            hosts = (f'UserKnownHostsFile="{repository.known_hosts}"', f"GlobalKnownHostsFile={os.devnull}")
            key = _private(repository.ssh_key, folder / "identity")
            env["GIT_SSH_COMMAND"] = shlex.join(
                ["ssh", "-F", os.devnull, "-i", key, *(f"-o{e}" for e in options + hosts)]
            )
        for number, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return env | {"GIT_CONFIG_COUNT": str(len(settings)), "TMPDIR": str(folder)}

    def without_secrets(self, text: str) -> str:
        """A server may repeat a header in its error."""
        for secret in self._secrets:
            text = text.replace(secret, "...")
        return text

    async def _traded(self, app: GitHubApp) -> _AppToken:
        """Trade the App's signature for a token of an hour, which is good for this repository alone."""
        now, project = int(self._clock.now().timestamp()), self._repository.project
        try:
            signed = jwt.encode({"iat": now - 60, "exp": now + 480, "iss": app.id}, app.key.read_bytes(), "RS256")
        except (OSError, ValueError, TypeError, jwt.PyJWTError):
            raise Unavailable(f"cannot read an RSA key from {app.key}") from None
        headers = {"Authorization": f"Bearer {signed}"}
        found = await self._api.call("GET", f"/repos/{project}/installation", headers, _Installation)
        body = {"repositories": [project.rpartition("/")[2]]}
        return await self._api.call(
            "POST", f"/app/installations/{found.id}/access_tokens", headers, _AppToken, body=body
        )


def _private(key: Path, copy: Path) -> str:
    """Copy a key for ssh, which refuses one that others may read, or whose lines end otherwise."""
    try:
        text = key.read_text(encoding="utf-8-sig").strip() + "\n"
    except (OSError, UnicodeError) as error:
        raise Unavailable(f"cannot read {key} as text ({type(error).__name__})") from None
    copy.touch(0o600)
    copy.write_text(text)
    return str(copy)
