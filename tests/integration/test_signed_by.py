"""`signedBy`, from a push to the patch."""

import base64
import json

import pytest
from aiohttp import web

from tagwake.model.labels import Verdict, fingerprint_of, verdict_text
from tagwake.model.names import VERDICT_LABELS
from tagwake.model.source import SourceKey
from tagwake.wire.facts import FactList, load_facts
from tagwake_indexer.facts.signatures import LINGER_SECONDS
from tools.sandbox.cosign import Cosign
from tools.sandbox.objects import digest as made_up
from tools.sandbox.objects import images_of, workload
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy


@pytest.fixture
async def front(sandbox, registry):
    """The registry as tagwake sees it."""
    return await Proxy.start(sandbox, registry.url)


@pytest.fixture
def repository(front, ns):
    return f"{front.host}/{ns}"


@pytest.fixture
def key(cosign):
    return f"--signing-key=release={cosign.public_key}"


@pytest.fixture
def sign(cosign, registry, ns):
    return lambda digest, version=3: cosign.sign(f"{registry.host}/{ns}@{digest}", version)


@pytest.fixture
def follower(cluster, ns):
    def follower(image, rules="", name="web", follow="*", **options):
        rollout = {"tagwake.dev/rollout": f"signedBy: release\n{rules}"}
        return cluster.create(workload(name, ns, follow, {"web": image}, annotations=rollout, **options))

    return follower


@pytest.fixture
def fact(repository):
    """Waits until a digest's fact, or None, passes the test."""

    async def fact(app, digest, test=bool):
        async def passes():
            async with app.session.get(f"{app.url}/v1/facts") as response:
                facts = load_facts(FactList.model_validate_json(await response.read()))
            found = facts.signature(SourceKey.named(repository), digest)
            return [found] if test(found) else None

        return (await until(passes, f"the signature of {digest}"))[0]

    return fact


def approved(digest, clock, verdict=Verdict.APPROVED):
    return {VERDICT_LABELS + fingerprint_of(f"@{digest}"): verdict_text(verdict, clock.now())}


def asked(front, digest):
    return front.count("GET", f"{digest.replace(':', '-')}.sig")


async def test_each_release_waits_for_its_signature_whoever_approves_it(
    cluster, ns, registry, repository, front, api, start, key, sign, follower, fact, rolled, event, clock
):
    tag, first = f"{repository}:prod", await registry.push(ns, "prod")
    app, thing = await start(key, poll=front.host), await follower(tag)
    (note, *_) = await event("ReleaseGated", "it has no cosign signature by the key release")
    assert "its bare tag runs unprotected" in note
    await sign(first, 2)
    await rolled(thing, f"{tag}@{first}")
    questions = asked(front, first)

    second = await registry.push(ns, "prod")
    labels = approved(second, clock, Verdict.APPROVED_NOW)
    hurried = await follower(f"{tag}@{first}", name="hurried", labels=labels)
    await until(lambda: asked(front, second) > 2, "the unsigned image to be asked about again")
    await app.settled()
    assert [images_of(await cluster.get(each)) for each in (thing, hurried)] == [[f"{tag}@{first}"]] * 2
    await sign(second, 3)
    for each in (thing, hurried):
        await rolled(each, f"{tag}@{second}")
    assert (asked(front, first), front.count("GET", "/blobs/")) == (questions, 2)

    clock.skip(LINGER_SECONDS)
    await fact(app, first, lambda found: found is None)
    assert (await fact(app, second)).signed_by == ("release",)


async def test_an_earlier_digest_that_is_approved_goes_once_it_is_signed(
    ns, registry, repository, front, start, key, sign, follower, fact, rolled, clock
):
    tag, earlier = f"{repository}:prod", await registry.push(ns, "prod")
    app = await start(key, poll=front.host)
    thing = await follower(f"{tag}@{made_up('old')}", "approval: required", labels=approved(earlier, clock))
    await fact(app, earlier)
    await fact(app, await registry.push(ns, "prod"))
    await sign(earlier)
    await rolled(thing, f"{tag}@{earlier}")


async def test_under_a_policy_the_bare_version_is_pinned_while_a_higher_one_is_unsigned(
    ns, registry, repository, front, start, key, sign, follower, fact, rolled
):
    running = await registry.push(ns, "1.0.0")
    app = await start(key, poll=front.host)
    thing = await follower(f"{repository}:1.0.0", follow=f"web={repository} semver:1.x")
    await fact(app, running)
    await fact(app, await registry.push(ns, "1.1.0"))
    await sign(running)
    await rolled(thing, f"{repository}:1.0.0@{running}")


