"""The webhook, called by the real API server."""

import asyncio
import base64
import json
import ssl

import aiohttp
import pytest
import yaml
from aiohttp import web

from tagwake.delivery.patch import add
from tagwake.model.names import FREEZE, ROLLOUT, TRIGGERS
from tests.integration.charts import rejects
from tests.support import ROOT
from tools.sandbox.cluster import Certificates
from tools.sandbox.objects import FOLLOW, images_of, workload
from tools.sandbox.process import answers, execute, free_port, until
from tools.sandbox.programs import program
from tools.sandbox.proxy import Proxy
from tools.sandbox.service import TAGWAKE

SECRET = "0123456789abcdef" * 4


@pytest.fixture
def flags():
    """More flags for the webhook."""
    return ()


@pytest.fixture
async def webhook(sandbox, cluster, api, ns, tmp_path, flags):
    """Registered as k8s/ registers it, but by URL and for this namespace."""
    tls, address = Certificates(tmp_path), f"127.0.0.1:{free_port()}"
    kubeconfig = cluster.write_kubeconfig(url=api.url)
    own = ("--tls-cert", tls.cert, "--tls-key", tls.key, "--listen", address, "--kubeconfig", kubeconfig)
    registries = ("--allow-registry", "127.0.0.1:*", "--insecure-registry", "127.0.0.1:*")
    env = {"TAGWAKE_ADMISSION_SECRET": SECRET, "TAGWAKE_LOG_LEVEL": "debug", "DOCKER_CONFIG": str(tmp_path)}
    process = sandbox.spawn("admission", TAGWAKE, "admission", *own, *registries, *flags, env=env)
    await process.wait_for(lambda: answers(f"https://{address}/readyz", ssl=tls.client_context()))

    configuration = yaml.safe_load((ROOT / "k8s/components/admission/webhook.yaml").read_text())
    configuration["metadata"] = {"name": ns}
    configuration["webhooks"][0] |= {
        "clientConfig": {
            "url": f"https://{address}/mutate/{SECRET}",
            "caBundle": base64.b64encode(tls.ca.read_bytes()).decode(),
        },
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns}},
    }
    sandbox.push_async_callback(cluster.delete, await cluster.create(configuration))

    await until(lambda: rejects(cluster, ns), "the API server to call the webhook")
    process.tls, process.address, process.configuration = tls, address, configuration
    return process


@pytest.fixture
async def post(sandbox, webhook):
    """Posts to the webhook directly, and returns the status and the text of its answer."""
    connector = aiohttp.TCPConnector(ssl=webhook.tls.client_context())
    session = await sandbox.enter_async_context(aiohttp.ClientSession(connector=connector))

    async def post(path, body):
        async with session.post(f"https://{webhook.address}{path}", json=body) as response:
            return response.status, await response.text()

    return post


def review_of(manifest):
    request = {"uid": "1", "operation": "CREATE", "namespace": manifest["metadata"]["namespace"], "object": manifest}
    return {"request": request}


async def test_only_the_secret_path_is_answered_and_it_is_never_logged(sandbox, ns, registry, webhook, post):
    await registry.push(ns, "prod")
    counted = await Proxy.start(sandbox, registry.url)
    review = review_of(workload("web", ns, f"web={counted.host}/{ns}:prod"))
    for path, status in {"": 404, "/": 404, f"/{SECRET[:-1]}": 403, f"/{SECRET}0": 403, "/é": 403}.items():
        assert (await post(f"/mutate{path}", review))[0] == status, path
    assert counted.requests == []
    assert '"patch"' in (await post(f"/mutate/{SECRET}", review))[1]
    assert (await post(f"/mutate/{SECRET}", {}))[0] == 400
    for route in ("healthz", "readyz", "metrics"):
        assert await answers(f"https://{webhook.address}/{route}", ssl=webhook.tls.client_context())
    assert "not an AdmissionReview" in webhook.output()
    assert SECRET[:16] not in webhook.output()


