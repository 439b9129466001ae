"""--cloud-login with the clouds' real libraries. Nothing but loopback can be reached: see `keep_to_loopback`."""

import asyncio
import json
import logging

import pytest

from tagwake.registry.client import Registries
from tagwake.registry.clouds.logins import LONGEST_PAUSE_SECONDS, RENEWAL_SECONDS
from tagwake.registry.errors import RegistryError
from tagwake.registry.logins import SUSPEND_SECONDS
from tagwake.registry.settings import RegistrySettings
from tests.integration.clouds import ACR, ECR, ELSEWHERE, GAR, LIFE, SECRET, STRANGER_ACR, Clouds
from tools.sandbox.objects import workload
from tools.sandbox.process import free_port, until

STEPS = {
    "irsa": ["sts", "ecr"],
    "pod-identity": ["agent", "ecr"],
    "gke": ["account", "metadata"],
    "aks": ["entra", "exchange"],
}
each_identity = pytest.mark.parametrize("identity", STEPS)


@pytest.fixture(scope="module")
async def digest(registry):
    return await registry.push("cloud/web", "prod")


@pytest.fixture
async def clouds(sandbox, registry, monkeypatch, tmp_path, caplog, digest):
    caplog.set_level(logging.DEBUG)
    made = await Clouds().start(sandbox, registry, monkeypatch, tmp_path)
    yield made
    assert made.strays == []
    assert [each for each in caplog.get_records("call") if SECRET in each.getMessage() or each.exc_info] == []


@pytest.fixture
def client(sandbox, clouds, clock):
    def client(**settings):
        usual = {"allowed": ("*", ECR, GAR, ACR), "ca": clouds.ca, "clouds": ("aws", "gcp", "azure")}
        made = Registries(RegistrySettings(**usual | settings), clock=clock)
        sandbox.push_async_callback(made.aclose)
        return made

    return client


async def resolve(registries, host):
    return (await registries.resolve(f"{host}/cloud/web", "prod", [], "poll")).digest


async def reason(registries, host):
    with pytest.raises(RegistryError) as raised:
        await resolve(registries, host)
    assert SECRET not in str(raised.value)
    assert "\n" not in str(raised.value)
    return str(raised.value)


def warnings(caplog):
    return [each.getMessage() for each in caplog.records if each.levelno >= logging.WARNING]


@each_identity
async def test_a_login_is_shared_and_renewed_early_from_the_newest_token_file(clouds, client, clock, digest, identity):
    (_, host), registries = clouds.give(identity), client()
    assert await asyncio.gather(*(resolve(registries, host) for _ in range(10))) == [digest] * 10
    assert [page async for page in registries.tag_pages(f"{host}/cloud/web", [])] == [["prod"]]
    clock.skip(LIFE * 0.4)
    assert await resolve(registries, host) == digest
    assert clouds.steps == STEPS[identity]

    (old,) = clouds.passwords
    clouds.token_file.write_text(f"{SECRET}-pod-2\n")
    clock.skip(LIFE * 0.2)
    assert await asyncio.gather(*(resolve(registries, host) for _ in range(10))) == [digest] * 10
    await until(lambda: len(clouds.passwords) == 2, "the renewal")
    clouds.passwords.remove(old)
    clouds.bearers.clear()
    assert await resolve(registries, host) == digest
    assert clouds.steps == STEPS[identity] * 2
    assert clouds.assertions == ([] if identity == "gke" else [f"{SECRET}-pod-1", f"{SECRET}-pod-2"])


@each_identity
async def test_a_revoked_login_is_renewed_at_once_and_quietly(clouds, client, digest, caplog, identity):
    (_, host), registries = clouds.give(identity), client()
    await resolve(registries, host)
    clouds.revoke()
    assert await asyncio.gather(*(resolve(registries, host) for _ in range(10))) == [digest] * 10
    assert (clouds.steps, warnings(caplog)) == (STEPS[identity] * 2, [])


