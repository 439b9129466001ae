"""A real Gitea with one user. It makes no call of its own."""

import os
import pwd
from typing import Any, Self

import aiohttp

from tools.sandbox.cluster import RequestFailed
from tools.sandbox.isolated import check_isolated
from tools.sandbox.process import Process, Sandbox, answers, execute, free_port
from tools.sandbox.programs import program

USER = "bot"
_SETTINGS = """\
RUN_USER = {account}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 10000
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
"""


class Gitea:
    process: Process
    token: str
    reviewer: str  # the token of a second user, since nobody may approve their own pull request
    _session: aiohttp.ClientSession

    def __init__(self) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    @classmethod
    async def start(cls, sandbox: Sandbox) -> Self:
        check_isolated()
        self, folder, account = cls(), sandbox.subfolder("gitea"), pwd.getpwuid(os.getuid()).pw_name
        (folder / "app.ini").write_text(_SETTINGS.format(account=account, port=self.port))
        gitea, env = (
            (await program("gitea"), "-w", folder, "-c", folder / "app.ini"),
            {"USER": account, "HOME": str(folder)},
        )
        await execute(*gitea, "migrate", env=env)

        async def user(name: str) -> str:
            login = ("--username", name, "--random-password", "--email", f"{name}@localhost.test", "--admin")
            made = await execute(
                *gitea, "admin", "user", "create", *login, "--must-change-password=false", "--access-token", env=env
            )
            return next(line for line in made.out.splitlines() if "ccess token" in line).split()[-1]

        self.token, self.reviewer = await user(USER), await user("reviewer")
        self.process = sandbox.spawn("gitea", *gitea, "web", env=env)
        self._session = await sandbox.enter_async_context(aiohttp.ClientSession(self.url))
        await self.process.wait_for(lambda: answers(f"{self.url}/api/healthz"))
        return self

    async def call(self, method: str, path: str, body: object = None, token: str = "") -> Any:
        headers = {"Authorization": f"token {token or self.token}"}
        async with self._session.request(method, f"/api/v1{path}", json=body, headers=headers) as response:
            if response.status >= 400:
                raise RequestFailed(response.status, await response.text())
            return await response.json(content_type=None)

    async def create(self, name: str) -> str:
        """Returns a new repository's address. It has a README, as Gitea answers 404 for a while after a first push."""
        await self.call("POST", "/user/repos", {"name": name, "default_branch": "main", "auto_init": True})
        return f"{self.url}/{USER}/{name}.git"