async def test_a_dry_run_changes_and_refuses_nothing(ns, webhook, post):
    await webhook.terminate()
    webhook.command.append("--dry-run")
    webhook.start()
    await webhook.wait_for(lambda: answers(f"https://{webhook.address}/readyz", ssl=webhook.tls.client_context()))
    _, text = await post(f"/mutate/{SECRET}", review_of(workload("web", ns, "?")))
    assert json.loads(text)["response"] == {"uid": "1", "allowed": True}


async def test_it_does_not_start_without_a_usable_secret(tagwake, tmp_path):
    tls = Certificates(tmp_path)
    command = ("admission", "--tls-cert", tls.cert, "--tls-key", tls.key)
    assert "To upgrade, apply this version's chart" in (await tagwake(*command, code=2)).err
    (tmp_path / "secret").write_text("hunter2\n")
    refused = (await tagwake(*command, "--admission-secret-file", tmp_path / "secret", code=2)).err
    assert ("must be 32 to 253" in refused, "hunter2" in refused) == (True, False)


@pytest.mark.parametrize("flags", [("--pull-secrets",)], ids=["pull secrets"])
async def test_a_look_up_uses_only_the_logins_of_its_own_namespace(sandbox, cluster, ns, registry, webhook):
    private = await Proxy.start(sandbox, registry.url)

    async def wants_a_login(request):
        if request.headers.get("Authorization") != aiohttp.encode_basic_auth("ci", "secret"):
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="private"'})
        return None

    private.intercept = wants_a_login
    repository, digest = f"{private.host}/{ns}", await registry.push(ns, "1.7.0")
    config = json.dumps({"auths": {private.host: {"username": "ci", "password": "secret"}}})
    login = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "namespace": ns}}
    await cluster.create(login | {"stringData": {".dockerconfigjson": config}})
    other = await cluster.create_namespace(f"{ns}-other")
    only_these = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": [ns, other]}]}
    await cluster.patch(webhook.configuration, [add("/webhooks/0/namespaceSelector", only_these)])
    await until(lambda: rejects(cluster, other), "the API server to call the webhook")

    async def created(namespace, rule):
        manifest = workload("web", namespace, f"web={repository}{rule}")
        manifest["spec"]["template"]["spec"]["imagePullSecrets"] = [{"name": "login"}]
        said = await cluster.kubectl("create", "--dry-run=server", "-ojson", "-f", "-", stdin=json.dumps(manifest))
        return images_of(json.loads(said.out)), said.err

    for rule in (":1.7.0", " semver:^1"):
        assert (await created(ns, rule))[0] == [f"{repository}:1.7.0@{digest}"]
        images, warnings = await created(other, rule)  # with all that the first has left in the caches
        assert (images, "answered 401" in warnings, digest in warnings) == (["placeholder"], True, False)
        assert "1.7.0" in rule or "1.7.0" not in warnings


@pytest.mark.parametrize(
    "how", [("apply",), ("apply", "--server-side", "--force-conflicts"), ("replace",)], ids=" ".join
)
async def test_applying_a_placeholder_again_leaves_the_pod_template_alone(
    cluster, ns, registry, webhook, start, rolled, api, how
):
    tag, first = f"{registry.host}/{ns}:prod", await registry.push(ns, "prod")
    manifest = workload("web", ns, f"web={tag}")

    def apply(*verb):
        return cluster.kubectl(*verb, "-f", "-", stdin=json.dumps(manifest), check=False)

    await apply(*(("create",) if how == ("replace",) else how))
    assert images_of(await cluster.get(manifest)) == [f"{tag}@{first}"]
    app = await start(poll=registry.host)
    before = await rolled(manifest, f"{tag}@{await registry.push(ns, 'prod')}")

    applied = await apply(*how)
    await app.settled()
    after = await cluster.get(manifest)
    assert (applied.code, "keeps its image" in applied.err) == (0, True)
    assert (after["spec"]["template"], api.count("PATCH")) == (before["spec"]["template"], 1)
    assert after["metadata"].get("labels") == before["metadata"].get("labels")
    assert after["metadata"]["annotations"] == before["metadata"]["annotations"]

    await app.stop()
    webhook.kill()
    assert (await apply(*how)).code == 0
    assert images_of(await cluster.get(manifest)) == ["placeholder"]


