"""Signatures that the real cosign made, fetched from a real registry."""

import asyncio
import base64
import json

import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tagwake.lookup import signature_of
from tagwake.model.release import ImageEvent, Release
from tagwake.model.source import STREAM, SourceKey
from tagwake.registry.client import Registries
from tagwake.registry.scheduler import Priority, Urgency
from tagwake.registry.settings import RegistrySettings
from tagwake.registry.signatures import MAX_REFERRER_PAGES, MAX_REFERRERS, SignatureSearch
from tagwake.rules.signing.cosign import MAX_DOCUMENT_BYTES
from tagwake.rules.signing.keys import fingerprints, read_key
from tools.sandbox.cosign import Cosign
from tools.sandbox.objects import digest as made_up
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy

both_formats = pytest.mark.parametrize("version", [2, 3])


@pytest.fixture(scope="module")
async def other(servers):
    return await Cosign.start(servers)


@pytest.fixture
def keys(cosign, other):
    return {"release": read_key(cosign.public_key.read_bytes()), "other": read_key(other.public_key.read_bytes())}


@pytest.fixture
async def front(sandbox, registry):
    """The registry as tagwake sees it."""
    return await Proxy.start(sandbox, registry.url)


@pytest.fixture
async def registries(sandbox, front, clock, tmp_path):
    login = {"auth": base64.b64encode(b"ci:sesame").decode()}
    (config := tmp_path / "logins.json").write_text(json.dumps({"auths": {front.host: login}}))
    settings = RegistrySettings(allowed=[front.host], insecure=["127.0.0.1:*"], docker_config=config)
    made = Registries(settings, clock=clock)
    sandbox.push_async_callback(made.aclose)
    return made


@pytest.fixture
async def digest(registry, name):
    return await registry.push(name, "prod")


@pytest.fixture
def image(registry, name, digest):
    return f"{registry.host}/{name}@{digest}"


@pytest.fixture
def search(registries, front, name, digest, keys):
    return SignatureSearch(registries, f"{front.host}/{name}", digest, keys)


async def answer(search, wanted="release"):
    found = await search.ask([], {wanted})
    return found.signed_by, found.problem


def tag_of(digest, version):
    return digest.replace(":", "-") + (".sig" if version == 2 else "")


def serve(front, part, respond):
    async def intercept(request):
        return respond(request) if part in request.path else None

    front.intercept = intercept


@both_formats
async def test_an_image_passes_once_it_is_signed_and_only_for_that_key(search, cosign, other, image, keys, version):
    assert await answer(search) == ((), None)
    await other.sign(image, version)
    assert await answer(search) == (("other",), None)
    await cosign.sign(image, version)
    assert await answer(search) == (("other", "release"), None)
    assert (await search.ask([], {"release"})).keys == fingerprints(keys)


@both_formats
async def test_the_signature_of_another_digest_does_not_pass(search, cosign, registry, name, digest, version):
    signed = await registry.push(name, "good")
    await cosign.sign(f"{registry.host}/{name}@{signed}", version)
    await registry.put_manifest(name, tag_of(digest, version), await registry.manifest(name, tag_of(signed, version)))
    assert await answer(search) == ((), None)


async def test_an_attestation_does_not_pass_even_if_it_is_labelled_a_signature(
    search, cosign, registry, front, name, digest, image
):
    await cosign.attest(image)
    assert await answer(search) == ((), None)

    index = await registry.manifest(name, tag_of(digest, 3))
    manifest = await registry.manifest(name, index["manifests"][0]["digest"])
    manifest["annotations"]["dev.sigstore.bundle.predicateType"] = "https://sigstore.dev/cosign/sign/v1"
    await registry.put_manifest(name, tag_of(digest, 2), manifest)
    assert await answer(search) == ((), None)
    assert front.count("GET", "/blobs/") == 1

    await cosign.sign(image)
    assert await answer(search) == (("release",), None)


