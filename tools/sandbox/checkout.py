"""A person's working copy of a repository."""

import base64
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from tools.sandbox.process import Result, Sandbox, execute


class Checkout:
    def __init__(self, folder: Path, url: str, token: str) -> None:
        self.folder, self.url = folder, url
        login = base64.b64encode(f"person:{token}".encode()).decode()
        settings = {"user.name": "person", "user.email": "person@localhost"}
        settings |= {"http.extraHeader": f"Authorization: Basic {login}"} if token else {}
        self._env = {
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_COUNT": str(len(settings)),
        }
        for number, (key, value) in enumerate(settings.items()):
            self._env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}

    @classmethod
    async def of(cls, sandbox: Sandbox, url: str = "", token: str = "") -> Self:
        """Without an address, it is of a new, empty repository on disk."""
        if not url:
            url = (bare := sandbox.subfolder("bare") / "acme/ops.git").as_uri()
            await execute("git", "init", "--quiet", "--bare", "--initial-branch=main", bare)
            await execute("git", "-C", bare, "config", "uploadpack.allowFilter", "true")
        self = cls(sandbox.subfolder("checkout"), url, token)
        await self.git("init", "--quiet", "--initial-branch=main")
        await self.git("remote", "add", "origin", url)
        return self

    async def run(self, *arguments: object, check: bool = True) -> Result:
        return await execute("git", *arguments, cwd=self.folder, env=self._env, check=check)

    async def git(self, *arguments: object) -> str:
        return (await self.run(*arguments)).out

    async def pull(self) -> None:
        if not (await self.run("fetch", "--quiet", "origin", "main", check=False)).code:
            await self.git("reset", "--quiet", "--hard", "origin/main")

    async def commit(self, files: Mapping[str, str], message: str = "Change by hand") -> None:
        """Writes the files over the branch as it is now, and pushes them, however often someone else is quicker."""
        for is_last in [False] * 20 + [True]:
            await self.pull()
            for path, text in files.items():
                (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / path).write_bytes(text.encode())
            await self.git("add", "--all")
            await self.git("commit", "--quiet", "--message", message)
            if not (await self.run("push", "--quiet", "origin", "HEAD:main", check=is_last)).code:
                return

    async def revert(self) -> None:
        await self.pull()
        await self.git("revert", "--no-edit", "HEAD")
        await self.git("push", "--quiet", "origin", "HEAD:main")

    async def read(self, path: str) -> str:
        await self.pull()
        return (self.folder / path).read_bytes().decode()

    async def subjects(self, author: str = "tagwake") -> list[str]:
        """The first lines of someone's commits, the oldest first."""
        await self.pull()
        return (await self.git("log", "--reverse", f"--author={author}", "--format=%s")).splitlines()

    async def last_diff(self) -> list[str]:
        """The lines that the last commit removed and added."""
        await self.pull()
        lines = (await self.git("show", "--format=", "--unified=0")).splitlines()
        return [each for each in lines if each[:1] in "+-" and not each.startswith(("+++", "---"))]
