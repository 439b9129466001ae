"""Fetches the sandbox's programs, once, into the user's cache folder."""

import asyncio
import contextlib
import fcntl
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import rattler

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tagwake"
KAFKA_VERSION = "4.1.2"

_KUBERNETES = ("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd=3.4")
_JAVA = ("openjdk>=17", "maven=3.9")
_GITOPS = ("argocd-cli=3.4", "valkey-server=9", "gitea=1.25")
_PACKAGES = {
    **dict.fromkeys(("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"), _KUBERNETES),
    **dict.fromkeys(("kubectl", "kubelet"), _KUBERNETES),
    **dict.fromkeys(("java", "mvn"), _JAVA),
    "prometheus": ("prometheus=2.34",),
    "actionlint": ("actionlint=1.7",),
    "crane": ("crane=0.21",),
    "cosign": ("cosign=3.0.4",),
    "docker-compose": ("docker-compose=5",),
    "python3.13": ("python=3.13",),
    "helm": ("kubernetes-helm=4",),
    **dict.fromkeys(("argocd", "valkey-server", "gitea"), _GITOPS),
    "kustomize": ("kustomize=5.8",),
    "flux": ("flux=2.8",),
    **dict.fromkeys(("sshd", "ssh-keygen"), ("openssh",)),
}
# conda-forge has neither of these.
_DEBIAN_PACKAGES = {"docker-registry": "docker-registry", "promtool": "prometheus"}


class SandboxError(Exception):
    """A program could not be fetched or started. The message says which, and why."""


@contextlib.asynccontextmanager
async def one_at_a_time(folder: Path) -> AsyncIterator[None]:
    """Tests run in several processes, which must not fetch into one folder together."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
        yield


async def program(name: str) -> Path:
    specs = _PACKAGES[name]
    prefix = CACHE / re.sub(r"[^\w.]+", "-", specs[0])
    done = prefix / ".complete"
    async with one_at_a_time(prefix):
        if not done.exists():
            print(f"Fetching {', '.join(specs)} from conda-forge", file=sys.stderr, flush=True)
            try:
                gateway = rattler.Gateway(cache_dir=CACHE / "repodata")
                records = await rattler.solve(
                    ["conda-forge"], specs, gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
                )
                await rattler.install(records, prefix, cache_dir=CACHE / "packages", show_progress=sys.stderr.isatty())
            except Exception as error:
                raise SandboxError(f"cannot fetch {name} from conda-forge: {error}") from error
            done.touch()
    return prefix / "bin" / name


async def with_renderers() -> str:
    """A PATH that also has kustomize and Helm."""
    folders = [str((await program(each)).parent) for each in ("kustomize", "helm")]
    return os.pathsep.join([*folders, os.environ["PATH"]])


def debian_program(name: str) -> Path:
    """From PATH, or else from Debian's package."""
    return Path(shutil.which(name) or debian_package(_DEBIAN_PACKAGES[name]) / "usr/bin" / name)


def debian_package(name: str) -> Path:
    """The folder that holds a Debian package's files. Installing it would need root, and might start a server."""
    folder = CACHE / f"deb-{name}"
    if not folder.exists():
        print(f"Fetching {name} with apt-get", file=sys.stderr, flush=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            try:
                subprocess.run(["apt-get", "download", name], cwd=scratch, capture_output=True, check=True)
                subprocess.run(["dpkg", "--extract", *Path(scratch).glob("*.deb"), "files"], cwd=scratch, check=True)
            except (OSError, subprocess.CalledProcessError) as error:
                raise SandboxError(f"cannot fetch {name} ({error}); on Debian or Ubuntu, run apt-get update") from error
            with contextlib.suppress(OSError):  # another process may have been quicker
                Path(scratch, "files").rename(folder)
    return folder


async def java() -> Path:
    if found := shutil.which("java"):
        banner = subprocess.run([found, "-version"], capture_output=True, text=True, check=False).stderr
        if (version := re.search(r'version "(\d+)', banner)) and int(version[1]) >= 17:
            return Path(found)
    return await program("java")


async def kafka_classpath() -> str:
    folder = CACHE / f"kafka-{KAFKA_VERSION}"
    done = folder / ".complete"
    async with one_at_a_time(folder):
        if not done.exists():
            print(f"Fetching Apache Kafka {KAFKA_VERSION} with Maven", file=sys.stderr, flush=True)
            maven = await asyncio.create_subprocess_exec(
                shutil.which("mvn") or await program("mvn"),
                *("--batch-mode", "--quiet", "--file", Path(__file__).with_name("kafka-pom.xml")),
                *(f"-Dkafka.version={KAFKA_VERSION}", f"-Dmaven.repo.local={CACHE / 'maven'}"),
                *(f"-DoutputDirectory={folder}", "dependency:copy-dependencies"),
                env={**os.environ, "JAVA_HOME": str((await java()).resolve().parents[1])},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            output, _ = await maven.communicate()
            if maven.returncode:
                raise SandboxError(f"cannot fetch Kafka with Maven:\n{output.decode()[-2000:]}")
            done.touch()
    return str(folder / "*")
