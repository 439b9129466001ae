"""tagwake as a user installs it: with no extras, in an environment of its own, far from the checkout."""

import json
import re
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tagwake import __version__
from tagwake.registry.clouds.hosts import CLOUDS
from tests.support import ROOT
from tools.sandbox.cluster import in_parallel
from tools.sandbox.process import execute, free_port
from tools.sandbox.service import Service

pytestmark = pytest.mark.install

UV = Path(sys.executable).with_name("uv")
LOCKED_BACKEND = ("--build-constraints", ROOT / "requirements/build.txt")
OPTIONAL = {"apprise", "azure-identity", "botocore", "google-auth", "requests"}


@pytest.fixture(scope="session")
async def dist(servers):
    """The sdist, and a wheel that is built from it."""
    folder = servers.subfolder("dist")
    await execute(UV, "build", "--python", sys.executable, *LOCKED_BACKEND, "--out-dir", folder, ROOT)
    return folder


@pytest.fixture(scope="session", params=["wheel", "git"])
async def venv(request, servers, dist):
    commit = (await execute("git", "rev-parse", "HEAD", cwd=ROOT)).out.strip()
    source = next(dist.glob("*.whl")) if request.param == "wheel" else f"git+{ROOT.as_uri()}@{commit}"
    folder = servers.subfolder("venv")
    await execute(UV, "venv", "--python", sys.executable, folder, cwd=servers.folder)
    pins = ("--constraints", ROOT / "requirements/runtime.txt", *LOCKED_BACKEND)
    await execute(UV, "pip", "install", "--python", folder, "--compile-bytecode", *pins, source, cwd=servers.folder)
    return folder


@pytest.fixture
def tagwake(venv, tmp_path):
    return "env", "--unset=PYTHONPATH", f"--chdir={tmp_path}", venv / "bin/tagwake"


async def test_the_sdist_and_the_wheel_hold_the_source_and_nothing_else(dist):
    listed = await execute("git", "ls-files", "--cached", "--others", "--exclude-standard", "src", "services", cwd=ROOT)
    source = {name for name in listed.out.splitlines() if name.endswith((".py", ".yaml")) and (ROOT / name).exists()}
    with tarfile.open(next(dist.glob("*.tar.gz"))) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert names == source | {".gitignore", "PKG-INFO", "README.md", "pyproject.toml"}
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        names = {name for name in wheel.namelist() if not name.startswith(f"tagwake-{__version__}.dist-info/")}
    assert names == {re.sub(r"^(src|services/\w+)/", "", name) for name in source}


async def test_it_brings_no_optional_library(venv):
    listed = json.loads((await execute(UV, "pip", "list", "--python", venv, "--format", "json")).out)
    assert {each["name"] for each in listed} & {"tagwake", *OPTIONAL} == {"tagwake"}


async def test_every_command_has_its_help(tagwake):
    commands = re.findall(r"^  (\w+)", (await execute(*tagwake, "--help")).out.partition("Commands:")[2], re.MULTILINE)
    assert {"run", "notifier", "admission", "completion"} <= set(commands)

    async def check(command):
        assert (await execute(*tagwake, command, "--help")).out.startswith(f"Usage: tagwake {command} ")

    await in_parallel(map(check, commands), width=2)


async def test_it_rolls_a_workload(tagwake, sandbox, cluster, settings, push_and_roll):
    service = await Service.start(sandbox, "run", cluster.kubeconfig, env=settings, program=tagwake)
    await push_and_roll()
    await push_and_roll()
    assert await service.process.terminate() == 0


async def test_a_chat_target_without_its_library_names_the_extra(tagwake):
    result = await execute(*tagwake, "notifier", "--test", env={"TAGWAKE_NOTIFY": "json://127.0.0.1:1/"}, check=False)
    assert result.code == 2
    assert re.fullmatch(r"error: .*tagwake\[notify\].*", result.err.strip())


@pytest.mark.parametrize("extra", CLOUDS)
async def test_a_cloud_login_without_its_library_names_the_extra(tagwake, cluster, settings, extra):
    asking = {"TAGWAKE_CLOUD_LOGIN": extra, "TAGWAKE_ALLOW_REGISTRY": CLOUDS[extra].example}
    flags = ("--kubeconfig", cluster.kubeconfig, "--listen", f"127.0.0.1:{free_port()}")
    result = await execute(*tagwake, "run", *flags, env=settings | asking, check=False)
    assert result.code == 2
    starting, *logs, error = (result.out + result.err).splitlines()
    assert all(json.loads(each)["level"] == "info" for each in logs)
    assert json.loads(starting)["version"] == __version__
    assert re.fullmatch(rf"error: .*tagwake\[{extra}\].*", error)