async def test_no_apply_replace_or_create_opens_a_gate(cluster, ns, registry, webhook, start):
    tag, first = f"{registry.host}/{ns}:prod", await registry.push(ns, "prod")
    places = {"own": {}, "default": {ROLLOUT: "approval: required"}, "frozen": {FREEZE: "{}"}, "bad": {ROLLOUT: "?"}}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns}}
    running = await cluster.create(workload("web", ns, f"web={tag}", {"web": tag}))
    assert images_of(running) == [f"{tag}@{first}"]
    second = await registry.push(ns, "prod")
    following = await registry.push(ns, "next")

    for place, annotations in places.items():
        await cluster.patch(namespace, {"metadata": {"annotations": {ROLLOUT: None, FREEZE: None} | annotations}})
        own = {} if annotations else {ROLLOUT: "approval: required"}
        if own:
            await cluster.patch(running, {"metadata": {"annotations": own}})
        app = await start()
        await app.announce(tag, second)
        await app.announce(f"{registry.host}/{ns}:next", following)
        for verb, follow in (("apply", tag), ("replace", tag), ("replace", f"{registry.host}/{ns}:next")):
            manifest = workload("web", ns, f"web={follow}", {"web": tag}, annotations=own)
            said = await cluster.kubectl(verb, "-f", "-", stdin=json.dumps(manifest))
            assert "keeps its image" in said.err
        manifest = workload(place, ns, f"web={tag}", annotations=own)
        said = await cluster.kubectl("create", "-f", "-", stdin=json.dumps(manifest))
        await app.settled()
        await app.stop()
        assert (await cluster.get(running))["spec"]["template"] == running["spec"]["template"], place
        assert (images_of(await cluster.get(manifest)), "is not filled in" in said.err) == (["placeholder"], True)


@pytest.mark.parametrize("flags", [(), ("--no-require-namespace-rules",)], ids=["by default", "not required"])
async def test_a_namespace_that_cannot_be_read_stops_the_filling_in(cluster, ns, registry, webhook, api, flags):
    tag, digest = f"{registry.host}/{ns}:prod", await registry.push(ns, "prod")

    async def created(name, answer):
        api.intercept = answer
        return images_of(await cluster.create(workload(name, ns, f"web={tag}")))

    assert await created("failed", lambda _: asyncio.sleep(0, web.Response(status=500))) == ["placeholder"]
    assert await created("slow", lambda _: asyncio.Future()) == ["placeholder"]
    for name in ("forbidden", "again"):
        assert await created(name, lambda _: asyncio.sleep(0, web.Response(status=403))) == [
            f"{tag}@{digest}" if flags else "placeholder"
        ]
    assert webhook.output().count("may not get namespaces") == 1


async def test_the_helm_recipe(cluster, ns, registry, webhook, start, rolled, api, tmp_path):
    tag, chart = f"{registry.host}/{ns}:prod", tmp_path / "chart"
    manifest = workload("web", ns, "*", {"web": "{{ .Values.image }}"})
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("apiVersion: v2\nname: web\nversion: 1.0.0\n")
    (chart / "templates/web.yaml").write_text(yaml.safe_dump(manifest))

    async def upgrade(image):
        options = ("--kubeconfig", cluster.kubeconfig, "-n", ns, "--set", f"image={image}", "--force-conflicts")
        await execute(await program("helm"), "upgrade", "--install", "web", chart, *options)
        return images_of(await cluster.get(manifest))

    await registry.push(ns, "prod")
    await upgrade(tag)
    await start(poll=registry.host)
    newest = f"{tag}@{await registry.push(ns, 'prod')}"
    await rolled(manifest, newest)
    assert await upgrade(tag) == [newest]
    digest = await registry.push(ns, "next")
    assert await upgrade(f"{registry.host}/{ns}:next") == [f"{registry.host}/{ns}:next@{digest}"]
    assert api.count("PATCH") == 1


