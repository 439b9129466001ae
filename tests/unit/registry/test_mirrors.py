import pytest

from tagwake.errors import BadInput
from tagwake.registry.mirrors import (
    at_mirror,
    mapping_for,
    mirrored_at,
    one_for_each_prefix,
    parse_mirror,
    parse_signature_repository,
)

NGINX = "docker.io/library/nginx"


@pytest.mark.parametrize(
    ("texts", "repository", "asked"),
    [
        (["docker.io=m.example"], NGINX, "m.example/library/nginx"),
        (["https://index.docker.io/ = https://M.example:5000/v2/hub/"], NGINX, "m.example:5000/hub/library/nginx"),
        (["docker.io/*=m.example/hub/*"], NGINX, "m.example/hub/library/nginx"),
        (["docker.io=a.example", "docker.io/library=b.example/official"], NGINX, "b.example/official/nginx"),
        ([f"{NGINX}=m.example/nginx"], NGINX, "m.example/nginx"),
        (["ghcr.io/acme=m.example"], "ghcr.io/acme-labs/web", "ghcr.io/acme-labs/web"),
        (["ghcr.io=m.example", "m.example=n.example"], "ghcr.io/acme/web", "m.example/acme/web"),
    ],
)
def test_the_longest_prefix_names_the_mirror(texts, repository, asked):
    mirrors = tuple(map(parse_mirror, texts))
    assert at_mirror(repository, mirrors) == asked
    assert mirrored_at(asked, mirrors) == ([] if asked == repository else [repository])


@pytest.mark.parametrize("text", ["m.example", "docker.io=", "nginx=m.example", "*=m.example", "a.io=m.io/x:1"])
def test_what_names_no_two_hosts_is_refused(text):
    with pytest.raises(BadInput, match="write HOST=MIRROR"):
        parse_mirror(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("m.example", "which host it stands for"), ("a.io=m.io/x:1", "a tag"), ("a.io=m.io/Hub", "a capital letter")],
)
def test_the_refusal_names_the_cause(text, cause):
    with pytest.raises(BadInput, match=cause):
        parse_mirror(text)


def test_a_login_is_refused_and_not_shown():
    with pytest.raises(BadInput, match="takes no login") as caught:
        parse_mirror("docker.io=https://me:hunter2@m.example")
    assert "hunter2" not in str(caught.value)


def test_two_mirrors_for_one_host_are_refused():
    with pytest.raises(BadInput, match="keep one"):
        one_for_each_prefix((parse_mirror("docker.io=a.example"), parse_mirror("index.docker.io=b.example")))


def test_a_signature_repository_is_for_all_images_or_for_those_under_its_prefix():
    places = list(map(parse_signature_repository, ["ghcr.io/acme/sigs", "quay.io/team=quay.io/team/sigs"]))
    assert [mapping_for(each, places).target for each in (NGINX, "quay.io/team/web")] == [
        each.target for each in places
    ]
    with pytest.raises(BadInput, match="only a host"):
        parse_signature_repository("ghcr.io")