async def test_a_failure_is_told_and_asked_again_soon(
    ns, registry, repository, front, start, key, sign, follower, fact, clock
):
    async def fail(request):
        return web.Response(status=500) if "sha256" in request.path else None

    await sign(digest := await registry.push(ns, "prod"))
    front.intercept, app = fail, await start(key, poll=front.host, every=3600)
    await follower(f"{repository}:prod")
    assert "answered 500" in (await fact(app, digest)).problem
    front.intercept = None
    clock.skip(2)
    assert (await fact(app, digest, lambda found: found.signed_by)).problem is None


async def test_signatures_are_read_with_the_followers_pull_secret(
    cluster, ns, registry, repository, front, start, key, sign, rolled
):
    login = base64.b64encode(b"ci:sesame").decode()

    async def want_the_login(request):
        if request.headers.get("Authorization") == f"Basic {login}":
            return None
        return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="registry"'})

    await sign(digest := await registry.push(ns, "prod"))
    front.intercept, tag = want_the_login, f"{repository}:prod"
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pull", "namespace": ns}}
    config = {".dockerconfigjson": json.dumps({"auths": {front.host: {"auth": login}}})}
    await cluster.create({**secret, "type": "kubernetes.io/dockerconfigjson", "stringData": config})
    thing = workload("web", ns, "*", {"web": tag}, annotations={"tagwake.dev/rollout": "signedBy: release"})
    thing["spec"]["template"]["spec"]["imagePullSecrets"] = [{"name": "pull"}]
    await start(key, "--pull-secrets", poll=front.host)
    await rolled(await cluster.create(thing), f"{tag}@{digest}")


@pytest.mark.parametrize(
    ("has_key", "poll", "cause"),
    [
        (True, None, "the indexer contacts no registry, with --poll-interval 0"),
        (True, "localhost:*", "is not among the registries of --allow-registry"),
        (False, None, "the indexer has no --signing-key release=FILE"),
    ],
)
async def test_what_cannot_be_checked_names_the_flag(
    repository, front, start, key, follower, event, has_key, poll, cause
):
    app = await start(*[key] * has_key, poll=poll)
    await follower(f"{repository}:prod")
    await app.announce(f"{repository}:prod", made_up("new"))
    await event("ReleaseGated", cause)
    assert front.requests == []


@pytest.fixture
def on_kafka(brokers, name):
    return "--brokers", brokers, "--cluster", name


async def test_a_signature_is_remembered_until_its_key_changes(
    sandbox, ns, registry, repository, front, start, on_kafka, key, sign, follower, fact
):
    await sign(digest := await registry.push(ns, "prod"))
    app = await start(*on_kafka, key, poll=front.host)
    await follower(f"{repository}:prod")
    await fact(app, digest, lambda found: found and found.signed_by)
    await app.stop()

    other, questions = (await Cosign.start(sandbox)).public_key, asked(front, digest)
    app = await start(*on_kafka, key, f"--signing-key=qa={other}", poll=front.host)
    assert (await fact(app, digest, lambda found: found and "qa" in found.keys)).signed_by == ("release",)
    await app.stop()
    assert asked(front, digest) == questions

    app = await start(*on_kafka, f"--signing-key=release={other}")
    assert (await fact(app, digest, lambda found: found and "qa" not in found.keys)).signed_by == ()


@pytest.mark.parametrize("version", [2, 3])
async def test_a_signature_in_another_repository_counts_where_a_flag_names_it(
    ns, registry, front, repository, cosign, key, follower, start, rolled, tagwake, version
):
    digest = await registry.push(ns, "prod")
    await cosign.sign(f"{registry.host}/{ns}@{digest}", version, repository=f"{registry.host}/{ns}-signatures")
    thing, flag = await follower(f"{repository}:prod"), f"--signature-repository={repository}-signatures"
    (row,) = await tagwake("status", key, "--insecure-registry", front.host, "-o", "json")
    assert (row["state"], row["gate"]) == ("gated", "signature")
    await start(key, flag, poll=front.host)
    await rolled(thing, f"{repository}:prod@{digest}")