@pytest.mark.parametrize(
    "private",
    [
        ec.generate_private_key(ec.SECP384R1()),
        ec.generate_private_key(ec.SECP521R1()),
        rsa.generate_private_key(65537, 2048),
    ],
    ids=["P-384", "P-521", "RSA"],
)
async def test_other_kinds_of_key(sandbox, registries, registry, front, name, private):
    signer = await Cosign.start(sandbox, private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    keys = {"release": read_key(signer.public_key.read_bytes())}
    for version in (2, 3):
        digest = await registry.push(name, "prod")
        await signer.sign(f"{registry.host}/{name}@{digest}", version)
        assert await answer(SignatureSearch(registries, f"{front.host}/{name}", digest, keys)) == (("release",), None)


async def test_the_referrers_api_is_read_page_by_page(search, cosign, registry, front, name, digest, image):
    await cosign.sign(image)
    index = await registry.manifest(name, tag_of(digest, 3))
    await registry.delete(name, tag_of(digest, 3))
    attestation = {"digest": made_up("sbom"), "annotations": {"dev.sigstore.bundle.predicateType": "sbom"}}
    first = {"data": {"manifests": [attestation, None]}, "headers": {"Link": '</elsewhere?page=2>; rel="next"'}}
    serve(front, f"/referrers/{digest}", lambda got: web.json_response(**{"data": index} if got.query else first))
    assert await answer(search) == (("release",), None)
    assert (front.count("GET", "/referrers/"), front.count("GET", "/manifests/sha256:")) == (2, 1)


@pytest.mark.parametrize(
    ("status", "is_a_problem"), [(200, False), (400, False), (405, False), (403, True), (500, True)]
)
async def test_the_tag_is_read_where_the_referrers_api_fails(search, cosign, front, image, status, is_a_problem):
    serve(front, "/referrers/", lambda _: web.Response(status=status, text="<html>"))
    signed_by, problem = await answer(search)
    assert (signed_by, f"answered {status}" in (problem or "")) == ((), is_a_problem)
    await cosign.sign(image)
    assert await answer(search) == (("release",), None)


async def test_endless_referrers_are_cut_short(search, front):
    page = {"manifests": [{"digest": made_up(str(number))} for number in range(100)]}
    serve(front, "/referrers/", lambda _: web.json_response(page, headers={"Link": '<?more>; rel="next"'}))
    assert await answer(search) == ((), "its referrers do not end within 4 readable pages")
    assert (front.count("GET", "/referrers/"), front.count("GET", "/manifests/sha256:")) == (
        MAX_REFERRER_PAGES,
        MAX_REFERRERS,
    )


@both_formats
async def test_asking_again_downloads_nothing_twice(search, other, front, image, version):
    await other.sign(image, version)
    for _ in range(3):
        assert await answer(search) == (("other",), None)
    assert (front.count("GET", "/blobs/"), front.count("HEAD")) == (1, 2)
    front.requests.clear()
    assert await answer(search, "other") == await answer(search, "unknown") == (("other",), None)
    assert front.requests == []


@pytest.mark.parametrize(
    ("part", "reply", "cause"),
    [
        ("/blobs/", {"body": b"{}"}, "has another digest"),
        ("/manifests/sha256:", {"body": b"{}"}, "has another digest"),
        ("/blobs/", {"body": b" " * (MAX_DOCUMENT_BYTES + 1)}, "sent more than 1048576 bytes"),
        ("/blobs/", {"status": 404}, "and lacks it"),
    ],
    ids=["wrong blob", "wrong manifest", "huge", "missing"],
)
async def test_a_bad_download_is_a_problem_and_is_tried_again(search, cosign, front, image, part, reply, cause):
    await cosign.sign(image)
    serve(front, part, lambda _: web.Response(**reply))
    signed_by, problem = await answer(search)
    assert signed_by == ()
    assert cause in problem
    front.intercept = None
    assert await answer(search) == (("release",), None)


async def test_the_login_goes_to_the_registry_and_not_to_its_storage(sandbox, search, cosign, registry, front, image):
    await cosign.sign(image)
    storage, logins_at_storage = await Proxy.start(sandbox, registry.url), []
    serve(storage, "/", lambda request: logins_at_storage.append(request.headers.get("Authorization")))

    def respond(request):
        if "Authorization" not in request.headers:
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="registry"'})
        if "/blobs/" in request.path:
            return web.Response(status=307, headers={"Location": storage.url + request.path})
        return None

    serve(front, "/", respond)
    assert await answer(search) == (("release",), None)
    assert logins_at_storage == [None]


async def test_a_registry_that_is_not_allowed_is_not_asked(sandbox, registries, registry, name, digest, keys):
    elsewhere = await Proxy.start(sandbox, registry.url)
    found = await answer(SignatureSearch(registries, f"{elsewhere.host}/{name}", digest, keys))
    assert found == ((), f"{elsewhere.host} is not among the registries of --allow-registry")
    assert elsewhere.requests == []


async def test_searches_that_hang_delay_no_poll(registries, front, name, digest, keys, clock):
    async def hang(request):
        return await asyncio.Future() if request.path.endswith(".sig") else None

    clock.stop()  # so none moves to a slow lane
    front.intercept, repository = hang, f"{front.host}/{name}"
    patient = registries.with_patience(15, priority=Priority(Urgency.SIGNATURE))
    hanging = [asyncio.create_task(answer(SignatureSearch(patient, repository, digest, keys))) for _ in range(4)]
    await until(lambda: len(front.requests) == 4, "the searches to fill their lane")
    assert (await registries.resolve(repository, "prod", [], "poll")).digest == digest
    clock.skip(10)
    assert set(await asyncio.gather(*hanging)) == {((), f"{front.host} did not answer within 10 s")}


async def test_a_streams_image_is_checked_where_it_lives(registries, cosign, front, name, digest, image, keys, clock):
    async def of(image):
        release = Release(ImageEvent(SourceKey(STREAM, "shop/web", "prod"), image), clock.now(), clock.now(), 0)
        return await signature_of(release, [], keys, registries, {"release"})

    await cosign.sign(image)
    assert (await of(f"{front.host}/{name}@{digest}")).signed_by == ("release",)
    assert "is not a digest" in (await of(f"{front.host}/{name}:prod")).problem
