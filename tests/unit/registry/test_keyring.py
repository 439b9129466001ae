import base64
import json

import pytest

from tagwake.errors import BadInput
from tagwake.registry.keyring import Login, parse_docker_config


def config(auths):
    return parse_docker_config(json.dumps({"auths": auths}))


@pytest.mark.parametrize(
    ("key", "repository", "applies"),
    [
        ("https://index.docker.io/v1/", "docker.io/acme/web", True),
        ("https://reg.example/v2/", "reg.example/web", True),
        ("reg.example", "reg.example.evil.test/web", False),
        ("reg.example", "reg.example:5000/web", False),
        ("reg.*.*", "reg.example:5000/web", False),
        ("*.example.com", "a.example.com/web", True),
        ("*.example.com", "a.b.example.com/web", False),
        ("reg.example/acme", "reg.example/acme2/web", True),
        ("reg.example/acme", "reg.example/other/web", False),
        ("[::1]:5000", "[::1]:5000/web", True),
    ],
)
def test_a_login_goes_only_to_its_registry(key, repository, applies):
    assert bool(config({key: {"username": "u", "password": "p"}}).logins(repository)) == applies


def test_auth_wins_and_the_most_specific_comes_first():
    auths = {
        "r.example": {"username": "a", "password": "1"},
        "r.example/x": {"username": "no", "auth": base64.b64encode(b"b:2:3\n").decode()},
    }
    assert config(auths).logins("r.example/x/y") == [Login("b", "2:3"), Login("a", "1")]
    assert parse_docker_config(json.dumps(auths), legacy=True) == config(auths)


def test_no_secret_appears_in_an_error_or_a_repr():
    with pytest.raises(BadInput) as caught:
        parse_docker_config('{"auths": {"r.example": "hunter2"}}')
    assert "hunter2" not in str(caught.value) + repr(Login("u", "hunter2"))
