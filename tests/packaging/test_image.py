"""The Dockerfile as it is, on a stand-in for its base image."""

import re
import tomllib

import pytest

from tagwake import __version__
from tests.support import ROOT
from tools.sandbox.image import Image, main_process
from tools.sandbox.service import TOKEN, Endpoint, client_session

pytestmark = pytest.mark.debian

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
USER = 65532
EXTRAS = {
    "aws": "botocore.session",
    "azure": "azure.identity",
    "gcp": "google.auth.transport.requests",
    "notify": "apprise",
}


@pytest.fixture(scope="session")
async def image(servers):
    return await Image.build(servers, ROOT)


async def python(image, code):
    return (await image.run("python", "-c", code)).out.strip()


async def test_it_says_what_it_is(image):
    assert (await image.run(*image.config["Entrypoint"], "--version")).out == f"tagwake {__version__}\n"
    labels = [
        image.config["Labels"][f"org.opencontainers.image.{each}"] for each in ("title", "description", "version")
    ]
    assert labels == [PROJECT["name"], PROJECT["description"], __version__]


async def test_its_user_is_not_root_and_can_write_nowhere(image):
    assert [(await image.run("id", flag)).out for flag in ("--user", "--groups")] == [f"{USER}\n"] * 2
    writable = ("-type", "d,f", "-writable", "-print")
    assert (await image.run("find", "/", "-xdev", *writable, ",", "!", "-readable", "-prune")).out == ""


async def test_it_has_every_extra_and_no_build_tool(image):
    assert EXTRAS.keys() == PROJECT["optional-dependencies"].keys()
    code = f"import importlib.metadata as m, {', '.join(EXTRAS.values())}; print(*(d.name for d in m.distributions()))"
    assert {"tagwake", "pip", "setuptools", "hatchling"} & set((await python(image, code)).split()) == {"tagwake"}


async def test_it_has_the_committers_programs(image):
    assert "user tagwake\n" in (await image.run("ssh", "-G", "127.0.0.1")).out  # only prints its settings
    for command in (("git", "version"), ("kustomize", "version"), ("helm", "version")):
        assert re.search(r"\d\.\d", (await image.run(*command)).out)


async def test_it_has_time_zones_of_its_own_and_trusts_the_public_authorities(image):
    zone = "import zoneinfo; zoneinfo.reset_tzpath([]); print(zoneinfo.ZoneInfo('Europe/Berlin'))"
    assert await python(image, zone) == "Europe/Berlin"
    assert int(await python(image, "import ssl; print(len(ssl.create_default_context().get_ca_certs()))")) > 100


async def test_it_rolls_a_workload_as_in_a_pod_and_keeps_its_state_on_a_volume(
    image, sandbox, cluster, ns, settings, push_and_roll
):
    account, data = sandbox.subfolder("account"), sandbox.subfolder("data")
    for name, text in {"token": cluster.token, "namespace": ns, "ca.crt": cluster.certificates.ca.read_text()}.items():
        (account / name).write_text(text)
        (account / name).chmod(0o644)
    account.chmod(0o755)
    await image.give(data)
    service = Endpoint(await client_session(sandbox))
    env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": cluster.port, **settings}
    env |= {"TAGWAKE_LISTEN": service.address, "TAGWAKE_TOKEN": TOKEN, "TAGWAKE_DATA_DIR": "/data"}
    container = image.start(sandbox, env, {"/run/secrets/kubernetes.io/serviceaccount:ro": account, "/data": data})
    await container.wait_for(service.is_ready)
    assert set(main_process(container).uids()) == {USER}

    await push_and_roll()
    await push_and_roll()
    announced = await service.announce("127.0.0.1:1/only-announced:1", f"sha256:{'1' * 64}")
    assert await image.terminate(container) == 0
    assert (data / "tagwake.db").stat().st_uid == USER

    container.start()
    await container.wait_for(service.is_ready)
    async with service.session.get(f"{service.url}/v1/images", raise_for_status=True) as response:
        assert announced.partition("@")[0] in [each["name"] for each in (await response.json())["images"]]
    assert await image.terminate(container) == 0
    assert "Traceback" not in container.output()