async def test_a_valid_token_outlasts_failed_renewals_which_back_off(clouds, client, clock, digest, caplog):
    registries = client()
    await resolve(registries, GAR)
    clock.stop()
    clouds.faults["account"] = (503, "", "text/plain")
    clock.skip(LIFE * 0.6)
    assert await resolve(registries, GAR) == digest
    await until(lambda: warnings(caplog), "the renewal to fail")
    assert await resolve(registries, GAR) == digest
    assert clouds.steps.count("account") == 2

    clock.skip(LIFE * 0.4)
    assert "metadata server answered 503" in await reason(registries, GAR)
    clouds.faults.clear()
    assert "metadata server answered 503" in await reason(registries, GAR)
    clock.skip(LONGEST_PAUSE_SECONDS)
    assert await resolve(registries, GAR) == digest
    assert (clouds.steps.count("account"), len(warnings(caplog))) == (4, 1)


async def test_an_identity_service_that_hangs_blocks_no_other_registry(clouds, client, clock, digest):
    clouds.give("aks")
    registries, clouds.faults["account"] = client(), asyncio.Event()
    hanging = asyncio.create_task(reason(registries, GAR))
    await until(lambda: clouds.steps, "the question")
    assert await resolve(registries, ACR) == digest
    clock.skip(RENEWAL_SECONDS)
    assert "its identity service did not answer within 20 s" in await hanging
    clouds.faults["account"].set()


def sts(code):
    return 400, f"<ErrorResponse><Error><Code>{code}</Code><Message>{SECRET}</Message></Error></ErrorResponse>", "a/b"


def entra(code):
    return 400, json.dumps({"error": "invalid_client", "error_description": f"{code}: {SECRET}"}), "application/json"


