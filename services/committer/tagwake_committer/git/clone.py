"""One branch, in a bare and shallow clone that fetches a file only when it is needed. Nothing is ever checked out."""

import json
import re
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from tagwake.errors import BadInput, Unavailable, quoted
from tagwake.model.base import Value
from tagwake_committer.config import Repository
from tagwake_committer.git.logins import Login
from tagwake_committer.places import Files
from tagwake_committer.places.archives import as_bytes, as_text, is_safe_path
from tagwake_committer.programs import Finished, installed, run_program

SECONDS = 60  # for one run of git
OWN_BRANCHES = "tagwake/"
_DEPTH = 100  # commits, among which a new process finds its earlier ones
_LINK = "120000"
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
_WITHOUT_BLOBS = "--filter=blob:none"


class PushRefused(Unavailable):
    """The server has answered, and has not taken the commit."""


class File(Value):
    """One entry of a commit's tree."""

    mode: str
    blob: str

    @property
    def is_link(self) -> bool:
        return self.mode == _LINK


class Clone:
    """Its methods raise Unavailable, with git's own words."""

    def __init__(self, repository: Repository, login: Login, scratch: Path) -> None:
        self._repository, self._login = repository, login
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self._is_made = False
        self._filter, self._refspec = _WITHOUT_BLOBS, ""
        self._held: set[str] = set()  # the blobs that have been fetched

    async def default_branch(self) -> str:
        await self._make()
        if not (
            found := re.search(r"^ref: refs/heads/(\S+)", await self._git("ls-remote", "--symref", "origin", "HEAD"))
        ):
            raise Unavailable(f"{self._repository.name} has no default branch")
        return found[1]

    async def fetch(self, revision: str) -> str:
        """Return the commit that a full name, such as refs/heads/main, is at now."""
        await self._make()
        self._refspec = f"+{revision}:refs/fetched"
        await self._git(*_FETCH, self._filter, f"--depth={_DEPTH}", "origin", self._refspec)
        return (await self._git("rev-parse", "refs/fetched^{commit}")).strip()

    async def messages(self, commit: str) -> dict[str, str]:
        """Return the messages of the last commits up to this one, the newest first."""
        log = await self._git("log", "-z", "--topo-order", f"--max-count={_DEPTH}", "--format=%H %B", commit)
        return {id: message for each in log.split("\0") if each for id, _, message in [each.partition(" ")]}

    async def files(self, commit: str) -> dict[str, File]:
        """Return a commit's files by their paths. Submodules, and names that no checkout could have, are left out."""
        found = {}
        for line in filter(None, (await self._git("ls-tree", "-r", "-z", commit)).split("\0")):
            head, _, path = line.partition("\t")
            mode, kind, blob = head.split()
            if kind == "blob" and is_safe_path(path):
                found[path] = File(mode, blob)
        return found

    async def read(self, blobs: Collection[str]) -> dict[str, str]:
        """Return the blobs' texts. Those that are missing come in one request, where git would make one for each."""
        if not self._held.issuperset(blobs):
            self._held = set(
                (await self._git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")).split()
            )
        if missing := set(blobs) - self._held:
            await self._fetch_blobs(missing)
        out, position, found = (await self._run("cat-file", "--batch", given=_lines(blobs))).out, 0, {}
        while position < len(out):
            start = out.index(b"\n", position) + 1
            blob, _, size = out[position:start].decode().partition(" blob ")
            if not size:
                raise Unavailable(f"{self._repository.name} did not send a file that its commit names")
            found[blob], position = as_text(out[start : start + int(size)]), start + int(size) + 1
        return found

    async def commit(self, parent: str, files: Mapping[str, File], changes: Files, message: str) -> str:
        """Make a commit that changes these files, and return its id."""
        stream = [f"commit refs/draft\ncommitter - <-> 0 +0000\ndata 0\nfrom {parent}\n".encode()]
        for path, text in changes.items():
            name, content = json.dumps(path, ensure_ascii=False), as_bytes(text)
            stream.append(f"M {files[path].mode} inline {name}\ndata {len(content)}\n".encode() + content + b"\n")
        await self._git("fast-import", "--quiet", "--force", given=b"".join(stream))
        signs = ["-S"] if self._repository.signing_key else []
        return (
            await self._git("commit-tree", *signs, "-p", parent, "refs/draft^{tree}", given=message.encode())
        ).strip()

    async def push(self, commit: str, branch: str, *, replaces: bool = False) -> None:
        """Move a branch to a commit. Only one of tagwake's own is ever forced."""
        if replaces and not branch.startswith(OWN_BRANCHES):
            raise BadInput(f"{quoted(branch)} is not one of tagwake's own branches")
        target = f"{'+' if replaces else ''}{commit}:refs/heads/{branch}"
        done = await self._run("push", "--porcelain", "--no-verify", "origin", target, check=False)
        if done.code:
            refusal = re.search(r"^!\t\S+\t(.*)", as_text(done.out), re.MULTILINE)
            words = self._words(f"{refusal[1] if refusal else ''}\n{done.err}")
            raise (PushRefused if refusal else Unavailable)(f"{self._repository.name} refused the push: {words}")

    async def _fetch_blobs(self, blobs: Collection[str]) -> None:
        unasked = ("-c", "fetch.negotiationAlgorithm=noop", *_FETCH)  # else the server takes them for sent
        try:
            await self._git(*unasked, _WITHOUT_BLOBS, "--stdin", "origin", given=_lines(blobs))
        except Unavailable as error:
            if "unadvertised object" not in str(error):
                raise
            self._filter = "--no-filter"  # a plain sshd speaks protocol 0, which sends no blob by its id
            await self._git(*unasked, self._filter, "--refetch", f"--depth={_DEPTH}", "origin", self._refspec)

    async def _make(self) -> None:
        if not self._is_made:
            await self._git("init", "--quiet", "--bare", "--template=")
            with (self.folder / "config").open("a") as config:
                url = json.dumps(self._repository.url, ensure_ascii=False)
                config.write(f'[remote "origin"]\nurl = {url}\npromisor = true\npartialclonefilter = blob:none\n')
            self._is_made = True

    async def _git(self, *arguments: str, given: bytes = b"") -> str:
        return as_text((await self._run(*arguments, given=given)).out)

    async def _run(self, *arguments: str, given: bytes = b"", check: bool = True) -> Finished:
        env, name = await self._login.for_git(self.folder), f"git, for {self._repository.name},"
        try:
            done = await run_program(
                name, [installed("git"), "--git-dir=.", *arguments], self.folder, env, SECONDS, given
            )
        except Unavailable:
            for lock in self.folder.rglob("*.lock"):  # it was killed
                lock.unlink()
            raise
        if check and done.code:
            raise Unavailable(f"{name} says {self._words(done.err)}")
        return done

    def _words(self, error: str) -> str:
        lines = (
            each.removeprefix("remote:").strip("@ \t") for each in error.splitlines() if not each.startswith("hint:")
        )
        text = self._login.without_secrets(" ".join(filter(None, lines)))
        if "could not read Username" in text:
            text = "it needs a token, or refuses this one"
        return quoted(re.sub(r"//[^/\s]*@", "//", text), 400)  # a proxy's login


def _lines(texts: Collection[str]) -> bytes:
    return "".join(f"{each}\n" for each in texts).encode()
