"""Fetches the charts that a branch does not hold, from where the operator allows."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from tagwake.errors import BadInput, Unavailable, quoted
from tagwake_committer.config import Repository, same_repository, shown_url
from tagwake_committer.git.clone import SECONDS
from tagwake_committer.git.remote import Remote
from tagwake_committer.places import ChartRef, Files, is_within
from tagwake_committer.places.archives import MAX_BYTES, unpacked
from tagwake_committer.programs import installed, network_settings, run_program

_NAME = re.compile(r"\w[\w./-]*", re.ASCII)
_LOGINS = ("HELM_REGISTRY_CONFIG",)


async def fetch_chart(chart: ChartRef, repository: Repository, remotes: Mapping[str, Remote], scratch: Path) -> Files:
    """Return a chart's files. Raises BadInput if it may not be fetched, and Unavailable if it cannot be now."""
    if chart.is_in_git:
        return await _from_git(chart, remotes)
    url, shown = chart.url.rstrip("/"), quoted(shown_url(chart.url))
    if not (repository.may_pull(url) and _NAME.fullmatch(chart.name) and ".." not in chart.name):
        raise BadInput(f"it needs a chart from {shown}; in --git-config, add that to the charts of {repository.name}")
    place = ["--", f"{url}/{chart.name}"] if url.startswith("oci://") else [f"--repo={url}", "--", chart.name]
    version = [f"--version={chart.version}"] if chart.version else []
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        env = {"HOME": name, "TMPDIR": name, "PATH": os.devnull, **network_settings()}
        env |= {each: os.environ[each] for each in _LOGINS if each in os.environ}
        trust = [f"--ca-file={repository.ca}"] if repository.ca else []
        done = await run_program(
            "helm", [installed("helm"), "pull", *version, *trust, *place], Path(name), env, SECONDS
        )
        archive = next(Path(name).glob("*.tgz"), None)
        if done.code or archive is None:
            words = quoted(" ".join(done.err.split()), 300)
            raise Unavailable(f"cannot fetch the chart {chart.name} from {shown}: {words}")
        with archive.open("rb") as packed:
            return unpacked(packed.read(MAX_BYTES))


async def _from_git(chart: ChartRef, remotes: Mapping[str, Remote]) -> Files:
    remote = next((each for each in remotes.values() if same_repository(each.repository.url, chart.url)), None)
    if remote is None or not _NAME.fullmatch(chart.version):
        raise BadInput("its chart is in another Git repository; add that to --git-config, with paths: {}")
    clone = remote.clone()
    try:
        files = await clone.files(await clone.fetch(chart.version))
        own = {path: each.blob for path, each in files.items() if is_within(path, chart.name) and not each.is_link}
        texts = await clone.read(set(own.values()))
    finally:
        shutil.rmtree(clone.folder)
    return {path.removeprefix(f"{chart.name}/"): texts[blob] for path, blob in own.items()}