@pytest.mark.parametrize(
    ("identity", "where", "fault", "advice"),
    [
        ("irsa", "AWS_WEB_IDENTITY_TOKEN_FILE", "", "no AWS identity; annotate tagwake's ServiceAccount"),
        ("irsa", "AWS_WEB_IDENTITY_TOKEN_FILE", "/nonexistent", "names (No such file or directory); annotate"),
        ("irsa", "AWS_WEB_IDENTITY_TOKEN_FILE", "/dev/null", "holds no token; annotate"),
        ("irsa", "AWS_ROLE_ARN", "", "AWS_ROLE_ARN is not set; annotate"),
        ("irsa", "AWS_ROLE_ARN", "tagwake", "too short to be one; annotate"),
        ("irsa", "AWS_ENDPOINT_URL", "http://CLOSED", "cannot reach STS (EndpointConnectionError); check"),
        ("irsa", "sts", sts("ExpiredTokenException"), "has expired, so restart the pod"),
        ("irsa", "sts", sts("AccessDenied"), "STS answered AccessDenied; let the trust policy"),
        ("irsa", "sts", (503, SECRET, "text/plain"), "STS sent an unreadable answer"),
        ("irsa", "ecr", (503, "{}", "a/b"), "API answered 503; tagwake will try again"),
        ("irsa", "ecr", (400, '{"__type": "AccessDeniedException"}', "a/b"), "give the role ecr:GetAuthorizationToken"),
        ("pod-identity", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "", "is not set; give tagwake's ServiceAccount a"),
        ("pod-identity", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://CLOSED", "install the add-on"),
        ("pod-identity", "agent", (400, SECRET, "text/plain"), "agent answered 400; check the association"),
        ("gke", "GCE_METADATA_HOST", "CLOSED", "cannot reach GKE's metadata server; turn on Workload Identity"),
        ("gke", "account", (404, "", "text/plain"), "it has no service account for this pod"),
        ("gke", "metadata", (403, SECRET, "text/plain"), "roles/iam.workloadIdentityUser"),
        ("gke", "metadata", (200, SECRET, "text/html"), "it gave no login (TypeError); check"),
        ("gke", "metadata", (200, '{"access_token": "t", "expires_in": 0}', "application/json"), "already expired"),
        ("aks", "AZURE_CLIENT_ID", "", "AZURE_CLIENT_ID is not set; label the pod azure.workload.identity/use"),
        ("aks", "AZURE_FEDERATED_TOKEN_FILE", "/nonexistent", "names (No such file or directory); label the pod"),
        ("aks", "REQUESTS_CA_BUNDLE", "", "cannot reach Entra ID at AZURE_AUTHORITY_HOST; check"),
        ("aks", "entra", entra("AADSTS700024"), "has expired, so restart the pod"),
        ("aks", "entra", entra("AADSTS700213"), "AADSTS700213; give the identity a federated credential"),
        ("aks", "entra", (503, SECRET, "text/plain"), "Entra ID sent no token"),
        ("aks", "exchange", (401, SECRET, "text/plain"), "answered 401 to the identity's token; check"),
    ],
)
async def test_a_bad_identity_is_one_line_that_says_what_to_fix(
    clouds, client, clock, monkeypatch, caplog, identity, where, fault, advice
):
    (cloud, host), registries = clouds.give(identity), client()
    if where == "GCE_METADATA_HOST":
        clouds.set_metadata_host(f"127.0.0.1:{free_port()}")
    elif where.isupper():
        monkeypatch.setenv(where, fault.replace("CLOSED", f"127.0.0.1:{free_port()}"))
    else:
        clouds.faults[where] = fault
    first = await reason(registries, host)
    assert len(clouds.steps) == len(set(clouds.steps)), "the library tried again"
    clock.skip(LONGEST_PAUSE_SECONDS)
    assert await reason(registries, host) == first
    (line,) = warnings(caplog)
    assert line.startswith(f"cannot use --cloud-login {cloud}: ")
    assert advice in line
    assert first.endswith(line)


@pytest.mark.parametrize(
    ("identity", "right"), [("irsa", "ecr:BatchGetImage"), ("gke", "artifactregistry.reader"), ("aks", "AcrPull")]
)
async def test_a_missing_right_is_named_once_and_seldom_renews(clouds, client, clock, caplog, identity, right):
    (_, host), registries, clouds.forbidden = clouds.give(identity), client(), True
    reasons = {await reason(registries, host) for _ in range(3)}
    assert clouds.steps == STEPS[identity] * 2
    clock.skip(SUSPEND_SECONDS)
    (only,) = reasons | {await reason(registries, host)}
    (line,) = warnings(caplog)
    assert right in only
    assert right in line


async def test_a_missing_tag_is_no_refusal(clouds, client, caplog):
    with pytest.raises(RegistryError, match=r"it has no \S+:absent$"):
        await client().resolve(f"{GAR}/cloud/web", "absent", [], "poll")
    assert (clouds.steps, warnings(caplog)) == (STEPS["gke"], [])


@pytest.mark.parametrize("has_identity", [True, False])
async def test_aws_reads_no_profile_keys_or_instance_metadata(clouds, client, monkeypatch, tmp_path, has_identity):
    (tmp_path / "aws").write_text("not a config file")
    for name, value in {
        "AWS_PROFILE": "absent",
        "AWS_CONFIG_FILE": tmp_path / "aws",
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "aws",
        "AWS_ACCESS_KEY_ID": "AKIAOTHER",
        "AWS_SECRET_ACCESS_KEY": "other",
        "AWS_REGION": "us-east-2",
        "AWS_DEFAULTS_MODE": "auto",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": clouds.plain.url,
    }.items():
        monkeypatch.setenv(name, str(value))
    if has_identity:
        clouds.give("irsa")
    await (resolve if has_identity else reason)(client(), ECR)
    assert clouds.steps == (STEPS["irsa"] if has_identity else [])


@pytest.mark.parametrize("identity", ["pod-identity", "gke"])
async def test_a_service_on_the_node_is_never_asked_through_a_proxy(clouds, client, monkeypatch, identity):
    _, host = clouds.give(identity)
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    await (resolve if identity == "gke" else reason)(client(), host)  # ECR's API is behind the proxy
    assert clouds.steps[0] == STEPS[identity][0]


async def test_entra_id_is_asked_through_the_proxy(clouds, client, monkeypatch):
    clouds.give("aks")
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("NO_PROXY", ACR)
    assert "cannot reach Entra ID" in await reason(client(), ACR)


@pytest.mark.parametrize(
    ("host", "settings", "advice"),
    [
        (ELSEWHERE, {}, "give tagwake a login"),
        (STRANGER_ACR, {"allowed": ("*.azurecr.io", ACR)}, "no token until --allow-registry names it"),
        (ECR, {"allowed": ("*", GAR)}, "no token until --allow-registry names it"),
        (GAR, {"allowed": (ACR,)}, "is not among the registries of --allow-registry"),
        (GAR, {"clouds": ("aws", "azure")}, "give tagwake a login"),
        (GAR, {"clouds": ()}, "give tagwake a login"),
    ],
)
async def test_no_token_is_fetched_for_a_host_that_was_not_named(clouds, client, host, settings, advice):
    for identity in STEPS:
        clouds.give(identity)
    assert advice in await reason(client(**settings), host)
    assert clouds.steps == []
    assert all(each.startswith("bearer-") for each in clouds.sent_to(host))  # the anonymous ones


async def test_no_token_is_fetched_for_plain_http(clouds, client):
    await reason(client(insecure=("*",)), GAR)
    assert clouds.steps == []


@pytest.mark.parametrize("identity", ["gke", "aks"])
async def test_a_token_service_on_another_host_gets_no_token(clouds, client, identity):
    (_, host), clouds.realm = clouds.give(identity), ELSEWHERE
    assert "its token service is on another host" in await reason(client(), host)
    assert clouds.sent_to(ELSEWHERE) == []


@pytest.mark.parametrize(("identity", "path"), [("irsa", "/v2/"), ("gke", "/token"), ("aks", "/oauth2/exchange")])
async def test_no_token_follows_a_redirect(clouds, client, identity, path):
    (_, host), clouds.redirect = clouds.give(identity), path
    await reason(client(), host)
    assert (ELSEWHERE, None) in clouds.received
    assert all(each.startswith("bearer-") for each in clouds.sent_to(ELSEWHERE))


@pytest.mark.parametrize(("password", "steps"), [("static", []), ("stale", STEPS["gke"])])
async def test_other_logins_come_first(clouds, client, tmp_path, digest, password, steps):
    (tmp_path / "config.json").write_text(json.dumps({"auths": {GAR: {"username": "robot", "password": password}}}))
    assert await resolve(client(), GAR) == digest
    assert clouds.steps == steps


async def test_run_rolls_from_each_cloud_once_its_identity_is_mended(clouds, start, cluster, ns, clock, rolled, digest):
    clouds.give("irsa")
    clouds.give("aks")
    clouds.faults["sts"] = sts("AccessDenied")
    flags = ("--cloud-login", "aws,gcp", "--cloud-login", "azure", "--allow-registry", f"{ECR},*-docker.pkg.dev,{ACR}")
    app = await start(*flags, "--registry-ca", clouds.ca, poll="127.0.0.1:1")
    made = {
        host: await cluster.create(workload(f"web-{number}", ns, "*", {"web": f"{host}/cloud/web:prod"}))
        for number, host in enumerate((GAR, ACR, ECR))
    }
    for host in (GAR, ACR):
        await rolled(made[host], f"{host}/cloud/web:prod@{digest}")
    await until(lambda: app.state("registry-error"), "the trigger's error")
    assert "STS answered AccessDenied; let the trust policy" in str(app.results)
    clouds.faults.clear()
    clock.skip(LONGEST_PAUSE_SECONDS)
    await rolled(made[ECR], f"{ECR}/cloud/web:prod@{digest}")
    await app.stop()
