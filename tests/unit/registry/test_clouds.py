"""Which hosts may get a cloud's token, and what the flag refuses. Nothing here connects."""

import subprocess
import sys

import botocore.session
import pytest

from tagwake.errors import BadInput
from tagwake.registry.clouds.aws import ecr_client
from tagwake.registry.clouds.hosts import CLOUDS
from tagwake_cli.flags import RegistryFlags
from tagwake_cli.main import load_command

ECR = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"
ECR_APIS = {  # the region, FIPS and dual-stack
    ECR: ("eu-west-1", False, False),
    "123456789012.dkr.ecr.cn-north-1.amazonaws.com.cn": ("cn-north-1", False, False),
    "123456789012.dkr.ecr.us-gov-west-1.amazonaws.com": ("us-gov-west-1", False, False),
    "123456789012.dkr.ecr-fips.us-gov-east-1.amazonaws.com": ("us-gov-east-1", True, False),
    "123456789012.dkr-ecr.ap-southeast-2.on.aws": ("ap-southeast-2", False, True),
    "123456789012.dkr-ecr-fips.us-east-1.on.aws": ("us-east-1", True, True),
    "123456789012.dkr-ecr.cn-northwest-1.on.amazonwebservices.com.cn": ("cn-northwest-1", False, True),
}
OWNED = {
    "aws": list(ECR_APIS),
    "gcp": [
        "us-docker.pkg.dev",
        "europe-west10-docker.pkg.dev",
        "docker.me-central2.rep.pkg.dev",
        "gcr.io",
        "eu.gcr.io",
    ],
    "azure": [
        "acme.azurecr.io",
        "acme-e7ggejfu.azurecr.io",
        "acme.eastus2.geo.azurecr.io",
        "a.azurecr.cn",
        "a.azurecr.us",
    ],
}


def owners(host):
    return [name for name, cloud in CLOUDS.items() if cloud.owns(host)]


@pytest.mark.parametrize(("cloud", "host"), [(cloud, host) for cloud, hosts in OWNED.items() for host in hosts])
def test_a_host_is_matched_whole(cloud, host):
    assert owners(host) == [cloud]
    near = [f"{host}:443", f"{host}.", f"{host}\n", f"{host}.example.test", f"{host}x", f"a.b.{host}", f"u@{host}"]
    near += [f"{host[:at]}x{host[at + 1 :]}" for at, letter in enumerate(host) if letter == "." and "geo" not in host]
    assert [each for each in near if owners(each)] == []


@pytest.mark.parametrize(
    "host",
    [
        "123456789012.dkr.ecr.s3-us-west-2.amazonaws.com",
        "123456789012.dkr.ecr.s3.amazonaws.com",
        "123456789012.dkr.ecr.eu-west-1.amazonaws.com.cn",
        "123456789012.dkr.ecr.cn-north-1.amazonaws.com",
        "123456789012.dkr.ecr.eu-west-1.on.aws",
        "12345678901.dkr.ecr.eu-west-1.amazonaws.com",
        "public.ecr.aws",
        "notgcr.io",
        "us-python.pkg.dev",
        "azurecr.io",
        "acme.westus.data.azurecr.io",
        "ghcr.io",
    ],
)
def test_a_lookalike_belongs_to_no_cloud(host):
    assert owners(host) == []


@pytest.mark.parametrize(("host", "api"), ECR_APIS.items())
def test_the_ecr_host_chooses_the_api(host, api, monkeypatch):
    monkeypatch.setattr("os.environ", {"AWS_CONFIG_FILE": "", "AWS_SHARED_CREDENTIALS_FILE": ""})
    config = ecr_client(botocore.session.Session(), host, ("a", "b", "c")).meta.config
    assert (config.region_name, bool(config.use_fips_endpoint), bool(config.use_dualstack_endpoint)) == api


@pytest.mark.parametrize(
    ("cloud", "allowed", "host", "may"),
    [
        ("aws", ["*", ECR], ECR, True),
        ("aws", ["*", ECR], ECR.replace("123", "999"), False),
        ("gcp", ["*-docker.pkg.dev"], "us-docker.pkg.dev", True),
        ("gcp", ["*-docker.pkg.dev"], "a.b-docker.pkg.dev", False),
        ("gcp", ["*", "*.gcr.io"], "us-docker.pkg.dev", False),
        ("azure", ["*.azurecr.io", "acme.azurecr.io"], "other.azurecr.io", False),
    ],
)
def test_only_a_named_registry_gets_a_token(cloud, allowed, host, may):
    assert CLOUDS[cloud].may_log_in(host, allowed) == may


@pytest.mark.parametrize(
    ("cloud", "allowed", "why"),
    [
        ("aws", [], f"needs --allow-registry to name each registry that may get its token, such as {ECR}"),
        ("aws", ["*.amazonaws.com"], "could then choose the account and the region"),
        ("gcp", ["*", "ghcr.io"], "the only wildcards that count are"),
        ("azure", ["*"], "any Azure customer can own"),
        ("azure", ["*.azurecr.io", "acme*.azurecr.io", "acme.azurecr.*"], "any Azure customer can own"),
        ("gpc", ["*"], '--cloud-login: "gpc" is not one of aws, gcp, azure'),
        ("AWS:hunter2", ["*"], "^--cloud-login: an item, not shown as it may be a secret, is not one of aws"),
    ],
)
def test_the_flag_refuses_what_names_no_registry(cloud, allowed, why):
    with pytest.raises(BadInput, match=why):
        _ = RegistryFlags.checked({"cloud_login": [cloud], "allow_registry": allowed}).registries


@pytest.mark.parametrize("cloud", CLOUDS.values(), ids=CLOUDS)
def test_without_its_extra_a_cloud_says_what_to_install(cloud, monkeypatch):
    monkeypatch.setitem(sys.modules, cloud.library, None)
    with pytest.raises(BadInput, match=rf"pip install 'tagwake\[{cloud.name}\]'$"):
        _ = RegistryFlags.checked({"cloud_login": [cloud.name], "allow_registry": [cloud.example]}).registries


@pytest.mark.parametrize("command", ["run", "indexer", "admission", "status", "explain", "plan"])
def test_each_command_that_asks_registries_has_the_flag(command):
    assert "TAGWAKE_CLOUD_LOGIN" in [each.envvar for each in load_command(command).params]


def test_no_library_is_imported_unasked():
    loaded = "{'botocore', 'google.auth', 'azure.identity'} & sys.modules.keys()"
    subprocess.run(
        [sys.executable, "-c", f"import sys, tagwake_cli.commands.services; assert not {loaded}"], check=True
    )