async def test_it_lets_unfollow_through_unless_a_trigger_stays(cluster, ns, registry, webhook, start, rolled, tagwake):
    tag, digest = f"{registry.host}/{ns}:prod", await registry.push(ns, "prod")
    rule = {"from": {"kind": "DockerImage", "name": tag}, "fieldPath": "spec.template.spec.containers[0].image"}
    web = await cluster.create(workload("web", ns, f"web={tag}", annotations={TRIGGERS: json.dumps([rule])}))
    app = await start()
    await app.announce(tag, digest)
    await rolled(web, image := await app.announce(tag, await registry.push(ns, "prod")))
    await cluster.patch(web, {"metadata": {"annotations": {FOLLOW: None}}})

    refused = await tagwake("unfollow", "deploy/web", "--openshift-triggers", "keep", code=2)
    assert "nothing was written, as tagwake's webhook still serves" in refused.err
    await tagwake("unfollow", "deploy/web", "--openshift-triggers", "remove")
    await app.settled()
    after = await cluster.get(web)
    assert (images_of(after), "tagwake" in json.dumps(after)) == ([image], False)


async def test_new_problems_are_rejected_old_ones_never_block_and_a_slow_registry_is_a_warning(
    sandbox, cluster, ns, registry, webhook
):
    async def apply(manifest):
        return await cluster.kubectl("apply", "-f", "-", stdin=json.dumps(manifest), check=False)

    refused = await apply(workload("web", ns, "wbe=r.example/a:1\nlgo=r.example/a:1"))
    assert (refused.code, '"wbe"' in refused.err, '"lgo"' in refused.err) == (1, True, True)

    slow = await Proxy.start(sandbox, registry.url)
    slow.intercept = lambda _: asyncio.Future()
    manifest = workload("web", ns, f"web={slow.host}/a:1")
    assert "not in time" in (await apply(manifest)).err
    await cluster.patch(manifest, {"spec": {"replicas": 3}})
    assert len(slow.requests) == 1

    await webhook.terminate()
    await cluster.patch(manifest, {"metadata": {"annotations": {FOLLOW: "?"}}})
    webhook.start()
    await webhook.wait_for(lambda: answers(f"https://{webhook.address}/readyz", ssl=webhook.tls.client_context()))
    scaled = await cluster.kubectl("patch", "deploy/web", "-n", ns, "-p", '{"spec": {"replicas": 5}}')
    assert "must start with" in scaled.err


async def test_a_blank_image_is_filled_from_a_stream_and_the_certificate_is_reloaded(cluster, ns, webhook, custom_kind):
    async def served():
        _, writer = await asyncio.open_connection(*webhook.address.split(":"), ssl=webhook.tls.client_context())
        writer.close()
        return writer.get_extra_info("ssl_object").getpeercert(binary_form=True)

    async def renewed():
        return await served() == ssl.PEM_cert_to_DER_cert(webhook.tls.cert.read_text())

    webhook.tls.renew()
    await until(renewed, "the new certificate")

    await custom_kind("image.openshift.io/v1", "ImageStream")
    status = {"tags": [{"tag": "prod", "items": [{"dockerImageReference": "r.example/web:7"}]}]}
    stream = {
        "apiVersion": "image.openshift.io/v1",
        "kind": "ImageStream",
        "metadata": {"name": "web", "namespace": ns},
    }
    await cluster.create(stream | {"status": status})
    rule = {
        "from": {"kind": "ImageStreamTag", "name": "web:prod"},
        "fieldPath": "spec.template.spec.containers[0].image",
    }
    created = await cluster.create(
        workload("web", ns, images={"web": ""}, annotations={"image.openshift.io/triggers": json.dumps([rule])})
    )
    assert images_of(created) == ["r.example/web:7"]
